"""Other systems' reports, set beside ours as more arms."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction_files import read_predictions
from icl_eval.support.errors import InputError, some


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    paths: tuple[Path, ...]
    arms: Mapping[str, Mapping[str, str]]  # Each one's reports by id.


def read_imported(paths: Sequence[Path], data: Dataset, queries: Sequence[Case]) -> Imported:
    distinct = tuple(dict.fromkeys(path.resolve() for path in paths))
    arms: dict[str, dict[str, str]] = {}
    for path in distinct:
        for arm, texts in _read(path, data).items():
            if missing := [query.id for query in queries if query.id not in texts]:
                raise InputError(
                    f"{path}: '{arm}' has no prediction for {some(missing)}. "
                    "Add a row for each query; leave it empty where the system wrote nothing."
                )
            names = (arm, f"{path.parent.name}/{arm}", f"{path}:{arm}")
            arms[next(name for name in names if name not in arms)] = texts
    return Imported(paths=distinct, arms=arms)


def _read(path: Path, data: Dataset) -> dict[str, dict[str, str]]:
    arms: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_predictions(path, references=data.cases):
        arms[row.arm if row.arm == path.stem else f"{path.stem}:{row.arm}"][row.id] = row.prediction
    return arms
