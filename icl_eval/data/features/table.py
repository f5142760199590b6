"""One table with a row of features for each slide."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.columns import (
    ID_NAMES,
    INDEX_NAMES,
    Column,
    Naming,
    describe_columns,
    feature_columns,
    id_column,
    order_of,
)
from icl_eval.data.features.formats import checked_bag
from icl_eval.data.features.store import Origin
from icl_eval.data.tables import NoHeader, Row, Table, cell_text, is_missing, read_table
from icl_eval.support.errors import CaseError, InputError

SAMPLED_ROWS = 50  # Enough to tell row numbers from measurements.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)|^-?(0|\d{4,}),")


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureTable:
    """A FeatureStore whose keys are ids."""

    path: Path
    rows: Mapping[str, NDArray[Any]]
    columns: tuple[str, ...]
    notes: tuple[str, ...]
    origin: Origin

    @property
    def names(self) -> Mapping[str, str]:
        return {key: key for key in self.rows}

    def read(self, key: str) -> NDArray[Any]:
        row, where = self.rows[key], f"{self.path}, row '{key}'"
        if np.isnan(row).all():
            raise CaseError(f"{where} is empty. Fill in its features or delete the row.")
        checked_bag(row[~np.isnan(row)], where)
        return row[np.newaxis]

    def stamp(self, key: str) -> str | None:
        return None


def open_table(path: Path, choice: str | None) -> FeatureTable:
    """`choice` names the columns, as in 'id=wsi,f*'."""
    naming = Naming.of(choice)
    table = _open(path, naming)
    first = list(islice(table.rows, SAMPLED_ROWS))
    if not first:
        raise InputError(f"{path} holds no features.")
    columns = [
        Column(place=place, title=title, sample=[cell_text(cell) for cell in cells])
        for place, (title, *cells) in enumerate(zip(table.titles, *(r.cells for r in first)))  # noqa: B905
    ]
    id_ = columns[table.positions["id"]]
    columns = [column for column in columns if column.title or any(column.sample)]
    if naming.id is None:
        id_ = id_column(path, columns, id_)
    features = feature_columns(path, [c for c in columns if c is not id_], naming.patterns)
    rows: dict[str, NDArray[Any]] = {}
    for name, vector in _vectors(path, chain(first, table.rows), id_, features):
        if rows.setdefault(name, vector) is not vector:
            raise InputError(
                f"{path} has two rows for '{name}' in the column '{id_}'. Keep one row a slide, "
                f"or name another column of ids, as in --features '{path}#id=COLUMN'."
            )
    return FeatureTable(
        path=path,
        rows=rows,
        columns=tuple(column.key for column in features),
        origin={"columns": order_of(features)},
        notes=(describe_columns(path, columns, id_, features),),
    )


def _open(path: Path, naming: Naming) -> Table:
    if naming.id is not None:
        return read_table(path, {"id": [naming.id]})
    try:
        return read_table(path, {"id": ID_NAMES})
    except NoHeader as error:
        with suppress(NoHeader):
            table = read_table(path, {"id": INDEX_NAMES})
            place = table.positions["id"]
            if place == 0 or table.titles[place]:  # Else it is only a row with an empty cell.
                return table
        raise InputError(f"{error} Or name the ids: --features '{path}#id=COLUMN'.") from None


def _vectors(
    path: Path, rows: Iterable[Row], id_: Column, features: Sequence[Column]
) -> Iterator[tuple[str, NDArray[Any]]]:
    places = [column.place for column in features]
    first_with: dict[str, str] = {}
    commas_are_decimal = False
    for row in rows:
        if not (name := row.text(row.cells[id_.place])):
            raise InputError(f"{row.where}: '{id_}' is empty. Add an id or delete the row.")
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
            vector = np.array([_number(row, column) for column in features])
            marks = {mark for mark in ".," if any(mark in cell_text(cell) for cell in cells)}
            commas_are_decimal |= any(map(_DECIMAL_COMMA.search, map(cell_text, cells)))
        first_with = dict.fromkeys(marks, row.where) | first_with
        if len(first_with) > 1:
            raise InputError(
                f"{first_with[',']} has a comma in a number, and {first_with['.']} a point. "
                "Write numbers with one decimal mark and no thousands separator."
            )
        yield name, vector
    if "," in first_with and not commas_are_decimal:
        raise InputError(
            f"{first_with[',']}: a comma before three digits could mark thousands or decimals. "
            "Write numbers with a decimal point and no thousands separator."
        )


def _number(row: Row, column: Column) -> float:
    text = cell_text(row.cells[column.place])
    try:
        return np.nan if is_missing(text) else float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"{row.where}, column '{column}': '{text[:40]}' is not a number. "
            "A feature table holds an id and numbers; correct the cell, or leave the column out by "
            f"adding '#-{column}' to the path."
        ) from None
