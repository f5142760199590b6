"""CIDEr-D, which is what COCO caption's code and the papers that use it call CIDEr."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import Statistics, mean_of

ORDERS = (1, 2, 3, 4)
SIGMA = 6  # Of the penalty on a difference in length, in tokens.
HIGHEST = 10
Gram = tuple[str, ...]


class Cider:
    scales: ClassVar = {"cider": Scale("CIDEr", high=HIGHEST)}

    def signature(self, rules: Rules) -> str:
        return "coco-d"

    def measure(self, pairs: Pairs) -> dict[str, Statistics]:
        corpus = pairs.cleaned_corpus
        if len(set(corpus)) == 1:
            pairs.notes.append(
                "CIDEr weighs words by how few of the references have them, so with only one "
                "distinct reference it is always 0."
            )
        weigh, values = _Weigher(corpus), [0.0] * len(pairs.predictions)
        by_reference = defaultdict(list)  # So that each is weighed once, and only one is held.
        for place, (prediction, reference) in enumerate(zip(*pairs.cleaned, strict=True)):
            by_reference[reference].append((place, prediction))
        for reference, predictions in by_reference.items():
            theirs = weigh(reference)
            for place, prediction in predictions:
                values[place] = _similarity(weigh(prediction), theirs)
        return {"cider": mean_of(values)}


class _Weighed(NamedTuple):
    vectors: list[dict[Gram, float]]  # One for each order.
    length: int  # COCO's code counts bigrams.


class _Weigher:
    """TF-IDF. An n-gram that no reference has weighs as much as one that a single one has."""

    def __init__(self, corpus: Sequence[str]) -> None:
        cases = Counter(
            g for text in map(str.split, corpus) for n in ORDERS for g in _grams(text, n)
        )
        self._most = math.log(len(corpus))
        self._rarity = {gram: self._most - math.log(n) for gram, n in cases.items() if n > 1}

    def __call__(self, text: str) -> _Weighed:
        tokens, rarity, most = text.split(), self._rarity.get, self._most
        vectors = [
            {gram: times * rarity(gram, most) for gram, times in _grams(tokens, n).items()}
            for n in ORDERS
        ]
        return _Weighed(vectors, max(len(tokens) - 1, 0))


def _grams(tokens: Sequence[str], order: int) -> Counter[Gram]:
    return Counter(zip(*(tokens[start:] for start in range(order)), strict=False))


def _similarity(prediction: _Weighed, reference: _Weighed) -> float:
    total = 0.0
    for ours, theirs in zip(prediction.vectors, reference.vectors, strict=True):
        # Clipped, so that repeating a rare word earns nothing.
        if shared := sum(
            min(ours[g], weight) * weight for g, weight in theirs.items() if g in ours
        ):
            total += shared / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))
    penalty = math.exp(-((prediction.length - reference.length) ** 2) / (2 * SIGMA**2))
    return HIGHEST * penalty * min(total / len(ORDERS), 1)
