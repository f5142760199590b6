"""Random examples: what a model gains from examples that retrieval had no part in."""

from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example


class AtRandom:
    uses_features = False

    def __call__(self, query: Query, candidates: Candidates, k: int) -> list[Example]:
        # Kept in the order drawn: sorting by similarity would put retrieval into the control.
        return candidates.sample(k)
