"""Makes a prediction that loops small enough for Meteor 1.5.

The jar tries every repeat of a word in every place, so a loop takes it minutes, or all its memory.
"""

import math
import re
from collections import Counter
from itertools import pairwise

TOKEN = re.compile(r"\w+|[^\w\s]")  # Close to the jar's own tokens.
REPEATS_KEPT = 200
# In the units of `_work`, of which 1e9 take the jar several seconds.
MOST_WORK, WORK_IN_PARTS = 4e9, 5e8


def is_loop(text: str) -> bool:
    """A long report may hold 500 full stops, but then it also holds many different words."""
    counts = _counts(text)
    repeats = sum(max(0, times - REPEATS_KEPT) for times in counts.values())
    return repeats > 2 * sum(map(str.isalpha, counts))


def manageable_pairs(prediction: str, reference: str) -> list[tuple[str, str]]:
    """Pairs whose matches add up to nearly those of the whole pair."""
    kept = _without_spare_repeats(prediction, reference)
    work = _work(kept, reference)
    if work <= MOST_WORK:
        return [(kept, reference)]
    # The reference is full of the same words too, so each part of it finds them in a part of ours.
    parts = math.ceil(math.sqrt(work / WORK_IN_PARTS))
    return list(zip(_in_parts(kept, parts), _in_parts(reference, parts), strict=True))


def _without_spare_repeats(prediction: str, reference: str) -> str:
    """Each word of the reference is matched at most once, so further repeats gain nothing."""
    wanted, seen = _counts(reference), Counter[str]()

    def keep(match: re.Match[str]) -> str:
        token = match[0].lower()
        seen[token] += 1
        return match[0] if seen[token] <= max(REPEATS_KEPT, wanted[token]) else " "

    return TOKEN.sub(keep, prediction)


def _work(prediction: str, reference: str) -> int:
    """Possible matches, times the bytes of the alignment that the jar copies for each."""
    ours, theirs = _counts(prediction), _counts(reference)
    return sum(ours[token] * theirs[token] for token in ours) * (ours.total() + 5 * theirs.total())


def _counts(text: str) -> Counter[str]:
    return Counter(TOKEN.findall(text.lower()))


def _in_parts(text: str, parts: int) -> list[str]:
    starts = [match.start() for match in TOKEN.finditer(text)]
    cuts = [0, *(starts[len(starts) * part // parts] for part in range(1, parts)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]
