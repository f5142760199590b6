"""The queries and pool cases that are usable, with their vectors and views."""

import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from icl_eval.backbones.protocol import Model
from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.bags import Bags
from icl_eval.data.features.store import Origin
from icl_eval.data.identity.slides import link, same_vectors
from icl_eval.experiment.settings import IndexSettings, Settings
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.saved import SavedIndex
from icl_eval.retrieval.vectors import (
    Vector,
    empty_cell_notes,
    vectors_from_features,
    vectors_from_slides,
    with_slide_vectors,
)
from icl_eval.slides.encoders.protocol import encoder_name
from icl_eval.support.errors import CaseError, InputError, count, some
from icl_eval.support.files import replacing
from icl_eval.support.processes import processes
from icl_eval.support.progress import map_in_threads, track

VIEW_THREADS = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Cohort:
    queries: tuple[Case, ...]
    pool: tuple[Case, ...]
    failures: Mapping[str, str] = field(default_factory=dict)  # Case id to reason.
    notes: tuple[str, ...] = ()
    vectors: Mapping[str, Vector] = field(default_factory=dict)
    bags: Bags | None = None
    origin: Origin = field(default_factory=dict)
    views: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    asked: frozenset[str] = frozenset()  # The queries' ids, with those that have failed.
    # With several sets of features: each one's vectors, by its name.
    vector_sets: Mapping[str | None, Mapping[str, Vector]] = field(default_factory=dict)
    saved: SavedIndex | None = None  # Where the pool is another cohort's.
    saved_views: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset, queries: Sequence[Case], pool: Sequence[Case] | None = None) -> Self:
        """A query with no file fails; a pool case with none is left out and counted."""
        data.require_files()
        pool = data.split("train") if pool is None else pool
        absent = [case.id for case in pool if data.missing_file(case)]
        note = (
            f"Left out of the pool, having no file: {count(len(absent), 'case')} ({some(absent)})."
        )
        notes = [*data.notes, *([note] if absent else [])]
        cohort = cls(
            queries=tuple(queries),
            pool=tuple(case for case in pool if not data.missing_file(case)),
            notes=tuple(notes),
            asked=frozenset(query.id for query in queries),
        )
        if pool and not cohort.pool:
            raise InputError(f"No pool case has its files. {data.missing_file(pool[0])}")
        return cohort.without({c.id: reason for c in queries if (reason := data.missing_file(c))})

    def without(self, failures: Mapping[str, str]) -> Self:
        queries, pool = (
            tuple(case for case in cases if case.id not in failures)
            for cases in (self.queries, self.pool)
        )
        for role, before, after in (
            ("query", self.queries, queries),
            ("pool case", self.pool, pool),
        ):
            if before and not after:
                every = f"Every {role} failed. The first: " if len(before) > 1 else ""
                raise CaseError(f"{every}{failures[before[0].id]}")
        return replace(self, queries=queries, pool=pool, failures={**self.failures, **failures})

    def with_vectors(self, data: Dataset, settings: IndexSettings) -> Self:
        cases = _distinct([*self.pool, *self.queries])
        recipe = settings.recipe()
        if data.store is not None:
            found = vectors_from_features(cases, data.store, recipe.pooling)
        else:
            from icl_eval.slides.feature_cache import SlideEmbedder

            embedder = SlideEmbedder(
                recipe.tiles, mpp=settings.mpp, dtype=settings.dtype, device=settings.device
            )
            found = vectors_from_slides(cases, embedder, recipe.pooling)
        notes = (*self.notes, *empty_cell_notes(found.vectors))
        stated = None if data.store is None else settings.encoder
        origin = stated_origin(found.bags.store.origin, stated)
        cohort = replace(self, vectors=found.vectors, bags=found.bags, origin=origin, notes=notes)
        if data.store is None:  # Only now can a slide be told in a file of another format.
            cohort = cohort._linked(with_slide_vectors(cases, found.bags))
        return cohort.without(found.failures)

    def with_other_features(self, data: Dataset, settings: IndexSettings) -> Self:
        """A case needs every set, so that all are compared on the same pool and queries."""
        if len(data.feature_sets) < 2:
            return self
        first, *others = data.feature_sets
        cohort = replace(self, vector_sets={first: self.vectors})
        for name in others:
            own, ids = data.feature_sets[name], {c.id for c in (*cohort.pool, *cohort.queries)}
            own.require_files()
            assert own.store is not None
            cases = [case for case in own.cases if case.id in ids]
            failures = {case.id: reason for case in cases if (reason := own.missing_file(case))}
            present = [case for case in cases if case.id not in failures]
            found = vectors_from_features(present, own.store, settings.recipe().pooling)
            cohort = replace(
                cohort,
                vector_sets={**cohort.vector_sets, name: found.vectors},
                notes=(*cohort.notes, *empty_cell_notes(found.vectors)),
            ).without({**failures, **found.failures})
        return cohort

    def pools(self, settings: Settings, **more: Any) -> Pools:
        return Pools(
            pool=self.pool,
            queries=self.queries,
            vectors=self.vector_sets or {None: self.vectors},
            exclude=settings.exclude,
            seed=settings.seed,
            words=settings.word_limit,
            recipe=self.saved.recipe if self.saved else settings.recipe(),
            saved=self.saved.index if self.saved else None,
            **more,
        )

    def _linked(self, cases: Sequence[Case]) -> Self:
        linked, notes = link(cases, same_vectors(cases))
        by_id = {case.id: case for case in linked}
        return replace(
            self,
            queries=tuple(by_id[case.id] for case in self.queries),
            pool=tuple(by_id[case.id] for case in self.pool),
            notes=(*self.notes, *notes),
        )

    def with_token_vectors(self, model: Model) -> Self:
        """Retrieve by a connector's tokens, as PathGenIC does, rather than by pooled features."""
        assert self.bags is not None, "with_vectors comes first."
        mine = processes().share([case.id for case in _distinct([*self.pool, *self.queries])])
        pairs = [(id_, model.slide_vector(self.bags, id_)) for id_ in track(mine, "Slide tokens")]
        return replace(
            self,
            vectors=dict(processes().gather(pairs)),
            origin={**self.origin, "connector": model.details["revision"]},
            notes=(
                *self.notes,
                f"Every arm's examples are retrieved by the tokens of {model.name}.",
            ),
        )

    def with_views(
        self, cases: Iterable[Case], *, into: Path | None, mpp: float | None, **options: Any
    ) -> Self:
        """Views of these cases, copied `into` a folder so that it stands without the cache."""
        from icl_eval.slides.views import make_views

        def draw(case: Case) -> tuple[Path, ...] | str:
            try:
                views = self.saved_views.get(case.id) or make_views(
                    case.slides, mpp=mpp, listed_mpp=case.listed_mpp, **options
                )
            except CaseError as error:
                return str(error)
            return tuple(_copy(view, into) for view in views) if into else views

        mine = processes().share([case for case in _distinct(cases) if case.id not in self.views])
        results = map_in_threads(draw, mine, "Cutting views", threads=VIEW_THREADS)
        drawn = processes().gather(list(zip((case.id for case in mine), results, strict=True)))
        views = {id_: result for id_, result in drawn if not isinstance(result, str)}
        failures = {id_: result for id_, result in drawn if isinstance(result, str)}
        return replace(self, views={**self.views, **views}).without(failures)

    def matrix(self, cases: Collection[Case]) -> NDArray[np.float64]:
        return np.array([self.vectors[case.id] for case in cases])


def stated_origin(origin: Origin, encoder: Any) -> Origin:
    """With ready-made features, --encoder says what made them, where their files do not."""
    if encoder is None:
        return origin
    encoder = encoder_name(encoder)
    if origin.get("encoder", encoder) != encoder:
        raise InputError(
            f"--encoder is {encoder}, but the features are from {origin['encoder']}. "
            "To compute features from slides with another encoder, leave --features out."
        )
    return {**origin, "encoder": encoder}


def _distinct(cases: Iterable[Case]) -> list[Case]:
    return list({case.id: case for case in cases}.values())


def _copy(view: Path, folder: Path) -> Path:
    target = folder.absolute() / view.name
    if not target.exists() or target.stat().st_size != view.stat().st_size:
        with replacing(target) as scratch:
            shutil.copyfile(view, scratch)
    return target
