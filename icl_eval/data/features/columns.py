"""Decides which column of a feature table is the id, and which are features.

A row number taken for the id gives cases each other's features, and an outcome taken for a
feature hands retrieval the answer. So a column that could be either is refused until it is named.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from icl_eval.data.numerals import unpadded
from icl_eval.data.report_files import COLUMNS, ID_HEADINGS
from icl_eval.data.tables import heading_key, is_missing
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import digest

ID_NAMES = (*ID_HEADINGS, "wsi", "wsi_id", "wsi_name")
# What pandas and R call a saved index, also once it has been read and saved again.
INDEX_NAMES = ("", "unnamed:_0", "_index_level_0_", "index", "level_0", "...1")
_INDEX = re.compile(r"|unnamed:_[\d.]+|_index_level_\d+_|index|level_0|\.\.\.\d+|row[._]?names?")
_INDEX_IF_ROW_NUMBERS = re.compile(r"X(\.\d+)?|level_\d+")
_INDEX_IF_COUNTING = ("V1", "X1", "Column1")  # fread's, readr's and Excel's names for ''.
_DESCRIBING = {
    name.replace("_", "") for names in (ID_NAMES, ["label"], *COLUMNS.values()) for name in names
}
_METADATA_WORDS = frozenset(
    """
    age sex gender race ethnicity survival os dfs dss pfs pfi rfs event censor censored censorship
    vital status death dead recurrence response outcome followup time day days month months year
    years date fold folds kfold split cv batch cohort site scanner magnification mpp label labels
    target class subtype diagnosis grade stage id idx row
    """.split()  # noqa: SIM905
)
_LONGEST_METADATA = 5  # Words. Longer headings describe measurements: 'count of cells in ...'.
_SURELY_A_SERIES = 16  # Columns.
_FEWEST_TO_COUNT = 5  # Rows. Fewer may hold 1, 2, 3 by chance.


@dataclass(frozen=True, slots=True, kw_only=True)
class Column:
    place: int
    title: str
    sample: Sequence[str]  # Its first cells.

    def __str__(self) -> str:
        return self.title or "(unnamed)"

    @property
    def key(self) -> str:
        return heading_key(self.title)

    @property
    def stem(self) -> str:
        """What f0 and f767 share."""
        return re.sub(r"\d+", "*", self.key)

    @property
    def could_be_row_numbers(self) -> bool:
        cells = list(map(unpadded, self.sample))
        return all(re.fullmatch(r"0|[1-9]\d*", c) for c in cells) and len(set(cells)) == len(cells)

    @property
    def counts_rows(self) -> bool:
        cells = list(map(unpadded, self.sample))
        return any(cells == [str(n + start) for n in range(len(cells))] for start in (0, 1))

    @property
    def is_index(self) -> bool:
        return bool(
            _INDEX.fullmatch(self.key)
            or (_INDEX_IF_ROW_NUMBERS.fullmatch(self.title) and self.could_be_row_numbers)
            or (self.title in _INDEX_IF_COUNTING and self.counts_rows)
        )

    @property
    def is_text(self) -> bool:
        cells = [cell for cell in self.sample if not is_missing(cell)]
        return bool(cells) and all(c[0].isalpha() and c.lower() != "inf" for c in cells)

    @property
    def is_never_a_feature(self) -> bool:
        return self.is_index or self.key.replace("_", "") in _DESCRIBING

    @property
    def sounds_like_metadata(self) -> bool:
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.title).lower())
        return len(words) <= _LONGEST_METADATA and not _METADATA_WORDS.isdisjoint(words)


@dataclass(frozen=True, slots=True, kw_only=True)
class Naming:
    """What follows the # in 'features.csv#id=wsi,f*,-fold'."""

    id: str | None
    patterns: tuple[str, ...]

    @classmethod
    def of(cls, text: str | None) -> Self:
        items = [item.strip() for item in (text or "").split(",") if item.strip()]
        ids = [heading_key(item[3:]) for item in items if item.startswith("id=")]
        patterns = tuple(item for item in items if not item.startswith("id="))
        return cls(id=ids[-1] if ids else None, patterns=patterns)


def id_column(path: Path, columns: Sequence[Column], found: Column) -> Column:
    """`found` is the column with the likeliest heading."""
    if found.is_index:
        named = [c for c in columns if c.is_index and any(c.sample) and not c.could_be_row_numbers]
        if len(named) == 1:
            return named[0]
        other = next((column for column in columns if not column.is_index), found)
        raise InputError(
            f"{path} has no 'id' column, and its index ({some(found.sample, 3)}) may be row "
            "numbers. Head the column of ids 'id', or name it, as in --features "
            f"'{path}#id={other.title}'; '#id={found.title}' says that the index holds the ids."
        )
    slide_names = {"id", "slide", "slide_id", "image_id", "wsi", "wsi_id"}
    rivals = [
        column
        for column in columns
        if column.key in slide_names and column.could_be_row_numbers and not column.counts_rows
    ]
    if found.counts_rows and rivals:
        raise InputError(
            f"{path}: '{found}' counts the rows, so the id may be '{rivals[0]}' instead. "
            f"Name the one that the reports use, as in --features '{path}#id={rivals[0]}'."
        )
    return found


def feature_columns(path: Path, columns: Sequence[Column], patterns: Sequence[str]) -> list[Column]:
    """`columns` are those beside the id."""
    chosen = _named(path, columns, patterns) if patterns else _evident(path, columns)
    if not chosen:
        raise InputError(
            f"{path} has no feature columns beside the id. "
            "Give --features a table with an id and columns of numbers."
        )
    return chosen


def describe_columns(
    path: Path, columns: Sequence[Column], id_: Column, features: Sequence[Column]
) -> str:
    used = {column.place for column in (id_, *features)}
    left_out = [column for column in columns if column.place not in used]
    listed = some(features, 12) if len(features) <= 12 else f"{features[0]} to {features[-1]}"
    return (
        f"In {path.name}, ids are in the column '{id_}', and features in "
        f"{count(len(features), 'column')}: {listed}."
    ) + (f" Not features: {some(left_out, 20)}." if left_out else "")


def order_of(features: Sequence[Column]) -> str:
    """Lets a checkpoint or an index refuse other columns than those it was made from."""
    keys = [column.key for column in features]
    if len({column.stem for column in features}) == 1:  # f0, f1 may have become V1, V2.
        numbers = [int("".join(re.findall(r"\d+", key)) or 0) for key in keys]
        keys = [str(number - numbers[0]) for number in numbers]
    return f"{len(keys)} in order {digest(keys)[:6]}"


def _evident(path: Path, columns: Sequence[Column]) -> list[Column]:
    candidates = [column for column in columns if not column.is_never_a_feature]
    # With nothing but text, reading it says which cell is at fault.
    candidates = [column for column in candidates if not column.is_text] or candidates
    unsuspected = [column for column in candidates if not column.sounds_like_metadata]
    series = _series(unsuspected)
    if series:  # An encoder's output, to which a column that sounds like metadata does not belong.
        chosen = [column for column in unsuspected if column.stem in series]
        doubtful = [column for column in unsuspected if column.stem not in series]
        without = ",".join(series)
    else:
        chosen = candidates
        doubtful = [
            column
            for column in candidates
            if column.sounds_like_metadata
            or (len(column.sample) >= _FEWEST_TO_COUNT and column.counts_rows)
        ]
        without = ",".join(f"-{column}" for column in doubtful[:8])
    if doubtful:
        raise InputError(
            f"{path}: cannot tell whether these columns are features: {some(doubtful, 8)}. Remove "
            f"them, or name the features: --features '{path}#{without}' leaves them out, "
            "and '#*' takes them in."
        )
    return chosen


def _series(columns: Sequence[Column]) -> list[str]:
    """The stems of the long runs of numbered columns, if those are at least half of all."""
    numbers: dict[str, list[int]] = defaultdict(list)
    for column in columns:
        if digits := re.findall(r"\d+", column.key):
            numbers[column.stem].append(int(digits[-1]))
    # CD3, CD8 and CD20 are names. Many numbers with gaps are a selection from a series.
    sizes = {
        stem: len(found)
        for stem, found in numbers.items()
        if len(found) >= _SURELY_A_SERIES or 1 < len(found) == max(found) - min(found) + 1
    }
    stems = [stem for stem, size in sizes.items() if 4 * size >= max(sizes.values())]
    return stems if 2 * sum(sizes[stem] for stem in stems) >= len(columns) else []


def _named(path: Path, columns: Sequence[Column], patterns: Sequence[str]) -> list[Column]:
    places: set[int] = set()
    only_removes = all(pattern.startswith("-") for pattern in patterns)
    for pattern in ["*", *patterns] if only_removes else patterns:
        # Only * is special: real headings have brackets.
        glob = re.sub(r"[\[?]", r"[\g<0>]", heading_key(pattern.removeprefix("-")))
        matches = [column for column in columns if fnmatchcase(column.key, glob)]
        if not matches:
            raise InputError(f"{path} has no column '{pattern}' (it has: {some(columns, 8)}).")
        if pattern.startswith("-"):
            places -= {column.place for column in matches}
        else:
            places |= {c.place for c in matches if "*" not in glob or not c.is_never_a_feature}
    return [column for column in columns if column.place in places]
