"""The most similar slides."""

from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example


def nearest(query: Query, candidates: Candidates, k: int) -> list[Example]:
    return candidates[:k]
