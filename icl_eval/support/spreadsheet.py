"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, write_text

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(frame: "pd.DataFrame", path: StrPath) -> None:
    """Write whole or not at all. Text that could run as a formula gets a leading apostrophe."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Give the name of a .csv file.")
    text = io.StringIO()
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    csv.writer(text).writerows(map(as_text, row) for row in [list(frame), *rows])
    write_text(Path(path), text.getvalue())


def as_text(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell


def without_guard(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
