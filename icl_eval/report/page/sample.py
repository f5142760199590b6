"""Which cases the page holds: all of them, or past a size, a random sample."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence

from icl_eval.data.prediction import Prediction

MOST_CHARACTERS = 40_000_000  # Before compression. That makes about 20 MB of the page.
ROW_CHARACTERS = 200  # What a report's scores, examples and findings add to its text.


def fitting_ids(
    rows: Mapping[str, Sequence[Prediction]], texts_of: Callable[[Prediction], Iterable[str]]
) -> set[str]:
    """`rows` are by case. The draw depends on the ids alone, never on a score."""
    order = sorted(rows)
    random.Random(0).shuffle(order)
    seen, size = set[str](), 0
    for taken, id_ in enumerate(order):
        new = {text for row in rows[id_] for text in texts_of(row)} - seen
        seen |= new
        size += sum(map(len, new)) + ROW_CHARACTERS * len(rows[id_])
        if size > MOST_CHARACTERS and taken:
            return set(order[:taken])
    return set(order)
