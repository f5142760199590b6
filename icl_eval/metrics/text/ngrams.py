"""N-grams as 64-bit hashes."""

import numpy as np

from icl_eval.metrics.statistics.totals import Integers

REMEMBERED_TEXTS = 8192


def ngram_hashes(tokens: list[str], order: int) -> Integers:
    """Sorted. They differ between processes, so they must never be stored."""
    grams = zip(*(tokens[start:] for start in range(order)), strict=False)
    return np.sort(np.fromiter(map(hash, grams), dtype=np.int64))
