"""Aligned retrieval: the pool's reports as points, and each query where its report should lie."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.retrieval.cross_fitting import CrossFit, LeftOut
from icl_eval.retrieval.index import Matrix, SlideIndex
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.retrieval.word_counts import WordCounts
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest

FEWEST_FITTED, MOST_FITTED = 30, 20_000
# Copies of one report would tie, and FAISS breaks a tie by the batch, which --limit changes.
JITTER = 1e-4


def require_enough(usable: int, pool: str = "The pool") -> None:
    if usable < FEWEST_FITTED:
        raise InputError(
            f"{pool} is too small for aligned retrieval, which needs {FEWEST_FITTED} cases to fit "
            f"its map. There are {usable} that it may learn from, since cases that a query may not "
            "see are left out. Use a larger pool, or --select nearest."
        )


@dataclass(frozen=True, slots=True)
class Space:
    queries: list[int]  # Those that it serves,
    vectors: Matrix  # and where their reports should lie.
    index: SlideIndex  # Of the whole pool's reports.


class Alignment:
    """What the fits of one pool share: counted words and whitened slides."""

    def __init__(
        self,
        pool: Sequence[Case],
        units: NDArray[np.float32],
        cross_fit: CrossFit,
        seed: int,
        words: WordCounts,
        rows: NDArray[np.intp],
    ) -> None:
        from icl_eval.retrieval import report_map  # scikit-learn is slow to import.

        self._units, self._cross_fit, self._seed = units, cross_fit, seed
        self._order = np.argsort([digest(seed, "align", case.id) for case in pool])
        self._counts, self._rows = words.matrix, rows
        self._whiten = report_map.Whitening.fit(units[self._order[:MOST_FITTED]])

    def space(self, left_out: LeftOut, query_units: NDArray[np.float32]) -> Space:
        """For the queries that must leave out these parts of the pool."""
        from icl_eval.retrieval.report_map import place_reports, predict_reports, stress_visible

        fitted = self._order[self._cross_fit.usable(left_out)[self._order]][:MOST_FITTED]
        require_enough(len(fitted))
        queries = [at for at, own in enumerate(self._cross_fit.left_out) if own == left_out]
        slides = self._whiten(self._units[fitted])
        reports = stress_visible(place_reports(self._counts, self._rows, fitted), fitted, slides)
        vectors = predict_reports(slides, reports[fitted], self._whiten(query_units[queries]))
        reports[self._order] += np.random.default_rng(self._seed).normal(0, JITTER, reports.shape)
        return Space(queries, vectors, SlideIndex.build(reports, IndexRecipe(standardise=False)))
