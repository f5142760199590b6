"""The file forms that reports come in: tables, HistGen's annotation file and PathText."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from icl_eval.data.tables import Headings, Row, cell_text, read_json, read_table, record_row
from icl_eval.support.errors import InputError
from icl_eval.support.files import walk_files

ID_HEADINGS = (
    *("id", "slide_id", "case_id", "image_id", "sample_id", "slide", "slide_name"),
    *("filename", "file_name", "case", "patient_id", "patient"),
)
COLUMNS: Headings = {
    "id": ID_HEADINGS,
    "report": ("report", "text", "caption", "report_text", "pathology_report"),
    "patient": ("patient", "patient_id", "case_id", "case", "subject", "subject_id"),
    "split": ("split", "splits", "set", "subset", "partition"),
    "hospital": ("hospital", "hospital_id", "institution", "center", "centre"),
    "category": ("category", "cancer_type", "project", "project_id"),
    "slide": ("slide", "slides", "slide_id", "slide_name", "slide_path", "filename", "file_name"),
}
_REPORT_COLUMNS: Headings = {**COLUMNS, "mpp": ("mpp", "microns_per_pixel")}


def report_rows(path: Path) -> Iterator[Row]:
    """A row for each report, under the names in COLUMNS."""
    if path.is_dir():
        return _pathtext_folder(path)
    if path.suffix.lower() == ".json" and isinstance(content := read_json(path), dict):
        return _histgen(path, content)
    return read_table(path, _REPORT_COLUMNS, required=("id", "report")).rows


def slide_names(row: Row) -> tuple[str, ...]:
    """The `slide` cell: a list, or names separated by semicolons or bars."""
    cell = row.raw("slide")
    names = cell if isinstance(cell, list) else re.split(r"[;|]", row.stated("slide"))
    return tuple(dict.fromkeys(filter(None, map(cell_text, names))))


def _histgen(path: Path, content: dict[str, Any]) -> Iterator[Row]:
    for split, records in content.items():
        if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
            raise InputError(
                f"{path}: '{split}' is not a list of records. Expected HistGen's form, "
                '{"train": [{"id": ..., "report": ...}], "test": [...]}, or a list of records.'
            )
        for number, record in enumerate(records, start=1):
            # A record's own `split` often disagrees; HistGen's loader goes by the top-level key.
            where = f"{path}, '{split}' record {number}"
            yield record_row(where, record | {"split": split}, _REPORT_COLUMNS)


def _pathtext_folder(root: Path) -> Iterator[Row]:
    files = [file for file in walk_files(root) if file.name == "annotation"]
    if not files:
        raise InputError(
            f"{root} is a folder, but not PathText's (TCGA_<project>/<case>/annotation). "
            "Give the table of reports instead."
        )
    for file in files:
        report = read_json(file)
        if not isinstance(report, str):
            raise InputError(f"{file} should hold one JSON string, the report.")
        project = re.fullmatch(r"TCGA[_-](\w+)", file.absolute().parents[1].name)
        cells = {"id": file.parent.name, "report": report, "category": project and project[1]}
        yield record_row(str(file), cells, COLUMNS)
