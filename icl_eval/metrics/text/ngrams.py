"""N-grams as 64-bit hashes."""

from collections.abc import Sequence

import numpy as np

from icl_eval.metrics.statistics.totals import Integers

REMEMBERED_TEXTS = 8192
_MIXER = 0x2545F4914F6CDD1D  # Large and odd, so that the order of the words counts.


def ngram_hashes(tokens: list[str], orders: Sequence[int]) -> list[Integers]:
    """For each order, sorted. They differ between processes, so they must never be stored."""
    words = np.fromiter(map(hash, tokens), dtype=np.int64, count=len(tokens))
    grams = [words]
    for added in range(1, max(orders)):
        grams.append(grams[-1][:-1] * _MIXER + words[added:])
    return [np.sort(grams[order - 1]) for order in orders]
