"""Every search of a run: one for each set of features, size of pool and fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from icl_eval.data.arm import Arm, Exclusion
from icl_eval.data.case import Case
from icl_eval.retrieval.alignment import FEWEST_FITTED
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.index import EXACT, SlideIndex
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.retrieval.retriever import Retriever
from icl_eval.retrieval.vectors import Vector
from icl_eval.retrieval.word_counts import WordCounts
from icl_eval.support.files import digest

Search = tuple[Retriever, int]  # With a query's position in it.


def seed_of(*values: object) -> int:
    """Small enough for any server to take."""
    return int(digest(*values)[:8], 16) >> 1


def pool_parts(
    pool: Sequence[Case],
    queries: Sequence[Case],
    folds: Mapping[str, int],
    size: int | None,
    seed: int,
) -> list[tuple[list[int], list[Case]]]:
    """For each fold, its pool's places and its queries. A smaller pool lies within a larger."""
    order = list(range(len(pool)))
    if size is not None:
        order.sort(key=lambda place: digest(seed, "pool", pool[place].id))
    parts = []
    for fold in dict.fromkeys(folds.get(query.id) for query in queries):
        others = [at for at in order if fold is None or folds.get(pool[at].id) != fold]
        parts.append((sorted(others[:size]), [q for q in queries if folds.get(q.id) == fold]))
    return parts


@dataclass(frozen=True, kw_only=True)
class Pools:
    pool: Sequence[Case]
    queries: Sequence[Case]
    # By the name of the features, then by id. The first set serves arms that name none.
    vectors: Mapping[str | None, Mapping[str, Vector]]
    exclude: Exclusion
    seed: int
    words: int
    recipe: IndexRecipe = field(default_factory=IndexRecipe)
    saved: SlideIndex | None = None  # The pool's own, where it comes from a saved index.
    folds: Mapping[str, int] = field(default_factory=dict)  # By id.
    fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By id, then column.

    def offer(self, arm: Arm, case: Case, repeat: int = 0) -> tuple[Query, Candidates]:
        """All that a method is given for this case."""
        retriever, number = self.search(arm, case)
        query = Query(
            id=case.id,
            patient=case.patient,
            hospital=case.hospital,
            vector=retriever.units[number].copy(),
            fields=dict(self.fields.get(case.id, {})),
            seed=self._seeds[case.id] ^ repeat,
            words=self.words,
        )
        return query, Candidates(retriever, number, repeat)

    def search(self, arm: Arm, case: Case) -> Search:
        key = arm.features or next(iter(self.vectors)), arm.pool_size
        if key not in self._searches:
            self._searches[key] = self._build(*key)
        return self._searches[key][case.id]

    def can_align(self, arm: Arm) -> bool:
        retrievers = {self.search(arm, case)[0] for case in self.queries}
        return all(each.cross_fit.fewest_usable() >= FEWEST_FITTED for each in retrievers)

    def release(self) -> None:
        """Free the indexes and the counted words. A later search would build them again."""
        self._searches.clear()
        vars(self).pop("_words", None)

    @cached_property
    def _searches(self) -> dict[tuple[str | None, int | None], dict[str, Search]]:
        return {}

    @cached_property
    def _seeds(self) -> dict[str, int]:
        return {query.id: seed_of(self.seed, "query", query.id) for query in self.queries}

    @cached_property
    def _words(self) -> WordCounts:
        return WordCounts([case.report for case in self.pool])

    def _build(self, features: str | None, size: int | None) -> dict[str, Search]:
        vectors, searches = self.vectors[features], dict[str, Search]()
        # An approximate index needs many vectors to train on, and a part of the pool needs none.
        exact = self.recipe.model_copy(update=EXACT)
        for places, queries in pool_parts(self.pool, self.queries, self.folds, size, self.seed):
            pool = [self.pool[place] for place in places]
            if self.saved is None:
                matrix = np.array([vectors[case.id] for case in pool])
                index = SlideIndex.build(matrix, self.recipe if size is None else exact)
            elif size is None:
                index = self.saved
            else:
                index = SlideIndex.of_units(self.saved.scaler, self.saved.units[places], exact)
            retriever = Retriever(
                pool=pool,
                index=index,
                queries=queries,
                query_vectors=np.array([vectors[query.id] for query in queries]),
                exclude=self.exclude,
                seed=self.seed,
                words=(self._words, np.array(places)),
            )
            searches |= {query.id: (retriever, number) for number, query in enumerate(queries)}
        return searches
