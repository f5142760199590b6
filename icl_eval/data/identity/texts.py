"""Finds long reports that are one report, in any script and despite small additions."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from icl_eval.data.identity.groups import Link, sharing

SAME_REPORT_WORDS = 30  # Shorter reports ("Benign prostatic tissue.") repeat between patients.
ADDED_WORDS, ADDED_SHARE = 4, 0.05  # A copy may have gained a stamp or a short addendum.
# In a filled-in form one changed word (left, right) is another patient, so only a report of
# hundreds of words may have any changed. A changed word counts twice: one out, one in.
EDITED_SHARE = 0.01
NEIGHBOURS = 4

_DENSE = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese.
_SPELT = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer.
_CHARACTERS_A_WORD = {re.compile(f"[{_DENSE}]"): 1.5, re.compile(f"[{_SPELT}]"): 4}
_WORD = re.compile(rf"[{_DENSE}{_SPELT}]|[^\W{_DENSE}{_SPELT}]+")
_ASCII_GAPS = {code: " " for code in range(128) if not _WORD.match(chr(code))}  # Much quicker.


def same_reports(reports: Sequence[str], wanted: Sequence[bool]) -> Iterator[Link]:
    """Links between copies of a long report, where at least one of them is `wanted`."""
    if not any(wanted):
        return
    # A character for each word, so that the texts are small and need never be split again.
    letters = defaultdict[str, str](map(chr, cycle(range(sys.maxunicode))).__next__)
    spelt = {
        report: "".join(map(letters.__getitem__, _long_text(report)))
        for report in dict.fromkeys(reports)
    }
    texts = [spelt[report] for report in reports]
    sought = {text for text, is_wanted in zip(texts, wanted, strict=True) if is_wanted}
    twins: dict[str, list[str]] = {}
    for order in _orders(list(letters)):
        ordered = sorted(filter(None, dict.fromkeys(texts)), key=order)
        for step in range(1, NEIGHBOURS + 1):
            for a, b in zip(ordered, ordered[step:], strict=False):
                if (a in sought or b in sought) and _nearly_same(a, b):
                    twins.setdefault(a, []).append(b)
                    twins.setdefault(b, []).append(a)
    yield from sharing(
        [text, *twins.get(text, ())] if text in sought or text in twins else () for text in texts
    )


def _orders(words: Sequence[str]) -> list[Callable[[str], bytes]]:
    """A copy sorts beside its original by its start, by its end, or from its longest word.

    Each is the alphabetical order of the texts that the characters stand for.
    """
    lengths = np.array([len(word) for word in words])
    forwards, backwards = (
        np.argsort(sorted(range(len(words)), key=each.__getitem__)).astype(">u4")
        for each in (words, [word[::-1] for word in words])
    )

    def numbers(text: str) -> NDArray[np.uint32]:
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")

    return [
        lambda text: forwards[numbers(text)].tobytes(),
        lambda text: backwards[numbers(text)[::-1]].tobytes(),
        lambda text: forwards[(own := numbers(text))[lengths[own].argmax() :]].tobytes(),
    ]


def _long_text(report: str) -> list[str]:
    """The words; none for a short report."""
    text = unicodedata.normalize("NFKC", report).casefold()
    words: float = len(text.split(maxsplit=SAME_REPORT_WORDS))
    if words <= SAME_REPORT_WORDS and not text.isascii():
        words += sum(len(script.findall(text)) / n for script, n in _CHARACTERS_A_WORD.items())
    return [] if words <= SAME_REPORT_WORDS else _words(text)


def _words(text: str) -> list[str]:
    return text.translate(_ASCII_GAPS).split() if text.isascii() else _WORD.findall(text)


def _nearly_same(a: str, b: str) -> bool:
    shorter, added = min(len(a), len(b)), abs(len(a) - len(b))
    if added > max(ADDED_WORDS, ADDED_SHARE * shorter):
        return False
    edits = max(added, int(EDITED_SHARE * shorter))
    return edits > 0 and Indel.distance(a, b, score_cutoff=edits) <= edits
