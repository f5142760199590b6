"""One vector for each case, pooled from its patches one file at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.bags import Bags
from icl_eval.data.features.folder import FeatureFolder
from icl_eval.data.features.store import FeatureStore
from icl_eval.data.identity.slides import same_vectors
from icl_eval.retrieval.recipe import Pooling
from icl_eval.support.errors import CaseError, InputError, count
from icl_eval.support.files import digest, remembered_array
from icl_eval.support.processes import processes
from icl_eval.support.progress import map_in_threads, track

if TYPE_CHECKING:
    from icl_eval.slides.feature_cache import SlideEmbedder

Vector = NDArray[np.floating[Any]]
READERS = 4  # Bags in memory at once.


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseVectors:
    vectors: Mapping[str, Vector]
    failures: Mapping[str, str]  # Case id to reason.
    bags: Bags


def identified(data: Dataset) -> Dataset:
    """The dataset once its features have shown which cases share a slide. Use it before splits."""
    if data.store is None:
        return data
    bags = Bags(store=data.store, keys={case.id: case.features for case in data.cases})
    cases = with_slide_vectors(data.cases, bags)
    return replace(data, cases=cases).linked(same_vectors(cases))


def with_slide_vectors(cases: Sequence[Case], bags: Bags) -> tuple[Case, ...]:
    """A slide that cannot be read gets none; its case fails when it is used."""
    keys = dict.fromkeys(key for case in cases for key in bags.keys.get(case.id, ()))
    slides = [Case(id=key, report="", patient="", features=(key,)) for key in keys]
    found = processes().gather(_pool_all(processes().share(slides), bags.store, "mean"))
    means = {key: mean for key, mean in found if not isinstance(mean, str)}
    return tuple(
        replace(c, slide_vectors=tuple(means[k] for k in bags.keys.get(c.id, ()) if k in means))
        for c in cases
    )


def vectors_from_features(
    cases: Sequence[Case], store: FeatureStore, pooling: Pooling
) -> CaseVectors:
    bags = Bags(store=store, keys={case.id: case.features for case in cases})
    return _gathered(_pool_all(processes().share(cases), store, pooling), cases, bags)


def vectors_from_slides(
    cases: Sequence[Case], embedder: "SlideEmbedder", pooling: Pooling
) -> CaseVectors:
    mine = processes().share(cases)
    slides = list(dict.fromkeys(slide for case in mine for slide in case.slides))
    files = embedder.embed(slides, listed_mpp=dict(p for case in cases for p in case.listed_mpp))
    failed: list[tuple[str, Vector | str]] = []
    embedded = []
    for case in mine:
        results = [files[slide] for slide in case.slides]
        if problems := [str(result) for result in results if not isinstance(result, Path)]:
            failed.append((case.id, " ".join(problems)))
        else:
            embedded.append(replace(case, features=tuple(map(str, results))))
    store = FeatureFolder(names={}, origin=embedder.identity)
    bags = Bags(store=store, keys=dict(processes().gather([(c.id, c.features) for c in embedded])))
    return _gathered(failed + _pool_all(embedded, store, pooling), cases, bags)


def pool_patches(keys: Sequence[str], store: FeatureStore, pooling: Pooling) -> Vector:
    """Pool the patches of all the slides together, so a larger slide counts for more."""
    parts: list[Vector] = []
    sizes = []
    for key in keys:
        bag = store.read(key)
        if len(keys) == len(bag) == 1 and bag.dtype in (np.float32, np.float64):
            return np.asarray(bag[0])  # A table of slide vectors is then not held twice.
        if parts and bag.shape[1] != len(parts[0]):
            raise _mixed_widths(keys[0], len(parts[0]), key, bag.shape[1])
        parts.append(bag.mean(axis=0, dtype=np.float64) if pooling == "mean" else bag.max(axis=0))
        sizes.append(len(bag))
    if len(parts) == 1:
        return np.asarray(parts[0], dtype=np.float64)
    masked = np.ma.masked_invalid(np.array(parts, dtype=np.float64))
    pooled = np.ma.average(masked, axis=0, weights=sizes) if pooling == "mean" else masked.max(0)
    return np.asarray(np.ma.filled(pooled, np.nan))


def _pool_all(
    cases: Sequence[Case], store: FeatureStore, pooling: Pooling
) -> list[tuple[str, Vector | str]]:
    def pool(case: Case) -> Vector | str:
        stamps = [store.stamp(key) for key in case.features]
        try:
            compute = partial(pool_patches, case.features, store, pooling)
            if not all(stamps):
                return compute()
            return remembered_array("vectors", digest(stamps, pooling), compute)
        except CaseError as error:
            return str(error)

    found: dict[str, Vector | str] = {
        case.id: case.slide_vectors[0]
        for case in cases
        if pooling == "mean" and len(case.slide_vectors) == len(case.features) == 1
    }
    unread = [case for case in cases if case.id not in found]
    # Only files are worth threads, and a database's connection may be tied to this one.
    if isinstance(store, FeatureFolder):
        results = map_in_threads(pool, unread, "Reading features", threads=READERS)
    else:
        results = list(map(pool, track(unread, "Reading features")))
    return [*found.items(), *zip((case.id for case in unread), results, strict=True)]


def _gathered(
    mine: Sequence[tuple[str, Vector | str]], cases: Sequence[Case], bags: Bags
) -> CaseVectors:
    results = dict(processes().gather(mine))
    vectors = {c.id: v for c in cases if isinstance(v := results[c.id], np.ndarray)}
    failures = {c.id: v for c in cases if isinstance(v := results[c.id], str)}
    widths = [width for width, _ in Counter(map(len, vectors.values())).most_common(2)]
    if len(widths) > 1:
        files = {len(vectors[c.id]): (c.features or [c.id])[0] for c in cases if c.id in vectors}
        raise _mixed_widths(files[widths[0]], widths[0], files[widths[1]], widths[1])
    return CaseVectors(vectors=vectors, failures=failures, bags=bags)


def empty_cell_notes(vectors: Mapping[str, Vector]) -> list[str]:
    empty = sum(int(np.isnan(vector).sum()) for vector in vectors.values())
    return [f"Set to the pool's mean: {count(empty, 'empty feature cell')}."] if empty else []


def _mixed_widths(first: str, first_width: int, other: str, other_width: int) -> InputError:
    return InputError(
        f"Features of two widths: {first} has {first_width} and {other} has {other_width}. "
        "Use one encoder's features, stored as patches x width."
    )
