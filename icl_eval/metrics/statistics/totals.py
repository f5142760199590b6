"""What a metric keeps for each case, so that any subset is scored without the text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    rows: Floats  # A row a case; rows add up across cases.
    score: Callable[[Floats], Floats]  # From each row of totals to its score.
    known: Mask | None = None  # The cases that have a score, if not all do. Other rows are 0.
    bounds: tuple[float, float] = (0, 1)

    @property
    def value(self) -> float:
        return float(self.score(self.rows.sum(axis=0, keepdims=True))[0])

    @property
    def per_case(self) -> Floats:
        """NaN where a case has no score."""
        return np.where(self.mask, self.score(self.rows), np.nan)

    @property
    def mask(self) -> Mask:
        return np.ones(len(self.rows), dtype=bool) if self.known is None else self.known

    def take(self, cases: Integers | Mask | slice) -> "Statistics":
        known = None if self.known is None else self.known[cases]
        return replace(self, rows=self.rows[cases], known=known)

    def by_case(self, owners: Integers, cases: int) -> "Statistics":
        """A row for each case: the mean of the rows that it owns, such as its repeats."""
        sizes = np.bincount(owners, self.mask, minlength=cases)
        totals = np.column_stack([np.bincount(owners, c, minlength=cases) for c in self.rows.T])
        known = None if sizes.all() else sizes > 0
        return replace(self, rows=ratio(totals, sizes[:, np.newaxis]), known=known)

    def where(self, kept: Mask, other: "Statistics") -> "Statistics":
        """Its own rows where `kept`, and the other's elsewhere."""
        rows = np.where(kept[:, np.newaxis], self.rows, other.rows)
        return replace(self, rows=rows, known=np.where(kept, self.mask, other.mask))


def mean_of(values: ArrayLike | Sequence[float | None], *, partial: bool = False) -> Statistics:
    """The mean of the values that are not None. With `partial`, tests leave the rest out too."""
    numbers = np.asarray(values, dtype=np.float64)
    known = ~np.isnan(numbers)
    rows = np.column_stack([np.nan_to_num(numbers), known])
    return Statistics(rows, _mean, known if partial and not known.all() else None)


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
