"""Splits text into words that compare equal across case, spelling and OCR noise."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

STOP = "."
# Letters and digits part, so that HER2, HER-2 and Her 2 are the same two words. A hyphen
# counts only where it is a minus sign or a dash, not where it joins words.
_PIECE = re.compile(
    r"((?:[^\W\d_]|[\u0300-\u036f])+(?:['\u2019][sS]\b)?|\d+(?:\.\d+)?|"
    r"[.,;:!?()/+%<>=\u2022\u2013\u2014]|\n\s*|-(?!\w))"
)
_PUNCTUATION = {"!": STOP, "?": STOP, "\u2022": STOP, "\u2013": ":", "\u2014": ":", "=": ":"}
# No sentence ends on these, so a stop after one is a line end that OCR turned into a stop.
_UNFINISHED = frozenset(
    {"of", "for", "and", "or", "with", "without", "by", "in", "to", "is", "are", "not", ",", ":"}
    | {"g", "vs"}
)
_WRAPPED_LINE_CHARACTERS = 40


@dataclass(frozen=True, slots=True)
class Words:
    words: list[str]
    starts: list[int]  # Offsets in the original text.
    ends: list[int]


@lru_cache(maxsize=4096)
def plain_form(piece: str) -> str:
    """Lower case, singular, with no accents, and with British ae and oe as e."""
    if piece[0] == "\n":
        return STOP
    word = unicodedata.normalize("NFKD", piece.casefold())
    word = "".join(letter for letter in word if not unicodedata.combining(letter))
    word = word.removesuffix("'s").removesuffix("\u2019s").replace("ae", "e").replace("oe", "e")
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        return word[:-1]
    return _PUNCTUATION.get(word, word)


def split_words(text: str, spell: Callable[[str], str] = plain_form) -> Words:
    parts = _PIECE.split(text)  # Gap, piece, gap, piece, ..., gap.
    offsets = list(accumulate(map(len, parts)))
    pieces = parts[1::2]
    words = list(map(spell, pieces))
    has_capitals = not text.islower()
    kept: list[int] = []
    for place, word in enumerate(words):
        if word == STOP:
            if not kept or words[kept[-1]] == STOP or words[kept[-1]] in _UNFINISHED:
                continue
            if has_capitals and _runs_on(text, parts, place, offsets[2 * place]):
                continue
        elif word == "-" and parts[2 * place].endswith(" "):
            words[place] = ":"  # A dash between a label and its value.
        elif word == "the":
            continue
        kept.append(place)
    return Words(
        [words[place] for place in kept],
        [offsets[2 * place] for place in kept],
        [offsets[2 * place + 1] for place in kept],
    )


def _runs_on(text: str, parts: list[str], place: int, offset: int) -> bool:
    """Whether the sentence goes on in lower case after this stop or line end."""
    following = parts[2 * place + 3] if 2 * place + 3 < len(parts) else ""
    if not following.islower() or parts[2 * place].endswith(" "):
        return False
    if parts[2 * place + 1][0] != "\n":
        return True
    # A short line is an item of a list, not a wrapped sentence.
    line = text[max(0, offset - _WRAPPED_LINE_CHARACTERS) : offset]
    return len(line) == _WRAPPED_LINE_CHARACTERS and "\n" not in line
