"""For each of many references, the texts with the best sentence BLEU-4, by matrix products."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from icl_eval.metrics.statistics.totals import Integers, Mask
from icl_eval.metrics.text.bleu import ORDERS, brevity_penalty
from icl_eval.metrics.text.mutual_bleu import EPSILON
from icl_eval.metrics.text.tokens import Ragged, numbering

CELLS_AT_ONCE, TEXTS_AT_ONCE = 2**20, 4096


def best_by_bleu(
    texts: Sequence[str], references: Sequence[str], *, allowed: Callable[[int], Mask], depth: int
) -> list[Integers]:
    """Best first, among those `allowed` for each reference. Smoothing ranks those that score 0."""
    grams = _ReferenceGrams(references)
    blocks = [
        grams.held_by(texts[at : at + TEXTS_AT_ONCE]) for at in range(0, len(texts), TEXTS_AT_ONCE)
    ]
    own = np.concatenate([sizes for sizes, _ in blocks]).astype(np.float64)
    other, theirs = grams.sizes.astype(np.float64), grams.matrices
    proposed = np.prod([np.maximum(own - n + 1, 1) for n in ORDERS], axis=0)
    best, step = [], max(CELLS_AT_ONCE // len(texts), 1)
    for start in range(0, len(references), step):
        rows = slice(start, start + step)
        product = np.ones((len(other[rows]), len(texts)))
        for order, matrix in enumerate(theirs):
            some = matrix[rows]
            matched = np.hstack([(some @ ours[order]).toarray() for _, ours in blocks])
            product *= np.maximum(matched, EPSILON)
        scores = brevity_penalty(own, other[rows, np.newaxis]) * (product / proposed) ** 0.25
        scores -= 2 * (matched == 0)
        for number, row in enumerate(scores, start):
            places = np.flatnonzero(allowed(number))
            ranks = [row[places].argmax()] if depth == 1 else np.argsort(-row[places], stable=True)
            best.append(places[ranks[:depth]])
    return best


class _ReferenceGrams:
    """For each order, which text has which of the references' n-grams. Each repeat within a text
    has a column of its own, so the product of two rows is their clipped count."""

    def __init__(self, references: Sequence[str]) -> None:
        words = numbering()
        tokens = Ragged.of(map(words.__getitem__, text.split()) for text in references)
        self._words = dict(words)
        self._known: dict[tuple[str, int], Integers] = {}
        self.sizes, self.matrices = tokens.lengths, self._matrices(tokens)

    def held_by(self, texts: Sequence[str]) -> tuple[Integers, list[Any]]:
        """Their lengths, and for each order a matrix with a column for each text."""
        unknown = repeat(len(self._words))
        tokens = Ragged.of(map(self._words.get, text.split(), unknown) for text in texts)
        return tokens.lengths, [matrix.T.tocsr() for matrix in self._matrices(tokens)]

    def _matrices(self, tokens: Ragged) -> list[Any]:
        from scipy.sparse import csr_array

        ends = (tokens.starts + tokens.lengths)[tokens.owners]
        places, grams = np.arange(len(tokens.values)), np.zeros(len(tokens.values), dtype=np.int64)
        matrices = []
        for n in ORDERS:
            fits = places + n <= ends[places]
            places = places[fits]
            keys = grams[fits] * (len(self._words) + 1) + tokens.values[places + n - 1]
            is_known, grams, size = self._numbered(("gram", n), keys)
            places = places[is_known]  # No longer n-gram that starts with another is known either.
            in_text = np.sort(tokens.owners[places] * size + grams)
            owners, own = np.divmod(in_text, size)
            repeats = np.arange(len(in_text)) - np.searchsorted(in_text, in_text)
            is_known, columns, size = self._numbered(("column", n), repeats * size + own)
            cells = owners[is_known].astype(np.int32), columns.astype(np.int32)
            ones = np.ones(len(columns), dtype=np.float32)
            matrices.append(csr_array((ones, cells), shape=(len(tokens.lengths), size)))
        return matrices

    def _numbered(self, kind: tuple[str, int], keys: Integers) -> tuple[Mask, Integers, int]:
        """Which keys the references have, those keys' numbers, and a bound on the numbers."""
        if kind not in self._known:  # The references come first.
            self._known[kind] = np.append(np.unique(keys), np.iinfo(np.int64).max)
        known = self._known[kind]
        numbers = np.searchsorted(known, keys)
        is_known = known[numbers] == keys
        return is_known, numbers[is_known], len(known)
