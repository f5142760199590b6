"""Reads the prostate's Gleason score and grade group."""

import re
from collections.abc import Iterator

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Reading

_GLEASON = re.compile(r"gleason", re.IGNORECASE)
_PATTERNS = re.compile(r"(?<![\d.])([1-5])\s{0,2}\+\s{0,2}([1-5])(?!\d)")
_NAMED_PATTERNS = re.compile(
    r"primary\D{0,30}([1-5])\b\D{0,40}?secondary\D{0,30}([1-5])\b", re.IGNORECASE
)
_TOTAL = re.compile(r"[^\d.]{0,25}?\b(10|[6-9])\b(?!\s?%|\.\d)")
_GLEASON_CHARACTERS = 110

_UNNAMED_SCORE = re.compile(r"(?<![\d.+])([3-5]) ?\+ ?([3-5])(?![\d.]\d| ?\+)")
_UNNAMED_TOTAL = re.compile(r"\bscore\W{1,3}(10|[6-9])\b(?!\s?%|\.\d)", re.IGNORECASE)
_GROUP = re.compile(
    r"(?:grade\s+group|isup(?:\s+(?:grade|group))?|\bgg)\W{0,3}([1-5]|iv|v|i{1,3})\b", re.IGNORECASE
)
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}


def gleason_scores(reading: Reading) -> Iterator[Finding]:
    """'3+4', or '7' where only the total is given."""
    text = reading.text
    for word in _GLEASON.finditer(text) if "gleason" in text.lower() else ():
        if reading.is_history(word.start()):
            continue
        reach = word.end() + _GLEASON_CHARACTERS
        pair = _PATTERNS.search(text, word.end(), reach) or _NAMED_PATTERNS.search(
            text, max(0, word.start() - 10), reach
        )
        if pair:
            yield Finding(f"{pair[1]}+{pair[2]}", (min(word.start(), pair.start()), pair.end()))
        elif total := _TOTAL.match(text, word.end(), reach):
            yield Finding(total[1], (word.start(), total.end()))


def gleason_total(score: str) -> int:
    return sum(map(int, score.split("+")))


def choose_gleason(reading: Reading, organ: str) -> Finding | None:
    """The highest score, which is the one that guides treatment."""
    scores = list(gleason_scores(reading))
    if not scores and organ in ("prostate", ""):
        text = reading.text
        pairs = [p for p in _UNNAMED_SCORE.finditer(text) if organ or _has_total(p, reading)]
        pairs += _NAMED_PATTERNS.finditer(text) if organ else ()
        scores = [
            Finding(f"{pair[1]}+{pair[2]}", pair.span())
            for pair in pairs
            if not reading.is_history(pair.start())
        ]
    if not scores and organ == "prostate":
        scores = [
            Finding(total[1], total.span()) for total in _UNNAMED_TOTAL.finditer(reading.text)
        ]
    return max(
        scores, key=lambda s: (gleason_total(s.value), "+" in s.value, s.value), default=None
    )


def _has_total(pair: re.Match[str], reading: Reading) -> bool:
    """'Adenocarcinoma, 4+3=7' can only be the prostate's."""
    total = f"={int(pair[1]) + int(pair[2])}"
    is_summed = reading.text[pair.end() : pair.end() + 5].replace(" ", "").startswith(total)
    return is_summed and "adenocarcinoma" in reading.before(reading.word_at(pair.start()), 8)


def grade_group(reading: Reading, organ: str, gleason: Finding | None) -> Finding | None:
    """The prostate's ISUP grade group: that of the Gleason score, else the highest given."""
    if gleason and gleason.value != "7":  # A total of 7 is group 2 or 3.
        total = gleason_total(gleason.value)
        group = 1 if total < 7 else min(5, total - 5 + (gleason.value != "3+4"))
        return Finding(str(group), gleason.span)
    found = _GROUP.finditer(reading.text) if organ in ("prostate", "") else ()
    groups = (
        Finding(_ROMAN.get(group[1].lower(), group[1]), group.span())
        for group in found
        if not reading.is_history(group.start())
    )
    return max(groups, key=lambda group: group.value, default=None)
