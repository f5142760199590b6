"""Findings as a table, a row for each report."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from icl_eval.data.prediction_files import COLUMNS
from icl_eval.data.reports import read_reports
from icl_eval.data.tables import Table, read_table
from icl_eval.metrics.clinical.findings import FIELDS, extract_findings
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath
from icl_eval.support.progress import track

if TYPE_CHECKING:
    import pandas as pd

Texts = list[tuple[dict[str, str], str]]  # The cells that name a row, and its text.


def extract(
    source: StrPath | Mapping[str, str] | Iterable[str], *, spans: bool = False
) -> "pd.DataFrame":
    """The findings of each report, as strings; '' where a report does not state one.

    `source` is the path of reports or of predictions, texts by id, or texts, which are then
    numbered from 0. `spans` adds FIELD_span, 'start:end' in the text, and FIELD_text, those words.
    """
    import pandas as pd

    texts = _in_file(Path(source)) if isinstance(source, str | os.PathLike) else _in_memory(source)
    rows = [names | _cells(text, spans) for names, text in track(texts, "Reading findings")]
    return pd.DataFrame(rows, columns=list(rows[0] if rows else {"id": ""} | _cells("", spans)))


def _cells(text: str, spans: bool) -> dict[str, str]:
    stated = extract_findings(text).stated()
    cells = dict.fromkeys(FIELDS, "") | {name: finding.value for name, finding in stated.items()}
    for name in FIELDS if spans else ():
        start, end = stated[name].span if name in stated else (0, 0)
        cells[f"{name}_span"] = f"{start}:{end}" if end else ""
        cells[f"{name}_text"] = text[start:end]
    return cells


def _in_memory(source: Mapping[str, str] | Iterable[str]) -> Texts:
    if hasattr(source, "columns"):  # Iterating over a DataFrame gives its headings.
        raise InputError("Give one column of the table, such as table.set_index('id')['report'].")
    texts: Texts = []
    for name, text in source.items() if hasattr(source, "items") else enumerate(source):
        if not isinstance(text, str):
            raise InputError(f"The report of '{name}' is {type(text).__name__}. Give it as text.")
        texts.append(({"id": str(name)}, text))
    return texts


def _in_file(path: Path) -> Texts:
    try:
        table = read_table(path, COLUMNS, required=("id", "prediction"))
    except (
        InputError
    ):  # No predictions here. If it is no reports file either, that reader says why.
        return [({"id": case.id}, case.report) for case in read_reports(path).cases]
    return _predictions(table, path)


def _predictions(table: Table, path: Path) -> Texts:
    keys = [key for key in ("arm", "id") if key in table.positions]
    texts: Texts = []
    first_seen: dict[tuple[str, str], str] = {}
    for row in table.rows:
        if not row["id"]:
            raise InputError(f"{row.where}: 'id' is empty. Add an id or delete the row.")
        if isinstance(row.raw("prediction"), list | dict):
            raise InputError(f"{row.where}: the prediction is not one piece of text.")
        earlier = first_seen.setdefault((row["arm"], row["id"]), row.where)
        if earlier != row.where:
            raise InputError(f"{row.where}: the id '{row['id']}' is also at {earlier}. Keep one.")
        texts.append(({key: row[key] for key in keys}, row["prediction"]))
    if not texts:
        raise InputError(f"{path} holds no predictions.")
    return texts
