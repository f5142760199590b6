"""Reads generated reports: a run's, or another system's in any of the usual forms."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from icl_eval.data.case import Case
from icl_eval.data.patients import infer_patients
from icl_eval.data.prediction import Prediction
from icl_eval.data.tables import Headings, Row, heading_key, read_json, read_table
from icl_eval.data.tcga import parse_barcode
from icl_eval.support.errors import InputError, count, first_line, some
from icl_eval.support.files import StrPath

RUN_FILE = "predictions.jsonl"
FIELDS = frozenset(field.name for field in fields(Prediction))
COLUMNS: Headings = {
    "id": ("id", "slide_id", "case_id", "image_id"),
    "prediction": (
        *("prediction", "predictions", "pred", "generated_reports", "generated_report"),
        *("generated", "hypothesis", "candidate"),
    ),
    "reference": (
        *("reference", "references", "target", "ground_truths", "ground_truth", "ref", "gt"),
        "report",
    ),
    "arm": ("arm",),
    "patient": ("patient", "patient_id", "case_id"),
    "hospital": ("hospital",),
    "category": ("category",),
}
# Where the references come from another file, a plain report column can only be the prediction.
COLUMNS_BESIDE_REFERENCES: Headings = {
    **COLUMNS,
    "prediction": (*COLUMNS["prediction"], "report", "text", "caption"),
}
log = logging.getLogger(__name__)


def read_predictions(
    path: StrPath, *, references: Sequence[Case] | None = None
) -> list[Prediction]:
    """Read a file or a run folder. `references` supply each id's report, patient and the like."""
    path = Path(path)
    if path.is_dir():
        if not (path / RUN_FILE).is_file():
            raise InputError(f"{path} has no {RUN_FILE}. Give a run folder or a prediction file.")
        path /= RUN_FILE
    if is_run(path):
        predictions = list(_run_lines(path))
    else:
        predictions = _imported(path, has_references=references is not None)
    if not predictions:
        raise InputError(f"{path} has no predictions.")
    refuse_duplicates(predictions, where=str(path))
    return predictions if references is None else _joined(path, predictions, references)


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


def refuse_duplicates(predictions: Sequence[Prediction], *, where: str) -> None:
    seen = Counter((row.arm, row.id) for row in predictions)
    if repeated := {id: None for (_, id), times in seen.items() if times > 1}:
        raise InputError(
            f"{where}: duplicate ids: {some(repeated)}. Keep one prediction for each, "
            "or tell systems apart with an 'arm' column."
        )


def _run_lines(path: Path) -> Iterator[Prediction]:
    shared: dict[str, str] = {}  # Every arm repeats the references; one copy of each is kept.
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if line.isspace():
                continue
            try:
                yield _run_line(json.loads(line), shared)
            except (ValueError, TypeError, KeyError) as error:
                if line.endswith(b"\n"):
                    raise InputError(
                        f"{path}, line {number} is not a run's prediction ({first_line(error)}). "
                        "Delete the line, or repeat the run."
                    ) from error
                log.warning("%s: skipped the half-written last line.", path)


def _run_line(record: dict[str, Any], shared: dict[str, str]) -> Prediction:
    for name in ("arm", "id", "prediction", "reference", "patient"):
        if not isinstance(record[name], str):
            raise TypeError(f"'{name}' is not text")
        record[name] = shared.setdefault(record[name], record[name])
    for name in ("examples", "similarities"):
        record[name] = tuple(record.get(name, ()))
    return Prediction(**{name: record[name] for name in record.keys() & FIELDS})


def _imported(path: Path, *, has_references: bool) -> list[Prediction]:
    columns = COLUMNS_BESIDE_REFERENCES if has_references else COLUMNS
    rows = list(_rows(path, columns))
    for row in rows:
        _check(path, row, needs_reference=not has_references)
    # Arms repeat a case, and a repeat must not count as a second case with the same report.
    cases = {row["id"]: row for row in rows}
    reports, stated = ([row[name] for row in cases.values()] for name in ("reference", "patient"))
    patients = dict(zip(cases, infer_patients(list(cases), reports, stated), strict=True))
    return [
        Prediction(
            arm=row["arm"] or path.stem,
            id=row["id"],
            prediction=row["prediction"],
            reference=row["reference"],
            patient=patients[row["id"]],
            hospital=row["hospital"] or _barcode_hospital(row["id"], row["patient"]),
            category=row["category"] or None,
        )
        for row in rows
    ]


def _rows(path: Path, columns: Headings) -> Iterable[Row]:
    if path.suffix.lower() == ".json":
        content = read_json(path)
        if isinstance(content, dict) and "id" not in content:
            return (_keyed_row(path, id, entry, columns) for id, entry in content.items())
    return read_table(path, columns, required=("id", "prediction")).rows


def _keyed_row(path: Path, id: str, entry: Any, columns: Headings) -> Row:
    """One entry of {id: {pred, target}}, or of {id: text}."""
    named = entry if isinstance(entry, dict) else {"prediction": entry}
    given = {heading_key(key): value for key, value in named.items()} | {"id": id}
    cells = {}
    for column, headings in columns.items():
        if heading := next((heading for heading in headings if heading in given), None):
            cells[column] = given.pop(heading)
    where = f"{path}, entry '{id}'"
    if "prediction" not in cells:
        raise InputError(f'{where} has no prediction. Write it as {{"pred": ..., "target": ...}}.')
    return Row(where, list(cells.values()), {column: place for place, column in enumerate(cells)})


def _check(path: Path, row: Row, *, needs_reference: bool) -> None:
    if not row["id"]:
        raise InputError(f"{row.where}: the id is empty. Add it or delete the row.")
    for column in ("prediction", "reference"):
        if isinstance(row.raw(column), list | dict):
            raise InputError(f"{row.where}: the {column} is not text. Give one string.")
    if needs_reference and "reference" not in row.positions:
        raise InputError(f"{path} has no 'reference' column. Add one, or give --references.")
    if needs_reference and not row["reference"]:
        raise InputError(
            f"{row.where}: the reference of '{row['id']}' is empty. Add it or delete the row."
        )


def _barcode_hospital(*names: str) -> str | None:
    return next((barcode.hospital for barcode in map(parse_barcode, names) if barcode), None)


def _joined(
    path: Path, predictions: Sequence[Prediction], references: Sequence[Case]
) -> list[Prediction]:
    cases = {case.id: case for case in references}
    ids = dict.fromkeys(row.id for row in predictions)
    if unknown := [id for id in ids if id not in cases]:
        raise InputError(
            f"{path}: the references lack {count(len(unknown), 'id')}: {some(unknown)}. "
            f"Use the same ids in both (theirs look like {some(cases, 2)})."
        )
    splits = {cases[id].split for id in ids}
    if missing := [case.id for case in references if case.split in splits and case.id not in ids]:
        log.warning(
            "%s has no prediction for %s of the same split, left out of the scores: %s.",
            *(path, count(len(missing), "reference"), some(missing)),
        )
    return [
        replace(
            row,
            reference=cases[row.id].report,
            patient=cases[row.id].patient,
            hospital=cases[row.id].hospital or row.hospital,
            category=cases[row.id].category or row.category,
        )
        for row in predictions
    ]
