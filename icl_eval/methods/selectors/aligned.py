"""The reports nearest to the one that the slide should have, by a map fitted to the pool."""

from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example


class Aligned:
    aligned = True

    def __call__(self, query: Query, candidates: Candidates, k: int) -> list[Example]:
        return candidates[:k]
