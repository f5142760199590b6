"""Predictions from runs and from other systems' files, alone or joined into one table."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.identity.groups import leaders, sharing
from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import read_prediction_file, refuse_duplicates, with_references
from icl_eval.runs.folder import RunFolder, read_prediction_lines
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import StrPath
from icl_eval.support.garbage import collecting_seldom


@collecting_seldom()
def read_predictions(
    path: StrPath, *, references: Sequence[Case] | None = None
) -> list[Prediction]:
    """Read a file or a run folder. `references` supply each id's report, patient and the like."""
    path = Path(path)
    if path.is_dir():
        folder, path = path, RunFolder(path).predictions
        if not path.is_file():
            raise InputError(
                f"{folder} has no {path.name}. Give a run folder or a prediction file."
            )
    rows = (
        list(read_prediction_lines(path))
        if is_run(path)
        else read_prediction_file(path, references)
    )
    if not rows:
        raise InputError(f"{path} has no predictions.")
    refuse_duplicates(rows, where=str(path))
    return rows if references is None else with_references(path, rows, references)


def is_run(path: Path) -> bool:
    """Is this a run folder, or a file whose lines a run wrote?"""
    if path.suffix != ".jsonl" or not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        try:
            first = json.loads(file.readline())
        except ValueError:
            return False
    return isinstance(first, dict) and {"arm", "kind", "patient", "examples"} <= first.keys()


def split_source(source: str) -> tuple[Path, str | None]:
    """PATH or PATH:ARM. Both may hold colons, so the path is the longest start that exists."""
    path = source
    while not Path(path).exists() and ":" in path:
        path = path.rpartition(":")[0]
    return Path(path), source[len(path) + 1 :] or None


def read_source(source: str, references: Sequence[Case] | None) -> list[Prediction]:
    path, arm = split_source(source)
    rows = read_predictions(path, references=references)
    arms = dict.fromkeys(row.arm for row in rows)
    if arm is not None and arm not in arms:
        raise InputError(
            f"{path} has no arm '{arm}'. Write {path}:ARM with one of: {some(arms, 30)}."
        )
    return [row for row in rows if arm in (None, row.arm)]


def read_together(sources: Sequence[str], references: Sequence[Case] | None) -> list[Prediction]:
    """With several sources, each arm's name starts with its run's or file's."""
    if not sources:
        raise InputError("Give at least one run or prediction file.")
    sources = list(dict.fromkeys(sources))
    if len(sources) == 1:
        return read_source(sources[0], references)
    paths = [split_source(source)[0] for source in sources]
    labels, rows = source_labels(paths), dict[tuple[str, str, int], Prediction]()
    for source, path in zip(sources, paths, strict=True):
        own, label = read_source(source, references), labels[path]
        arms = {row.arm: row.axes for row in own}
        for name, arm in arms.items():
            if not is_run(path) and name == path.stem:  # The file is the arm.
                arms[name] = replace(arm, name=label, method=label)
            else:
                arms[name] = replace(arm, name=f"{label}:{name}", run=label)
        rows |= {(arms[r.arm].name, r.id, r.repeat): replace(r, axes=arms[r.arm]) for r in own}
    return with_shared_cases(list(rows.values()))


def source_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """The shortest end of each path that tells them all apart."""
    parts = {path: path.resolve().parts for path in paths}
    stems = {path: path.stem if path.is_file() else own[-1] for path, own in parts.items()}
    for depth in range(max(map(len, parts.values()))):
        labels = {p: "/".join([*own[-1 - depth : -1], stems[p]]) for p, own in parts.items()}
        if len(set(labels.values())) == len(labels):
            return labels
    return {path: str(path) for path in paths}


def with_shared_cases(rows: Sequence[Prediction]) -> list[Prediction]:
    """One source may lack a column. Cases that any source gives one patient are one patient's."""
    clues: dict[str, list[tuple[str, str]]] = {}
    first: dict[str, Prediction] = {}
    known: dict[tuple[str, str], str] = {}
    for row in rows:
        clues.setdefault(row.id, []).append((row.axes.run or row.arm, row.patient))
        first.setdefault(row.id, row)
        for name in ("hospital", "category"):
            if value := getattr(row, name):
                known.setdefault((row.id, name), value)
    ids = list(clues)
    leader_of = leaders(sharing(clues.values()), range(len(ids)))
    patients = {id_: first[ids[at]].patient for id_, at in zip(ids, leader_of, strict=True)}
    return [
        replace(
            row,
            patient=patients[row.id],
            hospital=known.get((row.id, "hospital")),
            category=known.get((row.id, "category")),
        )
        for row in rows
    ]
