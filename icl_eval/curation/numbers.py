"""Finds the numbers in a summary that its source does not give."""

import re
from collections.abc import Iterator

_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUES = {name: value for value, name in enumerate(_NAMES.split())} | {
    name: 10 * value for value, name in enumerate(_TENS, start=2)
}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6, "vii": 7, "viii": 8, "ix": 9}
_WORD = re.compile(rf"\b(?:({'|'.join(_TENS)})[- ])?({'|'.join([*_VALUES, *_ROMAN])})[abc]?\b")
_STATED = re.compile(r"(?<![\w.])(?<![A-Za-z]-)(\d{1,9}(?:,\d{3})*(?:\.\d+)?)(?: ?-?([cm]m)\b)?")
_OTHER_UNIT = {"cm": ("mm", 10), "mm": ("cm", 0.1)}
_ANY = re.compile(r"\d{1,9}")
_DECIMAL = re.compile(r"(?<!\d)(?=(\d{0,9}) ?[.,] ?(\d{1,3}))")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_MISREAD = re.compile(r"\b[OoIlS](?=\.?\d|\.O\b)|(?<=\d)[OoIl]\b|(?<=[\dS]\.)O\b")
_COUNT = re.compile(r"(?<![\d/.])(\d{1,2}) ?(?:/|of|out of) ?(\d{1,2})(?![\d/]|\.\d)")
_GLEASON = re.compile(r"(?<!\d)([1-5]) ?\+ ?([1-5])(?!\d)")
# A grade may be given in words; it is compared as a finding.
_GRADE = re.compile(r"\bgrade [1-4](?:(?:/| of | out of )[34])?\b", re.IGNORECASE)
_ABOUT_NODES = re.compile(r"node|total", re.IGNORECASE)


def absent_numbers(source: str, summary: str) -> tuple[list[str], list[str]]:
    """Those not in the source in any spelling; and apart, counts that may be the writer's sums."""
    given = set(_numbers(source))
    lengths = {(_value(match), match[2]) for match in _STATED.finditer(source.lower())}
    absent: list[str] = []
    sums: list[str] = []
    summary = _GRADE.sub("grade", summary)
    for match in _STATED.finditer(summary):
        value = _value(match)
        other_unit, factor = _OTHER_UNIT.get(match[2], ("", 1))
        # '23 cm' for '23 mm'. In '23 x 9 mm' the source gives 23 no unit, and it may have either.
        has_wrong_unit = (value, other_unit) in lengths and lengths.isdisjoint(
            [(value, match[2]), (value, None)]
        )
        is_converted = round(value * factor, 4) in given and other_unit in source.lower()
        if is_converted or (value in given and not has_wrong_unit):
            continue
        nearby = summary[max(0, match.start() - 40) : match.end() + 40]
        is_count = not match[2] and value.is_integer() and _ABOUT_NODES.search(nearby)
        (sums if is_count else absent).append(match[0])
    return list(dict.fromkeys(absent)), list(dict.fromkeys(sums))


def _value(stated: re.Match[str]) -> float:
    return float(stated[1].replace(",", ""))


def _numbers(text: str) -> Iterator[float]:
    """Every way to read the text's numbers: OCR splits them, and misreads digits as letters."""
    repaired = _MISREAD.sub(
        lambda letter: letter[0].translate(str.maketrans("OoIlS", "00115")), text
    )
    for reading in {text, _THOUSANDS.sub("", repaired)}:
        # The halves of '2.5' are not numbers of their own.
        yield from map(float, _ANY.findall(re.sub(r"(?<!\d)\d{1,9}\.\d+", " ", reading)))
        yield from (float(f"{whole}.{part}") for whole, part in _DECIMAL.findall(reading))
    for tens, word in _WORD.findall(text.lower()):
        yield _VALUES.get(tens, 0) + (_VALUES | _ROMAN)[word]
    yield from (int(a) + int(b) for a, b in _GLEASON.findall(text))
    counts = [(int(a), int(b)) for a, b in _COUNT.findall(text) if int(a) <= int(b)]
    yield from map(sum, zip(*counts, strict=True))
