"""Tells a slide by its mean patch, even after rounding, without comparing every pair.

A sketch is a locality-sensitive hash of that vector: 32 weighted sums of its features. Copies have
nearly the same sketch, so it can be stored and matched later in place of the vector.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.identity.groups import Link
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import replacing

Array = NDArray[np.floating[Any]]
SUMS = 32
# Root-mean-square relative differences: enough for bfloat16, for float16 and for float32. A cohort
# gets the widest at which two of its slides are unlikely to agree by chance.
TOLERANCES = (2e-3, 4e-4, 1e-6)
CHANCE_PAIRS, GAP = 0.01, 4
LEAST_SPREAD = 0.1  # A feature that varies by less of its level is compared more strictly.
SAMPLE, MOST_ASKED, ROWS_AT_ONCE = 1_024, 8_192, 256


@dataclass(frozen=True, slots=True, kw_only=True)
class Sketches:
    scale: Array  # Each feature's usual size, and its weight.
    weight: Array
    tolerance: Array  # One number; negative where these features cannot tell slides apart.
    points: Array  # A row for each slide; NaN for a vector that says nothing, such as all zeros.
    owners: NDArray[np.int64]  # A number for each row, which the caller chooses.

    @classmethod
    def of(cls, vectors: Sequence[Array], owners: Sequence[int]) -> Self:
        drawn = np.random.default_rng(0).permutation(len(vectors))[:SAMPLE]
        distinct = {(row := _filled(vectors[place])).tobytes(): row for place in drawn}
        sample = np.array(list(distinct.values()))
        scale = np.sqrt((sample**2).mean(axis=0))
        # Rounding wipes out features that are next to nothing.
        scale = np.maximum(scale, 1e-3 * np.median(scale) + 1e-30)
        levels = np.sort(np.arcsinh(sample / scale), axis=0)
        # Two values may be one value and its rounded copy.
        varies = (np.diff(levels, axis=0) > 0).sum(axis=0) > 1
        strictness = LEAST_SPREAD * np.abs(levels.mean(axis=0)) / (levels.std(axis=0) + 1e-30)
        weight = np.where(varies, np.maximum(strictness, 1), 1)
        points = _sketch(vectors, scale, weight)
        return cls(
            scale=scale,
            weight=weight,
            tolerance=np.array([_tolerance(levels * weight, points)]),
            points=points,
            owners=np.array(owners, dtype=np.int64),
        )

    def copies(self) -> Iterator[Link]:
        """The owners of rows that are one slide."""
        if self.tolerance[0] < 0:
            return
        # Exact copies are tied apart from the search, which would list every pair of them.
        rows, firsts = _distinct(self.points)
        distinct = np.unique(firsts)
        exact = zip(firsts.tolist(), rows.tolist(), strict=True)
        near = ((int(distinct[a]), b) for a, b in self._near(self.points[distinct], distinct))
        owners = self.owners.tolist()
        yield from ((owners[a], owners[b]) for a, b in chain(exact, near) if a != b)

    def find(self, vectors: Sequence[Array]) -> Iterator[Link]:
        """Positions in `vectors`, each with the owner of a row that is the same slide."""
        places = [place for place, each in enumerate(vectors) if len(each) == len(self.scale)]
        points = _sketch([vectors[place] for place in places], self.scale, self.weight)
        if self.tolerance[0] >= 0:
            for row, other in self._near(points, _telling(self.points)):
                yield places[row], int(self.owners[other])

    def save(self, path: Path) -> None:
        from safetensors.numpy import save_file

        with replacing(path) as scratch:
            save_file(asdict(self), scratch)

    @classmethod
    def open(cls, path: Path) -> Self | None:
        """None for a folder that was written before sketches were kept."""
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return cls(**load_file(path)) if path.exists() else None
        except (OSError, SafetensorError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({first_line(error)}). Run the command that made it again."
            ) from error

    def _near(self, points: Array, among: NDArray[np.intp]) -> Iterator[Link]:
        """Rows of `points`, each with one of the rows `among` ours that is within tolerance."""
        rows, radius = _telling(points), self.tolerance[0] * np.sqrt(SUMS)
        found = _tree(self.points[among]).query_ball_point(points[rows], radius)
        for row, others in zip(rows.tolist(), found, strict=True):
            yield from ((row, other) for other in among[others].tolist())


def _tree(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points)


def _telling(points: Array) -> NDArray[np.intp]:
    return np.flatnonzero(~np.isnan(points[:, 0]))


def _distinct(points: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows that say something, and for each the first row that equals it."""
    rows = _telling(points)
    _, first, inverse = np.unique(points[rows, 0], return_index=True, return_inverse=True)
    return rows, rows[first[inverse]]


def _filled(vectors: Array | Sequence[Array]) -> NDArray[np.float64]:
    array = np.array(vectors, dtype=np.float64)
    array[np.isnan(array)] = 0
    return array


def _sketch(vectors: Sequence[Array], scale: Array, weight: Array) -> Array:
    width = len(scale)
    # From a hash, since stored sketches must outlive any change to NumPy's generators.
    noise = np.frombuffer(hashlib.shake_128(b"icl-eval").digest(width * SUMS), dtype=np.uint8)
    directions = (noise.reshape(width, SUMS) - 127.5) / (73.9 * np.sqrt(width))  # Unit variance.
    points = np.empty((len(vectors), SUMS))
    for at in range(0, len(vectors), ROWS_AT_ONCE):
        block = _filled(vectors[at : at + ROWS_AT_ONCE])
        # Rounding errs in proportion to a value; after arcsinh it errs alike everywhere.
        sums = np.arcsinh(block / scale) * weight @ directions
        points[at : at + ROWS_AT_ONCE] = np.where(np.ptp(block, axis=1)[:, None] > 0, sums, np.nan)
    return points


def _tolerance(levels: Array, points: Array) -> float:
    """`levels` holds a sample of distinct vectors, with each column sorted."""
    if len(levels) < 3:
        return TOLERANCES[1]
    distinct = points[np.unique(_distinct(points)[1])] / np.sqrt(SUMS)
    asked = distinct[:: len(distinct) // MOST_ASKED + 1]
    nearest = _tree(distinct).query(asked, k=2, distance_upper_bound=GAP * TOLERANCES[0])[0][:, 1]
    for tolerance in TOLERANCES:
        # Copies stand out by a gap. Where features move together, distances have none.
        within, in_gap = (nearest <= tolerance).sum(), (nearest <= GAP * tolerance).sum()
        stand_out = within >= 0.8 * in_gap or tolerance == TOLERANCES[-1]
        if stand_out and _chance(levels, tolerance) * len(points) ** 2 / 2 < CHANCE_PAIRS:
            return tolerance
    return -1


def _chance(levels: Array, tolerance: float) -> float:
    """That two slides agree in every feature, were the features independent."""
    rows = len(levels)
    pairs = rows * (rows - 1) / 2
    reached = np.array([np.searchsorted(each, each + tolerance).sum() for each in levels.T])
    # A sample may hold no close pair where the whole cohort does.
    return float(np.prod(np.maximum((reached - rows - pairs) / pairs, tolerance)))
