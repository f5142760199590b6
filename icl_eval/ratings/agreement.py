"""Agreement and correlation as statistics that add up over items, so that they get intervals.

Each takes a value for every item, NaN where there is none, and gives None where it is undefined.
"""

from collections.abc import Callable

import numpy as np

from icl_eval.metrics.statistics.totals import Floats, Mask, Statistics, ratio

NO_VARIANCE = 1e-9


def pearson(first: Floats, second: Floats) -> Statistics | None:
    def score(totals: Floats) -> Floats:
        _, ours, theirs, shared = _moments(totals)
        return ratio(shared, np.sqrt(ours * theirs))

    first, second = _shared(first, second)
    if not (_varies(first) and _varies(second)):
        return None
    standard = ((each - np.nanmean(each)) / np.nanstd(each) for each in (first, second))
    return _of_pairs(*standard, score=score)


def spearman(first: Floats, second: Floats) -> Statistics | None:
    return pearson(*map(_ranks, _shared(first, second)))


def weighted_kappa(first: Floats, second: Floats) -> Statistics | None:
    """Cohen's, with the squared difference of two ratings as its weight."""

    def score(totals: Floats) -> Floats:
        gap, ours, theirs, shared = _moments(totals)
        return ratio(2 * shared, ours + theirs + gap**2)

    both = _shared(first, second)
    return _of_pairs(*both, score=score) if _varies(np.stack(both)) else None


def ordinal_alpha(ratings: Floats) -> Statistics | None:
    """Krippendorff's, from a row for each rater. His ordinal distance is that between mid-ranks."""

    def score(totals: Floats) -> Floats:
        size, total, squares, within = totals.T
        spread = _denoised(squares - ratio(total**2, size))
        return ratio(spread - ratio(within * (size - 1), size), spread)

    sizes = (~np.isnan(ratings)).sum(axis=0)
    ranks = _ranks(np.where(sizes > 1, ratings, np.nan))
    if not _varies(ranks):
        return None
    ranks = (ranks - np.nanmean(ranks)) / np.nanstd(ranks)
    total, squares = np.nansum(ranks, axis=0), np.nansum(ranks**2, axis=0)
    within = ratio(sizes * squares - total**2, sizes - 1)
    return _coefficient(np.column_stack([sizes, total, squares, within]), sizes > 1, score)


def _of_pairs(first: Floats, second: Floats, *, score: Callable[[Floats], Floats]) -> Statistics:
    rows = np.column_stack(
        [np.ones(len(first)), first, second, first**2, second**2, first * second]
    )
    return _coefficient(rows, ~np.isnan(first), score)


def _coefficient(rows: Floats, known: Mask, score: Callable[[Floats], Floats]) -> Statistics:
    rows = np.where(known[:, np.newaxis], rows, 0)
    return Statistics(rows, lambda totals: np.clip(score(totals), -1, 1), known, bounds=(-1, 1))


def _moments(totals: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The difference of the means, the two variances and the covariance."""
    x, y, xx, yy, xy = ratio(totals[:, 1:], totals[:, :1]).T
    return x - y, _denoised(xx - x**2), _denoised(yy - y**2), xy - x * y


def _denoised(variance: Floats) -> Floats:
    return np.where(variance > NO_VARIANCE, variance, 0)


def _shared(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    lacking = np.isnan(first) | np.isnan(second)
    return np.where(lacking, np.nan, first), np.where(lacking, np.nan, second)


def _varies(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    return bool(known.size and np.ptp(known) > NO_VARIANCE)


def _ranks(values: Floats) -> Floats:
    """Tied values share the middle of their places."""
    known, ranks = ~np.isnan(values), np.full(values.shape, np.nan)
    _, which, times = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks[known] = (np.cumsum(times) - times / 2)[which]
    return ranks
