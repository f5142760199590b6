"""Splits text into words that compare equal across case, spelling and OCR noise."""

import re
import unicodedata
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, compress, count
from operator import add

STOP = "."
# Letters and digits part, so that HER2, HER-2 and Her 2 are the same two words. A hyphen
# counts only where it is a minus sign or a dash, not where it joins words. OCR runs lines
# together, as in 'identifiedMargins'.
_PIECE = re.compile(
    r"([A-Za-z](?:[a-z]++|[A-Z]*+)(?=[ ,.:])|"  # Most words, matched the quick way.
    r"[A-Za-z][a-z]{2,}+(?=[A-Z][a-z]{2})|"
    r"(?:[^\W\d_]|[\u0300-\u036f])+(?:['\u2019][sS]\b)?|\d+(?:\.\d+)?|"
    r"[.,;:!?()/+%<>=\u2022\u2013\u2014]|\n\s*|-(?!\w))"
)
_PUNCTUATION = {"!": STOP, "?": STOP, "\u2022": STOP, "\u2013": ":", "\u2014": ":", "=": ":"}
# No sentence ends on these, so a stop after one is a line end that OCR turned into a stop.
_UNFINISHED = frozenset(
    {"of", "for", "and", "or", "with", "without", "by", "in", "to", "is", "are", "not", ",", ":"}
    | {"g", "vs"}
)
_MAY_GO = frozenset({STOP, "-", "the"})
_WORDS_AND_PREFIXES = ("a", "an", "in")  # 'A typical cell' is not atypical.
_ANSWERS = frozenset(
    {"yes", "y", "no", "n", "none", "nil", "0", "not", "present", "absent", "positive", "negative"}
    | {"unknown", "indeterminate", "equivocal", "cannot", "pending"}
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


def word_set(text: str) -> frozenset[str]:
    """Words written with spaces between them, as `split_words` gives them."""
    return frozenset(map(plain_form, text.split()))


def split_words(
    text: str, spell: Callable[[str], str] = plain_form, known: Set[str] = frozenset()
) -> Words:
    """A word of `known` that OCR has broken in two, as in 'metast atic', is joined again."""
    parts = _PIECE.split(text)  # Gap, piece, gap, piece, ..., gap.
    words = list(map(spell, parts[1::2]))
    if not known.isdisjoint(map(add, words, words[1:])):
        _join_broken(parts, words, known)
    offsets = list(accumulate(map(len, parts)))
    pieces = parts[1::2]
    has_capitals = not text.islower()
    kept = [True] * len(words)
    last = -1  # The last word kept so far.
    for place in compress(count(), map(_MAY_GO.__contains__, words)):
        word = words[place]
        last = place - 1 if place and kept[place - 1] else last
        if word == "the":
            kept[place] = False
        elif word == "-":
            if parts[2 * place].endswith(" "):
                words[place] = ":"  # A dash between a label and its value.
        elif last < 0 or words[last] == STOP or words[last] in _UNFINISHED:
            kept[place] = False
        elif pieces[place] == "?" and _ANSWERS.intersection(words[place + 1 : place + 2]):
            words[place] = ":"  # A form's question is a label.
        elif has_capitals and _runs_on(text, parts, place, offsets[2 * place]):
            kept[place] = False
        elif pieces[last] == "NO" and words[last - 1 : last] == [STOP] and kept[last - 1]:
            kept[place] = False  # 'NO. VASCULAR INVASION' is one sentence, broken by OCR.
    return Words(
        list(compress(words, kept)),
        list(compress(offsets[::2], kept)),
        list(compress(offsets[1::2], kept)),
    )


def _join_broken(parts: list[str], words: list[str], known: Set[str]) -> None:
    joins = [at for at, word in enumerate(map(add, words, words[1:])) if word in known]
    for at in reversed(joins):
        left, right = words[at : at + 2]
        is_broken = left not in _WORDS_AND_PREFIXES and not (left in known and right in known)
        if (
            is_broken
            and parts[2 * at + 2] == " "
            and len(left + right) > 4
            and left + right in known
        ):
            words[at : at + 2] = [left + right]
            parts[2 * at + 1 : 2 * at + 4] = ["".join(parts[2 * at + 1 : 2 * at + 4])]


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
