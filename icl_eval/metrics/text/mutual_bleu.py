"""How much each of several reports agrees with the rest, for minimum Bayes risk choices."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from icl_eval.metrics.statistics.totals import Floats, Integers
from icl_eval.metrics.text.bleu import ORDERS, brevity_penalty
from icl_eval.metrics.text.ngrams import REMEMBERED_TEXTS, ngram_hashes

EPSILON = 0.1  # NLTK's smoothing method 1: the count given to an order with no match.


def mean_agreement(texts: Sequence[str], *, words: int | None) -> Floats:
    """Each text's mean smoothed sentence BLEU-4 against each of the others; 0 for a lone text."""
    if len(texts) < 2:
        return np.zeros(len(texts))
    scores = agreement_matrix(texts, words=words)
    # Summed in sorted order, so that copies of one text tie exactly.
    means: Floats = np.sort(scores, axis=1).sum(axis=1) / (len(texts) - 1)
    return means


def agreement_matrix(texts: Sequence[str], *, words: int | None) -> Floats:
    """Smoothed BLEU-4 of each text (row) against each other one (column); 0 on the diagonal."""
    orders = list(zip(*(_occurrences(text, words) for text in texts), strict=True))
    matched = np.stack([_overlaps(grams) for grams in orders])
    proposed = np.array([[len(grams) for grams in order] for order in orders], dtype=np.float64)
    precisions = np.maximum(matched, EPSILON) / np.maximum(proposed, 1)[:, :, None]
    penalty = brevity_penalty(proposed[0][:, None], proposed[0][None, :])
    scores: Floats = penalty * precisions.prod(axis=0) ** (1 / len(ORDERS)) * (matched[0] > 0)
    np.fill_diagonal(scores, 0)
    return scores


@lru_cache(maxsize=REMEMBERED_TEXTS)
def _occurrences(text: str, words: int | None) -> list[Integers]:
    """Each repeat of an n-gram gets its own number, so a clipped count is an intersection."""
    hashes = ngram_hashes(text.split(maxsplit=words or -1)[:words], ORDERS)
    return [grams + np.arange(len(grams)) - np.searchsorted(grams, grams) for grams in hashes]


def _overlaps(sets: Sequence[Integers]) -> Floats:
    """The size of the intersection of each two different sets."""
    owners = np.repeat(np.arange(len(sets)), [len(members) for members in sets])
    _, items, counts = np.unique(np.concatenate(sets), return_inverse=True, return_counts=True)
    is_shared = counts > 1
    columns = np.cumsum(is_shared) - 1
    has = np.zeros((len(sets), is_shared.sum()), dtype=np.float32)
    has[owners[is_shared[items]], columns[items[is_shared[items]]]] = 1
    return (has @ has.T).astype(np.float64)
