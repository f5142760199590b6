"""An index on disk, with the pool's reports and views, so that it works on its own."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from icl_eval.data.case import Case
from icl_eval.data.features.bags import Bags
from icl_eval.data.features.folder import FeatureFolder
from icl_eval.data.features.sources import open_features
from icl_eval.data.features.store import Origin
from icl_eval.data.identity.groups import Link, leaders, sharing
from icl_eval.data.identity.names import file_name, name_key
from icl_eval.data.identity.patients import infer_hospitals, known_patient, patient_key
from icl_eval.data.identity.sketches import Sketches
from icl_eval.data.identity.slides import SKETCHES_FILE, recognise
from icl_eval.data.identity.texts import same_reports
from icl_eval.retrieval.index import Scaler, SlideIndex, load_faiss
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.support.documents import require_version
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import replacing, write_text

FORMAT_VERSION = 1
MANIFEST, ARRAYS, FAISS_FILE, VIEWS = "index.json", "vectors.safetensors", "index.faiss", "views"
CASE_FIELDS = ("id", "report", "patient", "hospital", "category", "slide_names", "features")
# A slide embedded again on other hardware drifts further than rounding takes it, yet keeps this
# cosine. Among fewer than WIDE features, other slides reach it too.
SAME_SLIDE, WIDE = 0.9999, 32
MOST_COPIES = 64
POOL_PREFIX = "pool:"


@dataclass(frozen=True, slots=True, kw_only=True)
class SavedIndex:
    folder: Path
    pool: tuple[Case, ...]
    index: SlideIndex
    recipe: IndexRecipe
    origin: Origin
    views: Mapping[str, tuple[Path, ...]]  # Under `folder`; empty if there were no slides.
    view_options: Mapping[str, Any]
    failures: Mapping[str, str]  # Pool cases left out, with the reason.
    notes: tuple[str, ...]
    feature_table: str | None  # Where the pool's `features` keys lead, if they are not paths.
    sketches: Sketches | None = None  # Of the pool's slides, owned by their places in it.

    def beside(
        self, queries: Sequence[Case], vectors: NDArray[np.float64]
    ) -> tuple[list[Case], list[Case]]:
        """The pool and the queries, with one name for each slide, patient and hospital of both.

        A pool case whose id a query has too becomes pool:ID.
        """
        taken = {query.id for query in queries}
        pool = [replace(c, id=f"{POOL_PREFIX}{c.id}") if c.id in taken else c for c in self.pool]
        cases, given = [*queries, *pool], [*queries, *self.pool]
        copies = [(query, len(queries) + at) for query, at in self._copies(queries, vectors)]
        names = ([name_key(file_name(n)) for n in (case.id, *case.slide_names)] for case in given)
        slides = [*copies, *sharing(names), *sharing([case.slide_group] for case in queries)]
        patients = (map(patient_key, (c.patient, known_patient("", c.id))) for c in given)
        unknown = [not case.patient_is_known for case in given]
        reports = same_reports([case.report for case in given], unknown)
        slide_of = leaders(slides, range(len(cases)))
        patient_of = leaders(chain(slides, sharing(patients), reports), range(len(cases)))
        hospitals = infer_hospitals([c.hospital or "" for c in cases], [[c.id] for c in given])
        linked = [
            replace(
                case,
                same_slide_as=cases[slide].id,
                patient=cases[patient].patient,
                hospital=hospital or None,
            )
            for case, slide, patient, hospital in zip(
                cases, slide_of, patient_of, hospitals, strict=True
            )
        ]
        return linked[len(queries) :], linked[: len(queries)]

    def _copies(self, queries: Sequence[Case], vectors: NDArray[np.float64]) -> list[Link]:
        """Each query with the place of any pool case that has its slide."""
        found = recognise(queries, self.sketches)
        if self.sketches is None or vectors.shape[1] >= WIDE:
            faiss, depth = load_faiss(), min(MOST_COPIES, len(self.pool))
            units = self.index.scaler.to_unit(vectors)
            cosines, places = faiss.knn(units, self.index.units, depth, faiss.METRIC_INNER_PRODUCT)
            found += [(int(q), int(places[q, at])) for q, at in np.argwhere(cosines > SAME_SLIDE)]
        return found

    def bags(self, cases: Sequence[Case]) -> Bags:
        """Visual mode `tokens` needs the examples' patches, which stay where they were."""
        table = self.feature_table
        store = open_features(table) if table else FeatureFolder(names={}, origin=self.origin)
        return Bags(store=store, keys={case.id: case.features for case in cases})

    def save(self) -> None:
        faiss = load_faiss()
        # The manifest goes first and comes back last, so a half-written index never opens.
        (self.folder / MANIFEST).unlink(missing_ok=True)
        with replacing(self.folder / ARRAYS) as scratch:
            save_file({"units": self.index.units, **asdict(self.index.scaler)}, scratch)
        with replacing(self.folder / FAISS_FILE) as scratch:
            scratch.write_bytes(faiss.serialize_index(self.index.stored_index()))
        if self.sketches:
            self.sketches.save(self.folder / SKETCHES_FILE)
        manifest = {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(),
            "origin": dict(self.origin),
            "view_options": dict(self.view_options),
            "views": {id_: [path.name for path in paths] for id_, paths in self.views.items()},
            "failures": dict(self.failures),
            "notes": self.notes,
            "feature_table": self.feature_table,
            "pool": [{name: getattr(case, name) for name in CASE_FIELDS} for case in self.pool],
        }
        write_text(self.folder / MANIFEST, json.dumps(manifest, indent=1))


def open_index(folder: Path) -> SavedIndex:
    faiss = load_faiss()
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no finished index. Make one with `icl-eval index`.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        require_version(manifest, FORMAT_VERSION, folder / MANIFEST)
        arrays = load_file(folder / ARRAYS)
        faiss_index = faiss.deserialize_index(np.fromfile(folder / FAISS_FILE, dtype=np.uint8))
    except (json.JSONDecodeError, OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The index in {folder} is damaged ({first_line(error)}). Run `icl-eval index` again."
        ) from error
    recipe = IndexRecipe.model_validate(manifest["recipe"])
    faiss.ParameterSpace().set_index_parameters(faiss_index, recipe.search)
    units = arrays.pop("units")
    return SavedIndex(
        folder=folder,
        pool=tuple(map(_case, manifest["pool"])),
        index=SlideIndex(scaler=Scaler(**arrays), units=units, faiss_index=faiss_index),
        recipe=recipe,
        origin=manifest["origin"],
        views={
            id_: tuple(folder.absolute() / VIEWS / name for name in names)
            for id_, names in manifest["views"].items()
        },
        view_options=manifest["view_options"],
        failures=manifest["failures"],
        notes=tuple(manifest["notes"]),
        feature_table=manifest["feature_table"],
        sketches=Sketches.open(folder / SKETCHES_FILE),
    )


def _case(fields: dict[str, Any]) -> Case:
    names, features = (tuple(fields.pop(name)) for name in ("slide_names", "features"))
    return Case(**fields, slide_names=names, features=features)
