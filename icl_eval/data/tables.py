"""Reads a table in any supported format, as people really save it, without retyping cells."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from icl_eval.support.errors import InputError, first_line, some

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".jsonl", ".ndjson")
MAX_FILE_BYTES = 2 * 1024**3
HEADER_WITHIN_ROWS = 20
# How R, pandas, spreadsheets and TCGA's clinical tables write an empty cell or a failed formula.
_MISSING = re.compile(
    r"|#?n/?a|<na>|nan|null|'?--+|\[(not \w+|unknown|discrepancy)\]"
    r"|#(name\?|(value|ref|num|null|div/0)!)",
    re.IGNORECASE,
)
_NOT_TABLES = (".xls", ".ods", ".numbers", ".gz", ".zip", ".pkl", ".pickle", ".rds", ".feather")

# Our name for a column, and the headings that mean it, the preferred one first.
Headings = Mapping[str, Sequence[str]]
NumberedCells = tuple[int, Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Row:
    where: str  # 'reports.csv, row 7', for messages.
    cells: Sequence[Any]  # As stored, one for each heading.
    positions: Mapping[str, int]
    absent: int = 0  # Cells that the row stops short of; they read as empty.

    def __getitem__(self, column: str) -> str:
        """The cell as text; '' where it is empty or the table has no such column."""
        cell = self.raw(column)
        return cell.strip() if isinstance(cell, str) else self.text(cell)

    def text(self, cell: Any) -> str:
        return cell_text(_decode(cell, lambda _: self.where) if isinstance(cell, bytes) else cell)

    def stated(self, column: str) -> str:
        """For a column of groups, where 'NA' would otherwise be one more hospital or patient."""
        return "" if is_missing(text := self[column]) else text

    def raw(self, column: str) -> Any:
        return self.cells[self.positions[column]] if column in self.positions else None


@dataclass(frozen=True, slots=True)
class Table:
    headings: tuple[str, ...]  # As normalised by `heading_key`.
    titles: tuple[str, ...]  # The same, as written.
    positions: Mapping[str, int]  # Of the wanted columns that the table has.
    rows: Iterator[Row]  # Read once, as a stream; empty rows are left out.


class NoHeader(InputError):
    """The table lacks the columns asked for, and may yet have others that will do."""


def read_table(path: Path, columns: Headings, required: Sequence[str] = ()) -> Table:
    """Open the table whose header is the first row with every `required` column.

    With nothing required, any one of `columns` marks the header.
    """
    seen: list[str] = []
    problem: InputError | None = None
    for rows in _readings(path):
        try:
            for _, cells in islice(rows, HEADER_WITHIN_ROWS):
                titles = tuple(map(cell_text, cells))
                headings = tuple(map(heading_key, titles))
                positions = _positions(headings, columns)
                if positions and all(column in positions for column in required):
                    _refuse_repeats(path, headings, positions)
                    body = _body(path, rows, headings, positions)
                    return Table(headings, titles, positions, body)
                if positions or not seen:
                    seen = [title[:30] for title in titles]
        except _BrokenQuoting as error:
            problem = problem or error
    if not seen:
        raise problem or InputError(f"{path} is empty.")
    wanted = " and ".join(f"'{columns[column][0]}'" for column in required or list(columns)[:1])
    raise NoHeader(
        f"{path}: no header row with {wanted} was found (saw: {some(seen, 8)}). "
        "Rename the columns, or add a header."
    )


def read_text(path: Path) -> str:
    _require_readable(path)
    return _decode(path.read_bytes(), partial(_last_line, path))


def read_json(path: Path) -> Any:
    return _parse_json(read_text(path), path, first_line_number=1)


def heading_key(heading: str) -> str:
    """'Case ID', 'case-id' and 'CASE_ID' are one heading."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text) is not None


def why_no_text(text: str) -> str | None:
    """For a cell that must hold a report: 'is empty' or the like, if it holds none."""
    if is_missing(text) or text == "None":
        return f"reads '{text}', which marks a missing value" if text else "is empty"
    return None


def cell_text(cell: Any) -> str:
    if cell is None or cell != cell:  # NaN is how pandas writes an empty cell.
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # Spreadsheets store the id 7 as 7.0.
    return (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()


def record_row(where: str, record: Mapping[str, Any], columns: Headings) -> Row:
    """A JSON object as a row. Its other keys stay, under their own names."""
    headings = [heading_key(key) for key in record]
    own = {heading: place for place, heading in enumerate(headings) if heading not in columns}
    return Row(where, list(record.values()), own | _positions(headings, columns))


class _BrokenQuoting(InputError):
    """Fatal under the right separator, and expected under a wrong one."""


def _decode(data: bytes, place: Callable[[str], str]) -> str:
    """Unicode alone says what it is. `place` names where a text ends, for the message."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(error.encoding) + "\ufffd"
        raise InputError(
            f"{place(text)} is not UTF-8 (at '{text.splitlines()[-1][-30:]}'), and other encodings "
            "cannot be told apart. Retype that character if it is a stray one; else save the file "
            "as UTF-8 (Excel's 'CSV UTF-8'), or convert it from its own encoding, as in "
            "`iconv -f WINDOWS-1252 -t UTF-8`."
        ) from None


def _lines(path: Path, place: Callable[[str], str]) -> Iterator[str]:
    """One at a time, since a table's whole text can be gigabytes."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4))
        try:
            with io.TextIOWrapper(file, encoding) as lines:
                yield from lines
        except UnicodeDecodeError:
            _decode(path.read_bytes(), place)  # Says where.
            raise


def _last_line(path: Path, text: str) -> str:
    return f"{path}, line {len(text.splitlines())}"


def _positions(headings: Sequence[str], columns: Headings) -> dict[str, int]:
    found: dict[str, int] = {}
    bare = [heading.replace("_", "") for heading in headings]  # 'PatientID' is 'patient_id'.
    for column, names in columns.items():
        # An earlier column claims a heading first: beside `slide_id`, `case_id` is not the id.
        wanted = (name.replace("_", "") for name in names)
        places = (bare.index(name) for name in wanted if name in bare)
        place = next((place for place in places if place not in found.values()), None)
        if place is not None:
            found[column] = place
    return found


def _refuse_repeats(path: Path, headings: Sequence[str], positions: Mapping[str, int]) -> None:
    for place in positions.values():
        if headings.count(headings[place]) > 1:
            raise InputError(f"{path} has two columns called '{headings[place]}'. Rename one.")


def _body(
    path: Path, rows: Iterable[NumberedCells], headings: Sequence[str], positions: Mapping[str, int]
) -> Iterator[Row]:
    width = max(place for place, heading in enumerate(headings) if heading) + 1
    for number, cells in rows:
        where = f"{path}, row {number}"
        if any(map(cell_text, cells[width:])):
            raise InputError(
                f"{where} has {len(cells)} cells but the header has {width}. "
                "Put quotes around text that contains the separator, or give the column a heading."
            )
        absent = max(width - len(cells), 0)
        yield Row(where, [*cells[:width], *[None] * absent], positions, absent)


def _readings(path: Path) -> Iterator[Iterator[NumberedCells]]:
    """Each way to read the file as rows: one for each separator, or for each sheet."""
    _require_readable(path)
    readers: dict[str, Callable[[Path], Iterable[Iterable[NumberedCells]]]] = {
        ".xlsx": _sheets,
        ".parquet": _parquet,
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
        ".json": _json_list,
    }
    suffix = path.suffix.lower()
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as .csv or .xlsx.")
    for rows in readers.get(suffix, _delimited)(path):
        yield (row for row in rows if any(map(cell_text, row[1])))


def _require_readable(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB for a table.")


def _delimited(path: Path) -> Iterator[Iterator[NumberedCells]]:
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    csv.field_size_limit(2**31 - 1)

    def last_row(text: str) -> str:
        # Under a wrong separator, a quoted cell of several lines counts as several rows.
        readers = (csv.reader(io.StringIO(text, newline=None), delimiter=s) for s in separators)
        return f"{path}, row {min(len(list(reader)) for reader in readers)}"

    def rows(separator: str) -> Iterator[NumberedCells]:
        lines = _lines(path, last_row)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        number = 0
        try:
            for number, cells in enumerate(reader, start=1):
                yield number, cells
        except csv.Error as error:
            raise _BrokenQuoting(
                f"{path}, row {number + 1}: broken quoting ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from error

    return map(rows, separators)


def _sheets(path: Path) -> Iterator[Iterable[NumberedCells]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a readable .xlsx file ({first_line(error)}). Save it again."
        ) from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
        yield enumerate(_sheet_rows(path, sheet), start=1)


def _sheet_rows(path: Path, sheet: Any) -> Iterator[list[Any]]:
    from openpyxl.utils.escape import unescape

    try:
        for cells in sheet.iter_rows(values_only=True):
            # Excel stores a carriage return as _x000D_.
            yield [unescape(c).replace("\r\n", "\n") if isinstance(c, str) else c for c in cells]
    except (SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a readable .xlsx file ({first_line(error)}). Save it again."
        ) from error


def _parquet(path: Path) -> Iterator[Iterable[NumberedCells]]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path).read()
    except (ValueError, OSError) as error:
        raise InputError(
            f"{path} is not a readable Parquet file ({first_line(error)}). Write it again."
        ) from error
    rows = (
        cells
        for batch in table.to_batches(max_chunksize=1024)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    )
    yield enumerate(chain([table.column_names], rows))


def _json_lines(path: Path) -> Iterator[Iterable[NumberedCells]]:
    # Not splitlines(): JSON strings may hold other line separators, such as U+2028.
    lines = enumerate(_lines(path, partial(_last_line, path)), start=1)
    values = [(n, _parse_json(line.rstrip(), path, n)) for n, line in lines if line.strip()]
    yield _objects(path, values)


def _json_list(path: Path) -> Iterator[Iterable[NumberedCells]]:
    values = read_json(path)
    yield _objects(path, list(enumerate(values if isinstance(values, list) else [values], start=1)))


def _objects(path: Path, values: Sequence[tuple[int, Any]]) -> Iterator[NumberedCells]:
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f'{path}, row {number} is not an object such as {{"id": ...}}.')
    keys = list(dict.fromkeys(key for _, record in values for key in record))
    rows = ((number, [record.get(key) for key in keys]) for number, record in values)
    return chain([(0, keys)], rows)


def _parse_json(text: str, path: Path, first_line_number: int) -> Any:
    def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = [key for key, _ in pairs]
            repeated = next(key for key in record if keys.count(key) > 1)
            raise InputError(f"{path}: the key '{repeated}' appears twice. Keep one.")
        return record

    try:
        return json.loads(text, object_pairs_hook=refuse_repeated_keys)
    except json.JSONDecodeError as error:
        line = first_line_number + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}).") from error
