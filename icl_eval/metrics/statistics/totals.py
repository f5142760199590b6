"""What a metric keeps for each case, so that any subset is scored without the text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    rows: Floats  # A row a case; rows add up across cases.
    score: Callable[[Floats], Floats]  # From each row of totals to its score.

    @property
    def value(self) -> float:
        return float(self.score(self.rows.sum(axis=0, keepdims=True))[0])

    @property
    def per_case(self) -> Floats:
        return self.score(self.rows)

    def take(self, cases: Integers | slice) -> "Statistics":
        return Statistics(self.rows[cases], self.score)


def mean_of(values: ArrayLike) -> Statistics:
    """The mean over cases, of those whose value is known (not None)."""
    numbers = np.asarray(values, dtype=np.float64)
    return Statistics(np.column_stack([np.nan_to_num(numbers), ~np.isnan(numbers)]), _mean)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """top / bottom, and 0 where bottom is 0."""
    top, bottom = np.broadcast_arrays(top, bottom)
    quotient: Floats = np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)
    return quotient


def f_measure(precision: Floats, recall: Floats, *, recall_weight: float = 0.5) -> Floats:
    """The weighted harmonic mean."""
    return ratio(precision * recall, recall_weight * precision + (1 - recall_weight) * recall)


def _mean(totals: Floats) -> Floats:
    return ratio(totals[:, 0], totals[:, 1])
