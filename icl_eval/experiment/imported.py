"""Other systems' reports, set beside ours as more arms."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.arm import Arm
from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import Prediction
from icl_eval.experiment.resuming import Earlier
from icl_eval.experiment.settings import Settings
from icl_eval.methods.controls import CONTROLS
from icl_eval.runs.sources import read_predictions
from icl_eval.support.errors import InputError, some

Texts = Mapping[tuple[str, int], str]  # By id and repeat.


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    paths: tuple[Path, ...]  # With the folder's earlier ones, whether they still exist or not.
    arms: Mapping[Arm, Texts]  # Of the files that exist. The others' arms stay as their rows.
    files: Mapping[Arm, Path]


def read_imported(
    settings: Settings,
    data: Dataset,
    queries: Sequence[Case],
    earlier: Earlier,
    *,
    taken: Collection[str],
) -> Imported:
    before = [Path(path) for path in earlier.config.settings.get("predictions", ())]
    paths = tuple(dict.fromkeys(path.resolve() for path in (*before, *settings.predictions)))
    gone = [path for path in before if not path.exists()]
    owners = {record.axes.name: record.basis.get("file") for record in earlier.config.arms}
    stored: dict[str, dict[tuple[str, int], str]] = defaultdict(dict)
    for row in earlier.rows.predictions if gone else ():
        if row.arm in owners and Path(owners[row.arm] or "") in gone:
            stored[row.arm][row.id, row.repeat] = row.prediction
    files = {}
    ids, arms = {query.id for query in queries}, dict[str, tuple[Arm, Texts]]()
    for path in (path for path in paths if path not in gone):
        for own, rows in _read(path, data).items():
            texts = {(row.id, row.repeat): row.prediction for row in rows if row.id in ids}
            theirs = rows[0].axes
            missing = [query.id for query in queries if (query.id, 0) not in texts]
            if missing and theirs.kind != "control":
                raise InputError(
                    f"{path}: '{own}' has no prediction for {some(missing)}. "
                    "Add a row for each query; leave it empty where the system wrote nothing."
                )
            own = f"imported/{own}" if own in (*taken, *CONTROLS) else own
            # A new file takes the name of one that has gone only if it holds the same reports.
            name = next(
                name
                for name in (own, f"{path.parent.name}/{own}", f"{path}:{own}")
                if name not in arms and stored[name].items() <= texts.items()
            )
            arm = Arm(
                kind="control" if theirs.kind == "control" else "imported",
                method=name,
                exclude=theirs.exclude,  # Another run's --exclude self still marks the tables.
                fields=theirs.fields,
                word_limit=min(settings.word_limit, theirs.word_limit or settings.word_limit),
            )
            arms[name], files[arm] = (arm, texts), path
    return Imported(paths=paths, arms=dict(arms.values()), files=files)


def _read(path: Path, data: Dataset) -> dict[str, list[Prediction]]:
    arms = defaultdict(list)
    for row in read_predictions(path, references=data.cases):
        arms[row.arm if row.arm == path.stem else f"{path.stem}:{row.arm}"].append(row)
    return arms
