"""Arms that copy one report of the pool."""

from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example


def copy_nearest(query: Query, candidates: Candidates) -> Example:
    return candidates[0]


class CopyAligned:
    aligned = True

    def __call__(self, query: Query, candidates: Candidates) -> Example:
        return candidates[0]


class Constant:
    uses_features = False

    def __call__(self, query: Query, candidates: Candidates) -> Example:
        return candidates.most_typical(query.words)


class CopyRandom:
    uses_features = False

    def __call__(self, query: Query, candidates: Candidates) -> Example:
        return candidates.sample(1)[0]
