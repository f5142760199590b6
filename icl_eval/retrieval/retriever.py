"""One pool, searched for some queries. It is never given a query's report or category."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.arm import Exclusion
from icl_eval.data.case import Case
from icl_eval.retrieval.alignment import Alignment
from icl_eval.retrieval.cross_fitting import CrossFit
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.index import Matrix, SlideIndex
from icl_eval.retrieval.shared_choices import SharedChoices
from icl_eval.retrieval.word_counts import WordCounts

Places = NDArray[np.intp]  # Positions in the pool.
# FAISS searches for all queries at once, to the first of these depths that is enough.
DEPTHS = (10, 50)
SMALL_GROUP = 256


class Example(NamedTuple):
    case: Case
    similarity: float


Examples = tuple[Example, ...]


class Retriever:
    """A query is given by its position in `queries`."""

    def __init__(
        self,
        *,
        pool: Sequence[Case],
        index: SlideIndex,
        queries: Sequence[Case],
        query_vectors: Matrix,
        exclude: Exclusion,
        seed: int,
        words: tuple[WordCounts, Places],
    ) -> None:
        """`words` may count more reports than the pool's, so it says which rows are the pool's."""
        self.pool, self.exclude, self.seed, self._words = pool, exclude, seed, words
        self.queries = [replace(query, report="", category=None) for query in queries]
        self.exclusions = Exclusions(pool, queries, exclude)
        self.available: list[int] = self.exclusions.available().tolist()
        self.index, self.units = index, index.scaler.to_unit(query_vectors)
        self.shared = SharedChoices(pool, self.exclusions, exclude, seed)
        self._nearest: dict[int, Places] = {}  # By depth.
        self._groups: dict[str, dict[str | None, Places]] = {}
        self._aligned: dict[int, tuple[Retriever, int]] = {}  # By query.

    @cached_property
    def place_of(self) -> dict[str, int]:
        return {case.id: place for place, case in enumerate(self.pool)}

    @cached_property
    def cross_fit(self) -> CrossFit:
        return CrossFit(self.pool, self.queries, self.exclude, self.seed)

    def aligned(self, query: int) -> tuple["Retriever", int]:
        """The same pool in the space fitted for this query, and the query's position there."""
        if query not in self._aligned:
            space = self._alignment.space(self.cross_fit.left_out[query], self.units)
            retriever = Retriever(
                pool=self.pool,
                index=space.index,
                queries=[self.queries[number] for number in space.queries],
                query_vectors=space.vectors,
                exclude=self.exclude,
                seed=self.seed,
                words=self._words,
            )
            self._aligned |= {number: (retriever, at) for at, number in enumerate(space.queries)}
        return self._aligned[query]

    def nearest(self, query: int, count: int) -> Places:
        """At least the `count` nearest cases that the query may see, as far as there are any."""
        depth = next((depth for depth in DEPTHS if depth >= count), None)
        if depth is None:
            places = self.allowed(query, np.arange(len(self.pool)))
            return places[np.argsort(-self.similarities(query, places), kind="stable")]
        if depth not in self._nearest:
            self._nearest[depth] = self.index.nearest(self.units, depth, self.exclusions)
        row: Places = self._nearest[depth][query]
        return row[row >= 0]

    def draw(self, query: int, count: int, purpose: str, repeat: int) -> list[int]:
        """Allowed cases at random, in the order drawn. A larger count only adds to them."""
        draw = self._generator(query, purpose, repeat)
        places: dict[int, None] = {}
        while len(places) < min(count, self.available[query]):
            drawn = np.array([draw.randrange(len(self.pool)) for _ in range(8)])
            places |= dict.fromkeys(self.allowed(query, drawn).tolist())
        return list(places)[:count]

    def draw_from(self, query: int, members: Places, purpose: str, repeat: int) -> list[int]:
        """One allowed case among `members`, or none if there is none."""
        draw = self._generator(query, purpose, repeat)
        if len(members) > SMALL_GROUP:
            tried = members[[draw.randrange(len(members)) for _ in range(8)]]
            if len(found := self.allowed(query, tried)):
                return [int(found[0])]
        members = self.allowed(query, members)
        return [int(members[draw.randrange(len(members))])] if len(members) else []

    def group(self, column: str, value: str | None) -> Places:
        """The pool's cases of one category or hospital; for '', those whose is unknown."""
        if column not in self._groups:
            members = defaultdict(list)
            for place, case in enumerate(self.pool):
                members[getattr(case, column) or ""].append(place)
            self._groups[column] = {name: np.array(own) for name, own in members.items()}
        return self._groups[column].get(value, np.empty(0, dtype=np.intp))

    def allowed(self, query: int, places: Places) -> Places:
        return places[self.exclusions.allowed(query, places)]

    def similarities(self, query: int, places: Sequence[int] | Places) -> NDArray[np.float64]:
        return self.index.similarities(self.units[query], np.asarray(places, dtype=np.intp))

    def examples(self, query: int, places: Sequence[int] | Places) -> Examples:
        scores = self.similarities(query, places).round(6).tolist()
        return tuple(Example(self.pool[p], score) for p, score in zip(places, scores, strict=True))

    @cached_property
    def _alignment(self) -> Alignment:
        return Alignment(self.pool, self.index.units, self.cross_fit, self.seed, *self._words)

    def _generator(self, query: int, purpose: str, repeat: int) -> random.Random:
        purpose += f"/{repeat}" if repeat else ""
        # Seeded by the query's id, so its draw does not depend on which other queries run.
        return random.Random(f"{self.seed}/{purpose}/{self.queries[query].id}")
