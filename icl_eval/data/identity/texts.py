"""Finds long reports that are one report, in any script and despite small additions."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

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

# A copy sorts beside its original by its start, by its end, or from a word in its middle.
_ORDERS: tuple[Callable[[str], str], ...] = (
    lambda text: text,
    lambda text: text[::-1],
    lambda text: text[text.index(max(text.split(), key=len)) :],
)


def same_reports(reports: Sequence[str], wanted: Sequence[bool]) -> Iterator[Link]:
    """Links between copies of a long report, where at least one of them is `wanted`."""
    if not any(wanted):
        return
    texts = [_long_text(report) for report in reports]
    sought = {text for text, is_wanted in zip(texts, wanted, strict=True) if is_wanted}
    # A character for each word, so that each of a text's many comparisons need not split it.
    letters = defaultdict[str, str](map(chr, cycle(range(sys.maxunicode))).__next__)
    spelt = {text: "".join(map(letters.__getitem__, text.split())) for text in texts if text}
    twins: dict[str, list[str]] = {}
    for order in _ORDERS:
        ordered = sorted(spelt, key=order)
        for step in range(1, NEIGHBOURS + 1):
            for a, b in zip(ordered, ordered[step:], strict=False):
                if (a in sought or b in sought) and _nearly_same(spelt[a], spelt[b]):
                    twins.setdefault(a, []).append(b)
                    twins.setdefault(b, []).append(a)
    yield from sharing(
        [text, *twins.get(text, ())] if text in sought or text in twins else () for text in texts
    )


def _long_text(report: str) -> str:
    """The words, with a space between each two; '' for a short report."""
    text = unicodedata.normalize("NFKC", report).casefold()
    words: float = len(text.split())
    if words <= SAME_REPORT_WORDS and not text.isascii():
        words += sum(len(script.findall(text)) / n for script, n in _CHARACTERS_A_WORD.items())
    return " ".join(_WORD.findall(text)) if words > SAME_REPORT_WORDS else ""


def _nearly_same(a: str, b: str) -> bool:
    shorter, added = min(len(a), len(b)), abs(len(a) - len(b))
    if added > max(ADDED_WORDS, ADDED_SHARE * shorter):
        return False
    edits = max(added, int(EDITED_SHARE * shorter))
    return edits > 0 and Indel.distance(a, b, score_cutoff=edits) <= edits
