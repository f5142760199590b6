"""The words of the pool's reports, counted once for every fold, pool size and set of features."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from icl_eval.metrics.text.tokens import Ragged, numbering

WORD = re.compile(
    r"[\u3040-\u9fff]"  # Chinese and Japanese have no spaces, so each character counts.
    r"|[^\W\d_]\w*"
    r"|(?<![\w.])\d(?!\w|\.\d)"  # A grade or a score. Sizes and dates only add noise.
)
REPORTS_AT_ONCE = 2048


class WordCounts:
    def __init__(self, reports: Sequence[str]) -> None:
        self._reports = reports

    @cached_property
    def matrix(self) -> Any:
        """Sparse, reports x words. Columns are in alphabetical order, so no report moves another's.

        The first column is 1 for every report, so that the vocabulary is never empty.
        """
        from scipy.sparse import csr_matrix

        words, columns, counts, sizes = numbering(), [], [], []
        for at in range(0, len(self._reports), REPORTS_AT_ONCE):
            block = _counted(self._reports[at : at + REPORTS_AT_ONCE], words)
            columns.append(block.indices.astype(np.int32))
            counts.append(block.data.astype(np.min_scalar_type(block.data.max())))
            sizes.append(np.diff(block.indptr))
        ranks = np.argsort([words[word] for word in sorted(words)]).astype(np.int32)
        for own in columns:
            own[:] = ranks[own]
        starts = np.concatenate([[0], *sizes]).cumsum()
        shape = len(self._reports), len(words)
        return csr_matrix((np.concatenate(counts), np.concatenate(columns), starts), shape=shape)


def _counted(reports: Sequence[str], words: dict[str, int]) -> Any:
    """No word spans a space, so each distinct piece between spaces is searched once."""
    pieces = numbering()
    in_reports = Ragged.of(map(pieces.__getitem__, ("", *r.lower().split())) for r in reports)
    in_pieces = Ragged.of(map(words.__getitem__, WORD.findall(p) if p else [""]) for p in pieces)
    return _as_matrix(in_reports, len(pieces)) @ _as_matrix(in_pieces, len(words))


def _as_matrix(rows: Ragged, width: int) -> Any:
    from scipy.sparse import csr_matrix

    starts = np.append(rows.starts, len(rows.values))
    ones = np.ones(len(rows.values), dtype=np.int32)
    return csr_matrix((ones, rows.values, starts), shape=(len(rows.lengths), width))
