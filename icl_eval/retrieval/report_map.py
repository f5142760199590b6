"""A map from slides to where their reports should lie, fitted to pairs of the two.

Every constant was chosen by cross-validation among the patients of the pan-cancer benchmark who
are in neither of its test splits.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh, lapack, solve
from scipy.sparse import vstack
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

Points = NDArray[np.float64]  # A row each.
Counts = Any  # A sparse matrix, reports x words.

REPORT_AXES, SLIDE_AXES = 64, 256
LINEAR_PENALTY, KERNEL_PENALTY, KERNEL_SHARPNESS = 3.0, 0.5, 3.0
LANDMARKS = 1536  # Up to here the kernel regression is exact. Past it, its cost grows linearly.
ROWS_AT_ONCE = 2048


def place_reports(counts: Counts, rows: NDArray[np.intp], fitted: NDArray[np.intp]) -> Points:
    """Latent semantic analysis of these rows. Its words, weights and axes come from the places
    `fitted` among them alone."""
    reports_with = counts[rows[fitted]].getnnz(axis=0)
    words = np.flatnonzero(reports_with >= 2)
    rarity = np.log((len(fitted) + 1) / (reports_with[words] + 1)) + 1

    def weighted(some: NDArray[np.intp]) -> Counts:
        """TF-IDF, with the logarithm of each count, scaled to length 1."""
        own = counts[some][:, words].astype(np.float64)
        own.data = (np.log(own.data) + 1) * rarity[own.indices]
        return normalize(own, copy=False)

    axes = _axes(vstack(list(map(weighted, _blocks(rows[fitted])))), REPORT_AXES)[1]
    points = np.vstack([weighted(some) @ axes.T for some in _blocks(rows)])
    return _unit(points - points[fitted].mean(axis=0))


@dataclass(frozen=True, slots=True)
class Whitening:
    """Damps the directions in which slides vary most, such as stain. It reads no report."""

    centre: Points
    axes: Points

    @classmethod
    def fit(cls, vectors: NDArray[np.float32]) -> Self:
        centre = vectors.mean(axis=0, dtype=np.float64)
        spreads, axes = _axes(_condensed(vectors, centre), SLIDE_AXES)
        return cls(centre, axes.T / np.sqrt(spreads**2 + (np.mean(spreads**2) or 1)))

    def __call__(self, vectors: NDArray[np.float32]) -> Points:
        return _unit((vectors - self.centre) @ self.axes)


def stress_visible(reports: Points, fitted: NDArray[np.intp], slides: Points) -> Points:
    """Weigh each direction among the reports by the share of it that the slides explain.

    A cancer's type shows in a slide, and the side or the wording does not. `slides` are those of
    the rows `fitted`. The directions are those of a canonical correlation analysis.
    """
    own = reports[fitted]
    explained = own.T @ slides @ _ridge(slides, own)
    shares, directions = eigh(explained, own.T @ own + np.eye(own.shape[1]))
    return _unit(reports @ directions * shares)


def predict_reports(slides: Points, reports: Points, queries: Points) -> Points:
    """Kernel ridge regression. The first rows are its landmarks, so give them in a random order.

    A linear guess at the report comes first. Beside the slide, it tells the kernel which of the
    differences between slides matter.
    """
    linear = _ridge(slides, reports)
    slides, queries = (_unit(np.hstack([own, _unit(own @ linear)])) for own in (slides, queries))
    landmarks = slides[:LANDMARKS]

    def kernel(points: Points) -> Points:
        exponents = points @ landmarks.T
        exponents -= 1
        exponents *= KERNEL_SHARPNESS
        return np.exp(exponents, out=exponents)

    # The small diagonal lets two landmarks be the same slide.
    system = KERNEL_PENALTY * kernel(landmarks) + 1e-5 * np.eye(len(landmarks))
    targets = np.zeros((len(landmarks), reports.shape[1]))
    centred = reports - reports.mean(axis=0)
    for some_slides, their_reports in zip(_blocks(slides), _blocks(centred), strict=True):
        block = kernel(some_slides)
        system += block.T @ block
        targets += block.T @ their_reports
    weights = solve(system, targets, assume_a="pos")
    return np.vstack([kernel(block) @ weights for block in _blocks(queries)])


def _condensed(vectors: NDArray[np.float32], centre: Points) -> Points:
    """The centred vectors or, if they are many, a square matrix with the same axes and spreads."""
    if len(vectors) <= 2 * len(centre):
        return vectors - centre
    products = sum((own := block - centre).T @ own for block in _blocks(vectors))
    # Cholesky's factor, with pivoting since a feature may be constant.
    factor, pivots, rank, _ = lapack.dpstrf(products)
    factor[rank:] = 0
    return np.asarray(np.triu(factor)[:, np.argsort(pivots)])


def _ridge(slides: Points, reports: Points) -> Points:
    penalty = LINEAR_PENALTY * np.eye(slides.shape[1])
    return solve(slides.T @ slides + penalty, slides.T @ reports, assume_a="pos")


def _axes(matrix: Any, most: int) -> tuple[Points, Points]:
    """The largest singular values, and their right vectors."""
    _, values, axes = randomized_svd(
        matrix, min(most, *matrix.shape), n_iter=4, transpose=False, random_state=0
    )
    return values, axes


def _unit(points: Points) -> Points:
    return np.asarray(normalize(points))


def _blocks(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
