"""Tells that a run has nothing to do, without planning it.

A finished run leaves a receipt in the cache: digests of all that it was given, and of the folder
that it left. A later run that matches it takes the folder's result. Whatever cannot be vouched for
counts as changed, which costs only time.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from stat import S_ISREG

import numpy as np
from pydantic import BaseModel, ValidationError

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.custom import CustomStore
from icl_eval.data.features.folder import FeatureFolder
from icl_eval.data.features.store import FeatureStore
from icl_eval.data.slide_files import slide_stamp
from icl_eval.experiment.inputs import Inputs
from icl_eval.experiment.kept_arms import edited_notes
from icl_eval.experiment.plan import Plan
from icl_eval.experiment.records import RECORDED_PACKAGES, as_stored
from icl_eval.methods.parts import Methods
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.runs.schema import Run
from icl_eval.support.errors import CaseError
from icl_eval.support.files import (
    cache_folder,
    digest,
    find_shipped,
    long_digest,
    stamp,
    walk_files,
    write_text,
)
from icl_eval.support.processes import processes

LIBRARIES = (*RECORDED_PACKAGES, "jinja2", "pillow", "rapidfuzz", "scikit-learn", "scipy")
_PACKAGE = walk_files(Path(__file__).parents[1])
# Taken at import, so that it is of the code that runs and not of a later upgrade.
_CODE = digest(
    [stamp(file) for file in _PACKAGE if file.suffix != ".pyc"], list(map(version, LIBRARIES))
)
_case_values = attrgetter(*(field.name for field in fields(Case) if field.compare))


class _Saved(BaseModel):
    outputs: str = ""
    given: str | None = None  # None: the run must be planned again whatever it is given.
    files: dict[str, str | None] = {}
    models: str | None = None


class Receipt:
    """Make it before the work, so that what is edited meanwhile counts as changed next time."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._folder = inputs, inputs.earlier.folder
        self._path = cache_folder("runs") / f"{digest(self._folder.path.resolve())}.json"
        self._saved, self._given, self._files = _Saved(), None, {}
        with suppress(OSError, ValidationError):
            self._saved = _Saved.model_validate_json(self._path.read_bytes())
        with suppress(OSError, CaseError):  # The run itself says what is wrong with a file.
            self._files = {str(path.resolve()): _stamp(path) for path in _other_files(inputs)}
            self._given = _given(inputs)
        self._start: tuple[str | None, str] = None, ""

    def finished(self) -> Run | None:
        """The folder's result, if running could only give it again."""
        saved, inputs = self._saved, self._inputs
        if (
            self._given is not None
            and self._given == saved.given
            and self._files.items() <= saved.files.items()
            and self.outputs_are_intact()
            and _has_same_encoder(inputs)
            and _models(inputs) == saved.models
        ):
            return self._folder.read(inputs.earlier.rows)
        return None

    def outputs_are_intact(self) -> bool:
        """Is the folder as this same code left it?"""
        return self._outputs() == self._saved.outputs

    def begin(self, plan: Plan) -> None:
        """Call it before the models run. Some learn more of themselves, and notes may be edited."""
        self._start = _models(self._inputs), plan.present.edited_notes

    def save(self, plan: Plan, result: Run) -> None:
        models, notes = self._start
        is_final = models and notes == edited_notes(self._folder) and not _may_retry(plan, result)
        saved = _Saved(
            outputs=self._outputs(),
            given=self._given if is_final else None,
            files=self._files,
            models=models,
        )
        with suppress(OSError):  # A full cache costs time, not results.
            write_text(self._path, saved.model_dump_json())

    def _outputs(self) -> str:
        folder = self._folder
        paths = [*folder.files(), folder.answers, folder.notes, folder.views]
        return digest(_CODE, list(map(_stamp, paths)))


def _given(inputs: Inputs) -> str | None:
    """Of the data and the settings. None where only doing the work could show a change."""
    data, settings, scorer = inputs.data, inputs.settings, inputs.scorer
    each_set = [data, *list(data.feature_sets.values())[1:]]
    # An index names its own encoder, and the feature files that a checkpoint reads.
    reaches_past_index = settings.pool and (inputs.guards or data.store is None)
    if (
        processes().count > 1
        or reaches_past_index
        or not (_are_built_in(inputs.methods) and scorer.is_repeatable)
        or any(isinstance(d.store, CustomStore) and not d.store.part.fingerprint for d in each_set)
    ):
        return None
    return digest(
        list(map(_dataset, each_set)),
        # Checked again, so that a default of 0 and a given 0.0 are one.
        {name: as_stored(value) for name, value in settings.model_validate(dict(settings))},
        settings.recipe().model_dump(mode="json"),
        [scorer.signature, scorer.scales, scorer.notes],
        [template.source for template in inputs.templates.values()],
        load_lexicon().version if settings.label or inputs.guards else None,  # It reads labels.
    )


def _are_built_in(methods: Methods) -> bool:
    """A user's own are called by every run, so that an edit to one needs no fingerprint."""
    kinds = (methods.selectors, methods.context, methods.decodings, methods.baselines)
    specs = (part.spec for parts in kinds for part in parts.values())
    return all(spec and ":" not in spec for spec in specs)


def _dataset(data: Dataset) -> str:
    """As it is in memory, which its files may no longer be."""
    store, keys = data.store, dict.fromkeys(key for case in data.cases for key in case.features)
    slides = dict.fromkeys(slide for case in data.cases for slide in case.slides)
    return long_digest(
        map(_case_values, data.cases),
        [data.described(), data.sources.seed, data.notes, data.set_aside],
        [dict(store.origin), [_features(store, key) for key in keys]] if store else None,
        list(map(slide_stamp, slides)),
    )


def _features(store: FeatureStore, key: str) -> object:
    if isinstance(store, FeatureFolder) and S_ISREG((file := os.stat(key)).st_mode):  # noqa: PTH116
        # As telling as its stamp, which takes a tenth of a whole rerun to resolve each path.
        return file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    if stamped := store.stamp(key):
        return stamped
    bag = np.ascontiguousarray(store.read(key))  # Those with no stamp are in memory already.
    return f"{bag.dtype.str}{bag.shape}{hashlib.sha256(bag.data).hexdigest()[:32]}"


def _other_files(inputs: Inputs) -> Iterator[Path]:
    """Those that a run opens by name, also for the folder's earlier arms. They need not exist."""
    settings, config = inputs.settings, inputs.earlier.config
    named = [getattr(settings, name) for name, about in settings.about().items() if about.path]
    named += [
        inputs.data.sources.reports,  # --fields and --label read it again.
        find_shipped("prompts", "default", ".jinja").parent,
        *config.templates.values(),
        *config.settings.get("predictions", ()),
        *(record.checkpoint for record in config.models.values()),
        *(checkpoint.folder for checkpoint in inputs.guards),
    ]
    for value in named:
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, str | Path):
                yield Path(each)


def _stamp(path: Path) -> str | None:
    return stamp(path) if path.exists() else None


def _models(inputs: Inputs) -> str | None:
    """None if one has no fingerprint, and so is asked again by every run."""
    every = [*inputs.models.tested, *inputs.models.writers.values()]
    if not all(model.fingerprint for model in every):
        return None
    facts = attrgetter("name", "fingerprint", "sees_images", "samples", "prompt_source")
    return digest(
        [(facts(model), dict(model.details)) for model in every], len(inputs.models.tested)
    )


def _has_same_encoder(inputs: Inputs) -> bool:
    if inputs.data.store is not None:
        return True
    from icl_eval.slides.feature_cache import NO_FINGERPRINT, SlideEmbedder

    settings, origin = inputs.settings, inputs.earlier.config.feature_origin
    if origin.get("revision") == NO_FINGERPRINT:
        return False
    embedder = SlideEmbedder(settings.recipe().tiles, dtype=settings.dtype, device=settings.device)
    return embedder.identity.items() <= origin.items()


def _may_retry(plan: Plan, result: Run) -> bool:
    """Did anything fail that may succeed next time? A file that is absent cannot."""
    data = plan.data
    absent = {case.id for case in data.cases if data.missing_file(case)}
    is_unread = any(len(case.slide_vectors) < len(case.features) for case in data.cases)
    return is_unread or any(each.arm or each.id not in absent for each in result.failures)
