"""BLEU-1 to 4: NLTK's mean sentence BLEU, and COCO caption's corpus BLEU."""

from functools import partial
from typing import ClassVar

import numpy as np

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import Floats, Statistics, mean_of, ratio
from icl_eval.metrics.text.tokens import Ragged, TokenPairs

ORDERS = (1, 2, 3, 4)


class Bleu:
    scales: ClassVar = {f"bleu{n}": Scale(f"BLEU-{n}", headline=n == 4) for n in ORDERS}
    quick = True

    def signature(self, rules: Rules) -> str:
        return "coco-corpus" if rules.protocol.is_coco else "nltk-sentence"

    def measure(self, pairs: Pairs) -> dict[str, Statistics]:
        return (corpus_bleu if pairs.rules.protocol.is_coco else sentence_bleu)(pairs.tokens)


def sentence_bleu(pairs: TokenPairs) -> dict[str, Statistics]:
    """No smoothing. Where NLTK returns a number near 1e-78 or below for no match, this gives 0."""
    matched, proposed, length, reference_length = _columns(_counts(pairs))
    products = np.cumprod(ratio(matched, proposed), axis=1)
    penalty = brevity_penalty(length, reference_length)
    return {f"bleu{n}": mean_of(penalty * products[:, n - 1] ** (1 / n)) for n in ORDERS}


def corpus_bleu(pairs: TokenPairs) -> dict[str, Statistics]:
    counts = _counts(pairs)
    return {f"bleu{n}": Statistics(counts, partial(_coco_score, order=n)) for n in ORDERS}


def brevity_penalty(length: Floats, reference_length: Floats) -> Floats:
    return np.exp(np.minimum(0, 1 - ratio(reference_length, length))) * (length > 0)


def _coco_score(totals: Floats, order: int) -> Floats:
    matched, proposed, length, reference_length = _columns(totals)
    precisions = (matched[:, :order] + 1e-15) / (proposed[:, :order] + 1e-9)  # COCO's constants.
    score: Floats = precisions.prod(axis=1) ** (1 / order)
    return score * brevity_penalty(length, reference_length)


def _columns(counts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    return counts[:, :4], counts[:, 4:8], counts[:, 4], counts[:, 8]


def _counts(pairs: TokenPairs) -> Floats:
    """A row a pair: n-grams matched (4), n-grams proposed (4), the reference's length."""
    return np.vstack([_batch_counts(*batch, len(pairs.words)) for batch in pairs.batches()])


def _batch_counts(predictions: Ragged, references: Ragged, words: int) -> Floats:
    size = len(predictions.lengths)
    both = Ragged(
        np.concatenate([predictions.values, references.values]),
        np.concatenate([predictions.lengths, references.lengths]),
    )
    ends = (both.starts + both.lengths)[both.owners]
    places = np.arange(len(both.values))  # Where the n-grams that may still match start.
    grams = both.owners % size  # A number for each n-gram of each pair; at first, for each pair.
    matched = []
    for n in ORDERS:
        fits = places + n <= ends[places]
        places = places[fits]
        distinct, grams = np.unique(
            grams[fits] * words + both.values[places + n - 1], return_inverse=True
        )
        split = np.searchsorted(places, len(predictions.values))
        clipped = np.minimum(
            np.bincount(grams[:split], minlength=len(distinct)),
            np.bincount(grams[split:], minlength=len(distinct)),
        )
        pair = np.zeros(len(distinct), dtype=np.int64)
        pair[grams[:split]] = both.owners[places[:split]]
        matched.append(np.bincount(pair, weights=clipped, minlength=size))
        shared = clipped[grams] > 0  # Only an n-gram on both sides can grow into a longer match.
        places, grams = places[shared], grams[shared]
    proposed = [np.maximum(predictions.lengths - n + 1, 0) for n in ORDERS]
    return np.column_stack([*matched, *proposed, references.lengths]).astype(np.float64)
