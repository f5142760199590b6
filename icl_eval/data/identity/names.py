"""Names as spreadsheets, pandas and file systems respell them."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from icl_eval.data.features.formats import SUFFIXES as FEATURE_SUFFIXES
from icl_eval.data.slide_files import SLIDE_SUFFIXES

EXTENSIONS = sorted({*SLIDE_SUFFIXES, *FEATURE_SUFFIXES})
_EXTENSION = re.compile(rf"(?:\.ome|{'|'.join(map(re.escape, EXTENSIONS))})+$", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def bare(name: str) -> str:
    """The name less its file extensions; ids themselves contain dots."""
    return _EXTENSION.sub("", name) or name


def file_name(path: str) -> str:
    """The name less its folders and extensions, whichever system wrote it."""
    return bare(PureWindowsPath(path).name)


def name_key(name: str) -> str:
    """Equal for names that are surely one: P1 and p1; 17, 17.0 and 0017; a and a.svs."""
    name = " ".join(bare(name).casefold().split())
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(name)) else name


def loose_key(name: str) -> str:
    """Equal for names that may be one: P-017, p_17 and P17."""
    parts = re.findall(r"\d+|[^\W\d_]+", name_key(name))
    return "".join(f"<{part.lstrip('0')}>" if part.isdecimal() else part for part in parts)


def spellings(name: str) -> list[str]:
    """The usual ways to write the name, for looking it up among hashes."""
    key = name_key(name)
    numbers = [f"{key}.0", *map(key.zfill, range(2, 13))] if key.isdecimal() else []
    return list(dict.fromkeys([name, bare(name), key, key.upper(), *numbers]))


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in letter case or spacing all take the first one's spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(" ".join(name.casefold().split()), name) for name in names]
