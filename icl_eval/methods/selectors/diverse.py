"""Maximal marginal relevance: examples that are near the query and unlike each other."""

import numpy as np

from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example

SHORTLIST = 50
RELEVANCE = 0.5  # The method's lambda.


def diverse(query: Query, candidates: Candidates, k: int) -> list[Example]:
    shortlist = candidates[: max(k, SHORTLIST)]
    vectors = candidates.vectors(shortlist)
    relevance = (vectors * query.vector).sum(axis=1)
    redundancy = np.full(len(shortlist), -np.inf)
    picked = [0]
    while len(picked) < k:
        redundancy = np.maximum(redundancy, (vectors * vectors[picked[-1]]).sum(axis=1))
        gain = RELEVANCE * relevance - (1 - RELEVANCE) * redundancy
        gain[picked] = -np.inf
        picked.append(int(gain.argmax()))
    return [shortlist[rank] for rank in sorted(picked)]
