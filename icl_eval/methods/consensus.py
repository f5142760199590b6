"""Consensus decoding: of one candidate from each example, keep what the neighbours agree with."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from icl_eval.metrics.text.mutual_bleu import agreement_matrix

Decoding = Literal["greedy", "consensus"]


def best_candidate(candidates: Sequence[str], reports: Sequence[str], *, words: int | None) -> int:
    """Candidate i was written from `reports[i]`, which gets no vote on it: a copy would win."""
    scores = agreement_matrix([*candidates, *reports], words=words)[: len(candidates)]
    votes = scores[:, len(candidates) :]
    np.fill_diagonal(votes, 0)
    return int(np.sort(votes, axis=1).sum(axis=1).argmax())  # Sorted, so equal votes tie exactly.
