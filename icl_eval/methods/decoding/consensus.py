"""Of one draft from each example, keep the one that the neighbours agree with."""

from collections.abc import Sequence

import numpy as np

from icl_eval.metrics.text.mutual_bleu import agreement_matrix


def consensus(drafts: Sequence[str], reports: Sequence[str]) -> int:
    """Draft i was written from `reports[i]`, which gets no vote on it: a copy would win."""
    votes = agreement_matrix([*drafts, *reports], words=None)[: len(drafts), len(drafts) :]
    np.fill_diagonal(votes, 0)
    return int(np.sort(votes, axis=1).sum(axis=1).argmax())  # Sorted, so equal votes tie exactly.
