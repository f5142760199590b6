"""Cosine search over the pool's standardised slide vectors, in FAISS."""

import os
import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.support.errors import InputError, first_line

Matrix = NDArray[np.floating[Any]]
SPARE_CANDIDATES = 6  # Room for the query's own patient, and for near ties.
ROWS_AT_ONCE = 512
CANDIDATES_AT_ONCE = 32_768
DOMINANT_SHARE = 0.25
EXACT = {"faiss": "Flat", "search": ""}


@dataclass(frozen=True, slots=True, kw_only=True)
class Scaler:
    """The pool's statistics. Without them, features on a large scale decide every search."""

    mean: NDArray[np.float64]
    centre: NDArray[np.float64]
    weight: NDArray[np.float64]

    @classmethod
    def fit(cls, vectors: Matrix, *, standardise: bool) -> Self:
        blocks = [vectors[at : at + ROWS_AT_ONCE] for at in range(0, len(vectors), ROWS_AT_ONCE)]
        known = np.maximum(sum((~np.isnan(block)).sum(axis=0) for block in blocks), 1)
        mean = sum(np.nansum(block, axis=0, dtype=np.float64) for block in blocks) / known
        if not standardise:
            return cls(mean=mean, centre=np.zeros_like(mean), weight=np.ones_like(mean))
        spread = np.sqrt(sum(np.nansum((block - mean) ** 2, axis=0) for block in blocks) / known)
        # A feature that is constant in the pool, up to rounding, says nothing about neighbours.
        varies = spread > 1e-12 * np.abs(mean)
        weight = np.divide(1, spread, out=np.zeros_like(mean), where=varies)
        return cls(mean=mean, centre=mean, weight=weight)

    def to_unit(self, vectors: Matrix) -> NDArray[np.float32]:
        """Fill empty cells with the pool's mean, standardise, and scale to length 1."""
        units = np.empty(vectors.shape, dtype=np.float32)
        for at in range(0, len(vectors), ROWS_AT_ONCE):
            block = vectors[at : at + ROWS_AT_ONCE]
            block = (np.where(np.isnan(block), self.mean, block) - self.centre) * self.weight
            lengths = np.linalg.norm(block, axis=1, keepdims=True)
            units[at : at + ROWS_AT_ONCE] = block / np.where(lengths > 0, lengths, 1)
        return units


@dataclass(frozen=True, slots=True, kw_only=True)
class SlideIndex:
    scaler: Scaler
    units: NDArray[np.float32]
    faiss_index: Any  # None for exact search, whose index would only be a copy of `units`.

    @classmethod
    def build(cls, vectors: Matrix, recipe: IndexRecipe) -> Self:
        scaler = Scaler.fit(vectors, standardise=recipe.standardise)
        return cls.of_units(scaler, scaler.to_unit(vectors), recipe)

    @classmethod
    def of_units(cls, scaler: Scaler, units: NDArray[np.float32], recipe: IndexRecipe) -> Self:
        if all(getattr(recipe, name) == value for name, value in EXACT.items()):
            return cls(scaler=scaler, units=units, faiss_index=None)
        faiss = load_faiss()
        try:
            index = faiss.index_factory(units.shape[1], recipe.faiss, faiss.METRIC_INNER_PRODUCT)
            index.train(units)
            index.add(units)
            faiss.ParameterSpace().set_index_parameters(index, recipe.search)
        except RuntimeError as error:
            reason = first_line(error).rpartition("Error: ")[2]
            raise InputError(
                f"FAISS cannot build '{recipe.faiss}' with '{recipe.search}' on {len(units):,} "
                f"vectors ({reason}). Use --index default for a pool of this size."
            ) from error
        return cls(scaler=scaler, units=units, faiss_index=index)

    def nearest(
        self, queries: NDArray[np.float32], k: int, exclusions: Exclusions
    ) -> NDArray[np.intp]:
        """For each unit vector, its k nearest allowed cases; -1 pads where there are fewer."""
        found = np.full((len(queries), k), -1, dtype=np.intp)
        wanted = np.minimum(exclusions.available(), k)
        waiting = np.flatnonzero(wanted > 0)
        fetch = k + SPARE_CANDIDATES

        def unfinished() -> NDArray[np.intp]:
            counts: NDArray[np.intp] = (found[waiting] >= 0).sum(axis=1)
            return waiting[counts < wanted[waiting]]

        def search_past_shared_bars(least_share: float) -> None:
            for rows, among in exclusions.shared_bars(waiting, least_share):
                places = among[_exact(queries[rows], self.units[among], min(fetch, len(among)))]
                self._keep_best(found, rows, places, queries, exclusions)

        if self.faiss_index is None:  # A hospital that fills the pool is not searched at all.
            search_past_shared_bars(DOMINANT_SHARE)
        while len(waiting := unfinished()):
            fetch = min(fetch, len(self.units))
            step = max(CANDIDATES_AT_ONCE // fetch, 32)
            for rows in np.split(waiting, range(step, len(waiting), step)):
                places = self._candidates(queries[rows], fetch)
                self._keep_best(found, rows, places, queries, exclusions)
            if fetch == len(self.units):
                break
            # Widening the search past a whole large hospital costs more than leaving it out.
            waiting = unfinished()
            search_past_shared_bars(0)
            fetch *= 4
        return found

    def stored_index(self) -> Any:
        """A FAISS index of the units, also where searching needs none."""
        if self.faiss_index is not None:
            return self.faiss_index
        index = load_faiss().IndexFlatIP(self.units.shape[1])
        index.add(self.units)
        return index

    def similarities(self, query: NDArray[np.float32], places: Any) -> NDArray[np.float64]:
        return np.asarray((self.units[places] * query.astype(np.float64)).sum(axis=-1))

    def _keep_best(
        self,
        found: NDArray[np.intp],
        rows: NDArray[np.intp],
        places: NDArray[np.intp],
        queries: NDArray[np.float32],
        exclusions: Exclusions,
    ) -> None:
        places[~exclusions.allowed(rows[:, np.newaxis], places)] = -1
        step = max(CANDIDATES_AT_ONCE // places.shape[1], 32)
        for at in range(0, len(rows), step):
            some = rows[at : at + step]
            best = self._rank(queries[some], places[at : at + step], found.shape[1])
            found[some, : best.shape[1]] = best

    def _candidates(self, queries: NDArray[np.float32], fetch: int) -> NDArray[np.intp]:
        if self.faiss_index is None:
            return _exact(queries, self.units, fetch)
        places = self.faiss_index.search(queries, fetch)[1]
        short = (places < 0).any(axis=1)  # An approximate index ran out of cells to look in.
        if short.any():
            places[short] = _exact(queries[short], self.units, fetch)
        return np.asarray(places, dtype=np.intp)

    def _rank(
        self, queries: NDArray[np.float32], places: NDArray[np.intp], k: int
    ) -> NDArray[np.intp]:
        # FAISS's float32 sums vary with the batch, and a near tie must not vary with --limit.
        front = np.argsort(places < 0, axis=1, kind="stable")[:, : k + SPARE_CANDIDATES]
        places = np.take_along_axis(places, front, axis=1)
        scores = np.einsum("qcd,qd->qc", self.units[places], queries, dtype=np.float64)
        order = np.lexsort((places, -scores, places < 0), axis=1)
        return np.take_along_axis(places, order[:, :k], axis=1)


def _exact(queries: Matrix, units: Matrix, depth: int) -> NDArray[np.intp]:
    faiss = load_faiss()
    return np.asarray(faiss.knn(queries, units, depth, faiss.METRIC_INNER_PRODUCT)[1], np.intp)


def load_faiss() -> Any:
    """On macOS, the wheels of faiss and torch each bring an OpenMP runtime.

    The second to start aborts the process unless it is allowed, and two thread pools can crash it.
    """
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import faiss

    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)
    return faiss
