"""For each of many references, the texts with the best sentence BLEU-4, by matrix products."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from icl_eval.metrics.statistics.totals import Integers, Mask
from icl_eval.metrics.text.bleu import ORDERS, brevity_penalty
from icl_eval.metrics.text.mutual_bleu import EPSILON
from icl_eval.metrics.text.tokens import Ragged, numbering

CELLS_AT_ONCE = 2**20


def best_by_bleu(
    texts: Sequence[str], references: Sequence[str], *, allowed: Callable[[int], Mask], depth: int
) -> list[Integers]:
    """Best first, among those `allowed` for each reference. Smoothing ranks those that score 0."""
    grams = _occurrences([*texts, *references])
    ours = [matrix[: len(texts)].T.tocsr() for matrix in grams]
    theirs = [matrix[len(texts) :] for matrix in grams]
    sizes = np.diff(grams[0].indptr).astype(np.float64)
    own, other = sizes[: len(texts)], sizes[len(texts) :]
    proposed = np.prod([np.maximum(own - n + 1, 1) for n in ORDERS], axis=0)
    best, step = [], max(CELLS_AT_ONCE // len(texts), 1)
    for start in range(0, len(references), step):
        rows = slice(start, start + step)
        product = np.ones((len(other[rows]), len(texts)))
        for a, b in zip(theirs, ours, strict=True):
            matched = (a[rows] @ b).toarray()
            product *= np.maximum(matched, EPSILON)
        scores = brevity_penalty(own, other[rows, np.newaxis]) * (product / proposed) ** 0.25
        scores -= 2 * (matched == 0)
        for number, row in enumerate(scores, start):
            places = np.flatnonzero(allowed(number))
            ranks = [row[places].argmax()] if depth == 1 else np.argsort(-row[places], stable=True)
            best.append(places[ranks[:depth]])
    return best


def _occurrences(texts: Sequence[str]) -> list[Any]:
    """For each order, which text has which n-gram. Each repeat within a text has a column of its
    own, so the product of two rows is their clipped count."""
    from scipy.sparse import csr_array

    words = numbering()
    tokens = Ragged.of(map(words.__getitem__, text.split()) for text in texts)
    ends = (tokens.starts + tokens.lengths)[tokens.owners]
    places, grams = np.arange(len(tokens.values)), np.zeros(len(tokens.values), dtype=np.int64)
    matrices = []
    for n in ORDERS:
        fits = places + n <= ends[places]
        places = places[fits]
        keys = grams[fits] * len(words) + tokens.values[places + n - 1]
        grams = np.unique(keys, return_inverse=True)[1]
        in_text = np.sort(tokens.owners[places] * len(grams) + grams)
        owners, own = np.divmod(in_text, max(len(grams), 1))
        repeats = np.arange(len(in_text)) - np.searchsorted(in_text, in_text)
        distinct, columns = np.unique(repeats * len(grams) + own, return_inverse=True)
        ones = np.ones(len(owners), dtype=np.float32)
        matrices.append(csr_array((ones, (owners, columns)), shape=(len(texts), len(distinct) + 1)))
    return matrices
