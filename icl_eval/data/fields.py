"""Further columns of the reports, such as the site or the history, that a prompt may read."""

from collections.abc import Sequence

from rapidfuzz import fuzz

from icl_eval.data.dataset import Dataset
from icl_eval.data.labels import column_rows
from icl_eval.data.report_files import COLUMNS
from icl_eval.data.tables import heading_key
from icl_eval.support.errors import InputError

SHORTEST_QUOTE = 20  # Characters. A shorter report, such as 'Skin.', may be a site by chance.
NEARLY = 90  # Of 100.
COMPARED = 2_000  # Characters.


def read_fields(data: Dataset, columns: Sequence[str]) -> dict[str, dict[str, str]]:
    """By id, then by column as it was asked for. An empty cell is ''."""
    fields: dict[str, dict[str, str]] = {case.id: {} for case in data.cases} if columns else {}
    for column in columns:
        key = heading_key(column)
        if key == "report":
            raise InputError(f"--fields {column} is the report, which no prompt may read.")
        if key in ("category", "hospital") and any(getattr(case, key) for case in data.cases):
            cells = {case.id: getattr(case, key) or "" for case in data.cases}
        else:
            advice = "Correct --fields."
            rows = column_rows(data.sources.reports, column, is_reports=True, advice=advice)
            cells = {row["id"]: row.stated(key) for row in rows}
        for case in data.cases:
            cell = cells[case.id] if case.id in cells else cells.get(case.patient, "")
            report, text = (" ".join(each.casefold().split()) for each in (case.report, cell))
            is_long = min(len(report), len(text)) >= SHORTEST_QUOTE
            is_quoted = is_long and _holds(text, report)
            if is_quoted or (report == text and key in COLUMNS["report"]):
                raise InputError(
                    f"--fields {column} holds the report of '{case.id}', which no prompt may read."
                )
            fields[case.id][column] = cell
    return fields


def _holds(cell: str, report: str) -> bool:
    """Has it the report, or nearly, or most of the report?"""
    start = report[:COMPARED]
    return 2 * len(cell) > len(start) and bool(fuzz.partial_ratio(start, cell, score_cutoff=NEARLY))
