"""Each case's label for a slide-level task, from the reports or from a table of labels."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.table import FeatureTable
from icl_eval.data.identity.names import one_spelling
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.numerals import as_in_reports, unpadded
from icl_eval.data.report_files import COLUMNS, ID_HEADINGS, report_rows
from icl_eval.data.tables import Row, heading_key, is_missing, read_json, read_table
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import StrPath

_BARCODE_HEADINGS = ("bcr_patient_barcode", "case_submitter_id", "submitter_id")


def read_labels(data: Dataset, column: str, file: StrPath | None = None) -> dict[str, str]:
    """Case id to label, without the unlabelled cases. `file` is joined by id or by patient."""
    path, key = Path(file or data.sources.reports), heading_key(column)
    if isinstance(data.store, FeatureTable) and key in data.store.columns:
        raise InputError(
            f"{data.store.path} has the label '{column}' among its features. Remove it."
        )
    if file is None and key in ("category", "hospital"):
        found = {case.id: unpadded(getattr(case, key) or "") for case in data.cases}
    else:
        advice = "Correct --label, or give --labels a table with that column."
        rows = column_rows(path, column, is_reports=file is None, advice=advice)
        found = _join(data.cases, rows, key, path)
    labels = {id_: label for id_, label in found.items() if not is_missing(label)}
    if not labels:
        raise InputError(
            f"{path} gives no case a '{column}' label. Fill that column in, or give --labels a "
            "table with it and `id` or `patient`."
        )
    return dict(zip(labels, one_spelling(labels.values()), strict=True))


def column_rows(path: Path, column: str, *, is_reports: bool, advice: str) -> list[Row]:
    key = heading_key(column)
    if is_reports and not _is_table(path):
        rows = list(report_rows(path))
        headings = list(dict.fromkeys(name for row in rows for name in row.positions))
    else:
        ids = (*ID_HEADINGS, *COLUMNS["patient"], *_BARCODE_HEADINGS)
        columns = {"id": ids, "patient": COLUMNS["patient"], key: [key]}
        table = read_table(path, columns, required=["id"])
        rows, headings = list(table.rows), list(filter(None, table.headings))
    if key not in headings:
        raise InputError(
            f"{path} has no column '{column}' (it has: {some(headings, 12)}). {advice}"
        )
    return rows


def _is_table(path: Path) -> bool:
    """As opposed to PathText's folder and HistGen's annotation file."""
    is_json = path.suffix.lower() == ".json"
    return not path.is_dir() and not (is_json and isinstance(read_json(path), dict))


def _join(cases: Sequence[Case], rows: Sequence[Row], key: str, path: Path) -> dict[str, str]:
    exact: dict[str, list[Row]] = defaultdict(list)
    by_id: dict[str, list[Row]] = defaultdict(list)
    by_patient: dict[str, list[Row]] = defaultdict(list)
    by_barcode: dict[str, list[Row]] = defaultdict(list)
    known = (name for case in cases for name in (case.id, *case.slide_names))
    patients = {case.patient for case in cases}
    ids = as_in_reports((row["id"] for row in rows), patients.union(known), path)
    owners = as_in_reports((row["patient"] for row in rows), patients, path)
    for row in rows:
        exact[ids[row["id"]]].append(row)
        by_id[ids[row["id"]].casefold()].append(row)
        by_patient[known_patient(owners[row["patient"]]).casefold()].append(row)
        by_barcode[known_patient("", row["id"]).casefold()].append(row)

    def rows_of(case: Case) -> list[Row]:
        id_, patient = case.id.casefold(), case.patient.casefold()
        return (
            exact[case.id]
            or by_id[id_]
            or [row for name in case.slide_names for row in by_id[name.casefold()]]
            or by_id[patient]
            or by_patient[patient]
            or by_barcode[id_]  # The case is a whole patient, and the table lists slides.
        )

    matches = {case.id: rows_of(case) for case in cases}
    if not any(matches.values()):
        raise InputError(
            f"{path} names none of the cases or their patients, such as {some(matches, 2)}. "
            "Give it an `id` or `patient` column with those names."
        )
    return {id_: _agreed(id_, found, key) for id_, found in matches.items()}


def _agreed(case_id: str, rows: Sequence[Row], key: str) -> str:
    stated = [row for row in rows if row.stated(key)]
    labels = one_spelling(unpadded(row[key]) for row in stated)
    for row, label in zip(stated, labels, strict=True):
        if label != labels[0]:
            raise InputError(
                f"{row.where} labels {case_id} '{label}', but {stated[0].where} says "
                f"'{labels[0]}'. Keep one."
            )
    return labels[0] if labels else ""
