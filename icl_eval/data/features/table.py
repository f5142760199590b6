"""One table or .npz file with a row of features for each slide."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.formats import checked_bag
from icl_eval.data.features.store import Origin
from icl_eval.data.report_files import COLUMNS, ID_HEADINGS
from icl_eval.data.tables import Row, Table, cell_text, is_missing, read_table
from icl_eval.support.errors import CaseError, InputError, first_line

INDEX_HEADINGS = ("", "unnamed:_0", "_index_level_0_", "index")  # How pandas saves its index.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)|^-?(0|\d{4,}),")
# A numeric label among the features would hand retrieval the answer.
NOT_FEATURES = {*INDEX_HEADINGS, "label", *(name for names in COLUMNS.values() for name in names)}


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureTable:
    """A FeatureStore whose keys are ids."""

    path: Path
    rows: Mapping[str, NDArray[Any]]
    has_cells: bool  # In a table NaN is an empty cell; in an array it is a failed computation.
    columns: tuple[str, ...] = ()
    origin: Origin = field(default_factory=dict)

    @property
    def names(self) -> Mapping[str, str]:
        return {key: key for key in self.rows}

    def read(self, key: str) -> NDArray[Any]:
        row, where = self.rows[key], f"{self.path}, row '{key}'"
        if not self.has_cells:
            return checked_bag(row, where)
        if np.isnan(row).all():
            raise CaseError(f"{where} is empty. Fill in its features or delete the row.")
        checked_bag(row[~np.isnan(row)], where)
        return row[np.newaxis]

    def stamp(self, key: str) -> str | None:
        return None


def open_table(path: Path) -> FeatureTable:
    has_cells = path.suffix.lower() != ".npz"
    rows: dict[str, NDArray[Any]] = {}
    table = _open(path) if has_cells else None
    for name, vector in _table_rows(path, table) if table else _npz_rows(path):
        if name in rows:
            raise InputError(f"{path} has two rows for '{name}'. Keep one row a slide.")
        rows[name] = vector
    if not rows:
        raise InputError(f"{path} holds no features.")
    columns = tuple(name for name in table.headings if name not in NOT_FEATURES) if table else ()
    return FeatureTable(path=path, rows=rows, has_cells=has_cells, columns=columns)


def _npz_rows(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    try:
        with np.load(path, allow_pickle=False) as file:
            ids, features = file["ids"].astype(str), file["features"]
    except (KeyError, ValueError, OSError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). "
            "Write it as np.savez(path, ids=np.array(ids, dtype=str), features=features)."
        ) from error
    if ids.ndim != 1 or features.ndim < 2 or len(ids) != len(features):
        raise InputError(
            f"{path}: 'ids' has shape {ids.shape} and 'features' {features.shape}. "
            "Give one row of features for each id."
        )
    return zip(ids.tolist(), features, strict=True)


def _open(path: Path) -> Table:
    try:
        return read_table(path, {"id": ID_HEADINGS})
    except InputError as error:
        try:
            return read_table(path, {"id": INDEX_HEADINGS})
        except InputError:
            raise error from None


def _table_rows(path: Path, table: Table) -> Iterator[tuple[str, NDArray[Any]]]:
    places = [place for place, name in enumerate(table.headings) if name not in NOT_FEATURES]
    if not places:
        raise InputError(f"{path} has no feature columns beside the id.")
    first_with: dict[str, str] = {}
    commas_are_decimal = False
    for row in table.rows:
        if not row["id"]:
            raise InputError(f"{row.where}: 'id' is empty. Add an id or delete the row.")
        if row.absent and path.suffix.lower() != ".xlsx":  # Excel omits trailing empty cells.
            raise InputError(
                f"{row.where} has {len(row.cells) - row.absent} cells but the header has "
                f"{len(row.cells)}. The file may have been cut short; write it again."
            )
        cells = [row.cells[place] for place in places]
        try:
            vector = np.array(cells, dtype=np.float64).ravel()
            marks = {"."} if (np.abs(np.modf(vector)[0]) > 0).any() else set()
        except (ValueError, TypeError):
            vector = np.array([_number(row, place, table) for place in places])
            marks = {mark for mark in ".," if any(mark in cell_text(cell) for cell in cells)}
            commas_are_decimal |= any(map(_DECIMAL_COMMA.search, map(cell_text, cells)))
        first_with = dict.fromkeys(marks, row.where) | first_with
        if len(first_with) > 1:
            raise InputError(
                f"{first_with[',']} has a comma in a number, and {first_with['.']} a point. "
                "Write numbers with one decimal mark and no thousands separator."
            )
        yield row["id"], vector
    if "," in first_with and not commas_are_decimal:
        raise InputError(
            f"{first_with[',']}: a comma before three digits could mark thousands or decimals. "
            "Write numbers with a decimal point and no thousands separator."
        )


def _number(row: Row, place: int, table: Table) -> float:
    text = cell_text(row.cells[place])
    try:
        return np.nan if is_missing(text) else float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"{row.where}, column '{table.headings[place]}': '{text[:40]}' is not a number. "
            "A feature table holds an id and numbers; correct the cell or remove the column."
        ) from None
