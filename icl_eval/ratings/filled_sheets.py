"""Reads the ratings from filled-in sheets."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from icl_eval.data.tables import (
    HEADER_WITHIN_ROWS,
    Headings,
    Row,
    cell_text,
    heading_key,
    is_missing,
    read_table,
)
from icl_eval.ratings.key import Key
from icl_eval.runs.sources import source_labels
from icl_eval.support.errors import InputError, some

COLUMNS: Headings = {"item": ("item",), "prediction": ("prediction",), "rater": ("rater",)}
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_sheets(paths: Sequence[Path], key: Key) -> dict[str, dict[str, float]]:
    """By rater, then by item. A rater is a file, unless its rows or columns name several."""
    if not paths:
        raise InputError("Give at least one filled-in sheet.")
    labels = source_labels(list({path.resolve(): path for path in paths}.values()))
    by_rater: dict[str, dict[str, float]] = {}
    for path, label in labels.items():
        found = list(_ratings(path, label, key))
        if not found:
            raise InputError(f"{path} has no ratings. Fill in its column 'rating', and save it.")
        for row, rater, code, rating in found:
            if (first := by_rater.setdefault(rater, {}).setdefault(code, rating)) != rating:
                raise InputError(
                    f"{row.where}: {rater} rates {code} both {first:g} and {rating:g}. Keep one, "
                    "or tell raters apart with a column 'rater'."
                )
    return by_rater


def _ratings(path: Path, label: str, key: Key) -> Iterator[tuple[Row, str, str, float]]:
    table = read_table(path, COLUMNS, required=("item",))
    _require_one_tab(path)
    columns = {
        at: table.titles[at] for at, h in enumerate(table.headings) if h.startswith("rating")
    }
    if not columns:
        raise InputError(f"{path} has no column 'rating' (saw: {some(table.titles, 8)}). Add it.")
    if len({table.headings[at] for at in columns}) < len(columns):
        raise InputError(f"{path} has two rating columns of one name. Add each rater's name.")
    texts = {_letters(item.prediction) for item in key.items.values()} - {""}
    rated = [
        (row, title, text)
        for row in table.rows
        for at, title in columns.items()
        if not is_missing(text := row.text(row.cells[at]))
    ]
    has_names = any(row["rater"] for row, _, _ in rated)
    for row, title, text in rated:
        code = row["item"].lower()
        if code not in key.items:
            raise InputError(
                f"{row.where}: the key has no item '{row['item']}'. Give the key that was written "
                "with this sheet, and restore any item that was changed or deleted."
            )
        shown = _letters(row["prediction"])
        if shown in texts and shown != _letters(key.items[code].prediction):
            raise InputError(
                f"{row.where} has another item's prediction, as if only some columns were sorted. "
                "Put each item back beside its report."
            )
        if has_names and not row["rater"]:
            raise InputError(f"{row.where}: the rater is empty. Name one on every rated row.")
        rater = (row["rater"] or label) + (f":{title}" if len(columns) > 1 else "")
        yield row, rater, code, _rating(text, row.where, *key.scale)


def _rating(text: str, where: str, lowest: int, highest: int) -> float:
    # No rating is large enough to group its digits, so a comma can only be a decimal one.
    number = text.removeprefix("'").removesuffix(f"/{highest}").strip().replace(",", ".")
    if _NUMBER.fullmatch(number) and lowest <= float(number) <= highest:
        return float(number)
    raise InputError(
        f"{where}: the rating is '{text[:40]}'. Give one number from {lowest} to {highest}, or "
        "leave it empty; remarks go under 'comment'."
    )


def _letters(text: str) -> str:
    """What is left of a report whatever a spreadsheet does to its spaces, quotes and accents."""
    return re.sub("[^a-z0-9]", "", text.lower())


def _require_one_tab(path: Path) -> None:
    """Only the first would be read, and a second rater's work lost in silence."""
    if path.suffix.lower() != ".xlsx":
        return
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        tabs = [
            tab.title
            for tab in book.worksheets
            for cells in tab.iter_rows(max_row=HEADER_WITHIN_ROWS, values_only=True)
            if "item" in (heading_key(cell_text(cell)) for cell in cells)
        ]
    if len(set(tabs)) > 1:
        raise InputError(f"{path} has items on several tabs: {some(tabs)}. Save each as a file.")
