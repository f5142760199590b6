"""Other systems' reports, set beside ours as more arms."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import Exclusion, Prediction
from icl_eval.data.prediction_files import read_predictions
from icl_eval.support.errors import InputError, some


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    paths: tuple[Path, ...]
    arms: Mapping[str, Mapping[str, str]]  # Each one's reports by id.
    exclusions: Mapping[str, Exclusion | None]  # Another run's --exclude self still marks tables.


def read_imported(paths: Sequence[Path], data: Dataset, queries: Sequence[Case]) -> Imported:
    distinct = tuple(dict.fromkeys(path.resolve() for path in paths))
    arms: dict[str, dict[str, str]] = {}
    exclusions: dict[str, Exclusion | None] = {}
    for path in distinct:
        for arm, rows in _read(path, data).items():
            texts = {row.id: row.prediction for row in rows}
            if missing := [query.id for query in queries if query.id not in texts]:
                raise InputError(
                    f"{path}: '{arm}' has no prediction for {some(missing)}. "
                    "Add a row for each query; leave it empty where the system wrote nothing."
                )
            names = (arm, f"{path.parent.name}/{arm}", f"{path}:{arm}")
            name = next(name for name in names if name not in arms)
            arms[name], exclusions[name] = texts, rows[0].exclude
    return Imported(paths=distinct, arms=arms, exclusions=exclusions)


def _read(path: Path, data: Dataset) -> dict[str, list[Prediction]]:
    arms = defaultdict(list)
    for row in read_predictions(path, references=data.cases):
        arms[row.arm if row.arm == path.stem else f"{path.stem}:{row.arm}"].append(row)
    return arms
