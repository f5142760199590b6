"""Reads another system's generated reports, in any of the usual forms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl_eval.data.arm import Arm
from icl_eval.data.case import Case
from icl_eval.data.identity.patients import infer_hospitals, infer_patients
from icl_eval.data.numerals import as_in_reports
from icl_eval.data.prediction import Prediction
from icl_eval.data.report_files import COLUMNS as REPORT_COLUMNS
from icl_eval.data.tables import Headings, Row, read_json, read_table, record_row, why_no_text
from icl_eval.support.errors import InputError, count, some

COLUMNS: Headings = {
    "id": ("id", "slide_id", "case_id", "image_id"),
    "prediction": (
        *("prediction", "predictions", "pred", "generated_reports", "generated_report"),
        *("generated", "generated_text", "output", "hypothesis", "candidate"),
    ),
    "reference": (
        *("reference", "references", "target", "ground_truths", "ground_truth", "ref", "gt"),
        "report",
    ),
    "arm": ("arm",),
    **{name: REPORT_COLUMNS[name] for name in ("patient", "hospital", "category")},
}
# Where the references come from another file, a plain report column can only be the prediction.
COLUMNS_BESIDE_REFERENCES: Headings = {
    **COLUMNS,
    "prediction": (*COLUMNS["prediction"], "report", "text", "caption"),
}


def read_prediction_file(path: Path, references: Sequence[Case] | None) -> list[Prediction]:
    predictions = _imported(path, has_references=references is not None)
    if predictions and references is not None:
        _require_own_text(path, references)
        ids = as_in_reports((row.id for row in predictions), (c.id for c in references), path)
        predictions = [replace(row, id=ids[row.id]) for row in predictions]
    return predictions


def unpredicted_notes(predictions: Sequence[Prediction], references: Sequence[Case]) -> list[str]:
    """A system that skips its hard cases would otherwise look better, unnoticed."""
    ids = {row.id for row in predictions}
    splits = {case.split for case in references if case.id in ids}
    missing = [case.id for case in references if case.split in splits and case.id not in ids]
    note = (
        f"There is no prediction for {count(len(missing), 'reference')} of the same split, left "
        f"out of the scores: {some(missing)}."
    )
    return [note] if missing else []


def refuse_duplicates(predictions: Sequence[Prediction], *, where: str) -> None:
    seen = Counter((row.arm, row.id, row.repeat) for row in predictions)
    if repeated := {id: None for (_, id, _), times in seen.items() if times > 1}:
        raise InputError(
            f"{where}: duplicate ids: {some(repeated)}. Keep one prediction for each, "
            "or tell systems apart with an 'arm' column."
        )


def _imported(path: Path, *, has_references: bool) -> list[Prediction]:
    columns = COLUMNS_BESIDE_REFERENCES if has_references else COLUMNS
    rows = list(_rows(path, columns))
    for row in rows:
        _check(path, row, needs_reference=not has_references)
    _require_same_ids(path, rows)
    # Arms repeat a case, and a repeat must not count as a second case with the same report.
    cases = {row["id"]: row for row in rows}
    reports = [row["reference"] for row in cases.values()]
    stated = [row.stated("patient") for row in cases.values()]
    patients = dict(zip(cases, infer_patients(list(cases), reports, stated), strict=True))
    sites = [row.stated("hospital") for row in cases.values()]
    barcodes = [(id_, row["patient"]) for id_, row in cases.items()]
    hospitals = dict(zip(cases, infer_hospitals(sites, barcodes), strict=True))
    names = {row["arm"]: row["arm"] or path.stem for row in rows}
    arms = {cell: Arm(name=name, method=name) for cell, name in names.items()}
    return [
        Prediction(
            axes=arms[row["arm"]],
            id=row["id"],
            prediction=row["prediction"],
            reference=row["reference"],
            patient=patients[row["id"]],
            hospital=hospitals[row["id"]] or None,
            category=row.stated("category") or None,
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
    row = record_row(f"{path}, entry '{id}'", named | {"id": id}, columns)
    if "prediction" not in row.positions:
        raise InputError(f'{row.where} has no prediction. Write {{"pred": ..., "target": ...}}.')
    return row


def _require_same_ids(path: Path, rows: Sequence[Row]) -> None:
    ids: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        ids[row["arm"]].add(row["id"])
    everyone = set().union(*ids.values())
    for arm, own in ids.items():
        if own != everyone:
            raise InputError(
                f"{path}: the arm '{arm}' has no prediction for {some(sorted(everyone - own))}. "
                "Give every arm the same ids; leave a prediction empty where there is none."
            )


def _require_own_text(path: Path, references: Sequence[Case]) -> None:
    """A column called `report` serves as the prediction, unless it is just the reference again."""
    if path.suffix.lower() == ".json":
        return
    table = read_table(path, COLUMNS_BESIDE_REFERENCES, required=("id", "prediction"))
    heading = table.headings[table.positions["prediction"]]
    reports = {case.id: case.report for case in references}
    if heading in REPORT_COLUMNS["report"] and all(
        row["prediction"] == reports.get(row["id"]) for row in table.rows
    ):
        raise InputError(
            f"{path}: '{heading}' holds the references themselves "
            f"(columns: {some(table.headings)}). Name the column of generated reports 'prediction'."
        )


def _check(path: Path, row: Row, *, needs_reference: bool) -> None:
    if not row["id"]:
        raise InputError(f"{row.where}: the id is empty. Add it or delete the row.")
    for column in ("prediction", "reference"):
        if isinstance(row.raw(column), list | dict):
            raise InputError(f"{row.where}: the {column} is not text. Give one string.")
    if needs_reference and "reference" not in row.positions:
        raise InputError(f"{path} has no 'reference' column. Add one, or give --references.")
    if needs_reference and (problem := why_no_text(row["reference"])):
        raise InputError(
            f"{row.where}: the reference of '{row['id']}' {problem}. Add it or delete the row."
        )


def with_references(
    path: Path, predictions: Sequence[Prediction], references: Sequence[Case]
) -> list[Prediction]:
    cases = {case.id: case for case in references}
    ids = dict.fromkeys(row.id for row in predictions)
    if unknown := [id for id in ids if id not in cases]:
        raise InputError(
            f"{path}: the references lack {count(len(unknown), 'id')}: {some(unknown)}. "
            f"Use the same ids in both (theirs look like {some(cases, 2)})."
        )
    # Where the references name no patient, the predictions' own grouping is not thrown away.
    own = {row.id: row.patient for row in predictions}
    sizes = Counter(own.values())
    grouped = {id: patient for id, patient in own.items() if sizes[patient] > 1}
    stated = [
        cases[id].patient if cases[id].patient_is_known else grouped.get(id, "") for id in ids
    ]
    reports = [cases[id].report for id in ids]
    patients = dict(zip(ids, infer_patients(list(ids), reports, stated), strict=True))
    return [
        replace(
            row,
            reference=cases[row.id].report,
            patient=patients[row.id],
            hospital=cases[row.id].hospital or row.hospital,
            category=cases[row.id].category or row.category,
        )
        for row in predictions
    ]
