"""Writes the raters' sheet as .xlsx or .csv, so that no report can become a formula."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

from icl_eval.ratings.key import Key
from icl_eval.support.errors import InputError
from icl_eval.support.files import replacing
from icl_eval.support.spreadsheet import as_text

WIDTHS = {"item": 13, "case": 6, "reference": 70, "prediction": 70, "rating": 8, "comment": 30}
NO_REPORT = "(no report)"
TOO_TALL = "This row may not show all of its text. Open the cells to read on."
EXCEL_CELL_LETTERS, EXCEL_ROW_POINTS, LINE_POINTS = 32_767, 409, 15
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
Rows = Sequence[Sequence[str | int | None]]


def write_sheet(key: Key, path: Path) -> None:
    numbers: dict[str, int] = {}
    rows: Rows = [
        (
            code,
            numbers.setdefault(" ".join(item.reference.split()), len(numbers) + 1),
            *(_shown(item.reference), _shown(item.prediction), None, None),
        )
        for code, item in key.items.items()
    ]
    with replacing(path) as scratch:
        WRITERS[path.suffix.lower()](rows, key.scale, scratch)


def _shown(text: str) -> str:
    lines = filter(str.strip, text.strip().splitlines())  # Empty ones would use up a row's height.
    return _NOT_IN_XML.sub(" ", "\n".join(lines)) or NO_REPORT


def _write_csv(rows: Rows, scale: tuple[int, int], path: Path) -> None:
    # Without the byte order mark, Excel garbles a µ.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in [list(WIDTHS), *rows])


def _write_xlsx(rows: Rows, scale: tuple[int, int], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Border, Font, Side
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet, wrapped = book.worksheets[0], Alignment(wrap_text=True, vertical="top")
    ruled = Border(bottom=Side("thin"), right=Side("hair"))
    sheet.title, sheet.freeze_panes = "ratings", "A2"
    letters = {name: get_column_letter(place) for place, name in enumerate(WIDTHS, start=1)}
    for place, (name, width) in enumerate(WIDTHS.items(), start=1):
        sheet.cell(1, place, name).font = Font(bold=True)
        sheet.column_dimensions[letters[name]].width = width
    for number, row in enumerate(rows, start=2):
        for place, value in enumerate(row, start=1):
            cell = sheet.cell(number, place, value)
            cell.alignment, cell.border = wrapped, ruled
            if isinstance(value, str):
                if len(value) > EXCEL_CELL_LETTERS:  # openpyxl would cut it in silence.
                    raise InputError(
                        f"A report of {len(value):,} characters ('{value[:30]}...') does not fit "
                        "in an Excel cell. Give --out a .csv file."
                    )
                cell.data_type, cell.quotePrefix = "s", True  # Text, even once it is edited.
        lines = max(
            _lines(str(value), width) for value, width in zip(row, WIDTHS.values(), strict=True)
        )
        sheet.row_dimensions[number].height = min(LINE_POINTS * (lines + 1), EXCEL_ROW_POINTS)
        if LINE_POINTS * lines > EXCEL_ROW_POINTS:
            sheet[f"{letters['comment']}{number}"] = TOO_TALL
    hint = f"From {scale[0]} (worst) to {scale[1]} (best)."
    check = DataValidation(type="decimal", formula1=str(scale[0]), formula2=str(scale[1]))
    check.prompt = check.error = hint
    check.allowBlank = check.showInputMessage = check.showErrorMessage = True
    check.add(f"{letters['rating']}2:{letters['rating']}{len(rows) + 1}")
    sheet.add_data_validation(check)
    book.save(path)


def _lines(text: str, width: int) -> int:
    return sum(math.ceil(len(line) / width) or 1 for line in text.split("\n"))


WRITERS = {".xlsx": _write_xlsx, ".csv": _write_csv}
