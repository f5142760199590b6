"""Queries beside a saved index, whose cases are their examples: `generate`, and `run --pool`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.data.features.bags import Bags
from icl_eval.data.features.store import FeatureStore, Origin, describe_origin, origins_conflict
from icl_eval.experiment.cohort import Cohort, stated_origin
from icl_eval.experiment.settings import IndexSettings
from icl_eval.retrieval.saved import SavedIndex
from icl_eval.retrieval.vectors import (
    CaseVectors,
    empty_cell_notes,
    vectors_from_features,
    vectors_from_slides,
    with_slide_vectors,
)
from icl_eval.support.errors import InputError


def beside_index(
    cohort: Cohort,
    store: FeatureStore | None,
    saved: SavedIndex,
    settings: IndexSettings,
    source: object,
) -> Cohort:
    """The cohort's queries with their vectors, and the index's pool. `source` is for messages."""
    found = _vectors(cohort.queries, store, saved, settings, source)
    cohort = replace(cohort, pool=()).without(found.failures)
    vectors = np.array([found.vectors[query.id] for query in cohort.queries], dtype=np.float64)
    if vectors.shape[1] != (width := saved.index.units.shape[1]):
        raise InputError(
            f"{source} has features of width {vectors.shape[1]}, and the index in {saved.folder} "
            f"has {width}. Use the index's encoder, {describe_origin(saved.origin)}."
        )
    pool, queries = saved.beside(with_slide_vectors(cohort.queries, found.bags), vectors)
    views = {new.id: saved.views.get(old.id, ()) for old, new in zip(saved.pool, pool, strict=True)}
    both = _TwoCohorts(found.bags, saved, {case.id: case for case in pool})
    return replace(
        cohort,
        queries=tuple(queries),
        pool=tuple(pool),
        vectors=found.vectors,
        bags=Bags(store=both, keys={case.id: (case.id,) for case in (*queries, *pool)}),
        origin=saved.origin,
        notes=(*cohort.notes, *empty_cell_notes(found.vectors)),
        saved=saved,
        saved_views=views,
    )


def _vectors(
    queries: Sequence[Case],
    store: FeatureStore | None,
    saved: SavedIndex,
    settings: IndexSettings,
    source: object,
) -> CaseVectors:
    pooling = saved.recipe.pooling
    if store is not None:
        _require_same_encoder(stated_origin(store.origin, settings.encoder), saved, source)
        return vectors_from_features(queries, store, pooling)
    if "revision" not in saved.origin:
        raise InputError(
            f"The index in {saved.folder} holds features from {describe_origin(saved.origin)}, "
            f"made by another program. Extract {source}'s the same way, and give --features FILE."
        )
    from icl_eval.slides.feature_cache import SlideEmbedder

    tiles = saved.recipe.tiles_like(saved.origin, settings.encoder)
    embedder = SlideEmbedder(tiles, mpp=settings.mpp, dtype=settings.dtype, device=settings.device)
    _require_same_encoder(stated_origin(embedder.identity, settings.encoder), saved, source)
    return vectors_from_slides(queries, embedder, pooling)


def _require_same_encoder(origin: Origin, saved: SavedIndex, source: object) -> None:
    ours, theirs = saved.origin.get("encoder"), origin.get("encoder")
    if not origins_conflict(origin, saved.origin) and (ours is None) == (theirs is None):
        return
    fix = "Extract its features with the index's encoder."
    if theirs is None:
        fix = f"If it is the same one, say so with --encoder {ours}."
    elif ours is None:
        fix = f"If it is the same one, build the index with --encoder {theirs}."
    raise InputError(
        f"{source} has features from {describe_origin(origin)}, and the index in {saved.folder} "
        f"from {describe_origin(saved.origin)}. {fix}"
    )


@dataclass(frozen=True, slots=True)
class _TwoCohorts:
    """A feature store by case id. The index's own files are opened only if a model reads them."""

    ours: Bags
    saved: SavedIndex
    pool: Mapping[str, Case]
    names: Mapping[str, str] = field(default_factory=dict)
    origin: Origin = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    _opened: list[Bags] = field(default_factory=list)

    def read(self, key: str) -> NDArray[Any]:
        return self._owner(key).read(key)

    def stamp(self, key: str) -> str:
        return self._owner(key).stamp(key)

    def _owner(self, case_id: str) -> Bags:
        if case_id not in self.pool:
            return self.ours
        if not self._opened:
            self._opened.append(self.saved.bags(list(self.pool.values())))
        return self._opened[0]
