"""Chooses each query's examples: nearest, random or diverse."""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.data.prediction import Exclusion
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.index import Matrix, SlideIndex

Selector = Literal["nearest", "random", "diverse"]
DIVERSE_CANDIDATES = 50
DIVERSE_RELEVANCE = 0.5  # Maximal marginal relevance's lambda.


class Example(NamedTuple):
    case: Case
    similarity: float


Examples = tuple[Example, ...]


class Retriever:
    """Methods return a value for each query, in order. The examples for k are among k + 1's."""

    def __init__(
        self,
        *,
        pool: Sequence[Case],
        index: SlideIndex,
        queries: Sequence[Case],
        query_vectors: Matrix,
        exclude: Exclusion,
        seed: int,
    ) -> None:
        self.pool, self.queries, self.exclude, self.seed = pool, queries, exclude, seed
        self.exclusions = Exclusions(pool, queries, exclude)
        self._index = index
        self._units = index.scaler.to_unit(query_vectors)

    def select(self, selector: Selector, k: int) -> list[Examples]:
        if k == 0:
            return [()] * len(self.queries)
        choose = {"nearest": self._nearest, "random": self._random, "diverse": self._diverse}
        return [self.examples(query, places) for query, places in enumerate(choose[selector](k))]

    def random_from_hospital(self) -> list[Examples]:
        """One random example from each query's hospital, else from anywhere."""
        chosen = []
        for number, (query, anywhere) in enumerate(zip(self.queries, self._random(1), strict=True)):
            local = self._hospitals.get(query.hospital or "", np.empty(0, dtype=np.intp))
            local = local[self.exclusions.allowed(number, local)]
            draw = self._generator(query, "hospital")
            places = [local[draw.randrange(len(local))]] if len(local) else anywhere
            chosen.append(self.examples(number, places))
        return chosen

    def examples(self, query: int, places: Sequence[int]) -> Examples:
        scores = self._index.similarities(self._units[query], list(places)).round(6).tolist()
        return tuple(Example(self.pool[p], score) for p, score in zip(places, scores, strict=True))

    def _nearest(self, k: int) -> list[list[int]]:
        found = self._index.nearest(self._units, k, self.exclusions)
        return [row[row >= 0].tolist() for row in found]

    def _random(self, k: int) -> list[list[int]]:
        # Kept in the order drawn: sorting by similarity would put retrieval into the control.
        chosen = []
        for number, available in enumerate(self.exclusions.available()):
            draw = self._generator(self.queries[number], "random")
            places: dict[int, None] = {}
            while len(places) < min(k, available):
                drawn = np.array([draw.randrange(len(self.pool)) for _ in range(8)])
                places |= dict.fromkeys(drawn[self.exclusions.allowed(number, drawn)].tolist())
            chosen.append(list(places)[:k])
        return chosen

    def _diverse(self, k: int) -> list[list[int]]:
        chosen = []
        for unit, places in zip(
            self._units, self._nearest(max(k, DIVERSE_CANDIDATES)), strict=True
        ):
            relevance = self._index.similarities(unit, places)
            redundancy = np.full(len(places), -np.inf)
            picked = [0]
            while len(picked) < min(k, len(places)):
                latest = self._index.units[places[picked[-1]]]
                redundancy = np.maximum(redundancy, self._index.similarities(latest, places))
                gain = DIVERSE_RELEVANCE * relevance - (1 - DIVERSE_RELEVANCE) * redundancy
                gain[picked] = -np.inf
                picked.append(int(gain.argmax()))
            chosen.append([places[rank] for rank in sorted(picked)])
        return chosen

    def _generator(self, query: Case, purpose: str) -> random.Random:
        # Seeded by the query's id, so its draw does not depend on which other queries run.
        return random.Random(f"{self.seed}/{purpose}/{query.id}")

    @cached_property
    def _hospitals(self) -> dict[str, NDArray[np.intp]]:
        places = defaultdict(list)
        for place, case in enumerate(self.pool):
            if case.hospital:
                places[case.hospital].append(place)
        return {hospital: np.array(members) for hospital, members in places.items()}
