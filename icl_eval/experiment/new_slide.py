"""A report for one new slide, from a saved index."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.loading import ModelSpec
from icl_eval.backbones.protocol import Failure
from icl_eval.data.arm import VisualMode
from icl_eval.data.case import Case
from icl_eval.data.features.formats import is_feature_file
from icl_eval.data.features.sources import open_features
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.slide_files import SlideFile, find_slides
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.grid import model_arms
from icl_eval.experiment.models import Models, load_templates
from icl_eval.experiment.queries import require_examples
from icl_eval.experiment.saved_pool import beside_index
from icl_eval.experiment.settings import NEW_SLIDE_SETTINGS, Settings
from icl_eval.methods.jobs import make_jobs
from icl_eval.methods.parts import Methods
from icl_eval.methods.pipeline import Materials
from icl_eval.metrics.protocols import find_protocol
from icl_eval.retrieval.retriever import Examples
from icl_eval.retrieval.saved import SavedIndex, open_index
from icl_eval.runs.folder import claim
from icl_eval.support.documents import validated
from icl_eval.support.errors import CaseError, InputError, count, some
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes

DEFAULT_K = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class GeneratedReport:
    text: str
    examples: Examples
    visual_mode: VisualMode
    finish: str
    thoughts: str | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "report": self.text,
            "examples": [
                {"id": case.id, "similarity": similarity, "report": case.report}
                for case, similarity in self.examples
            ],
            "visual_mode": self.visual_mode,
            "finish": self.finish,
            "thoughts": self.thoughts,
        }


def generate(
    slide: StrPath,
    *,
    index: StrPath | SavedIndex,
    model: ModelSpec,
    k: int | None = None,
    patient: str | None = None,
    features: StrPath | None = None,
    context_model: ModelSpec | None = None,
    **options: Any,
) -> GeneratedReport:
    """`slide` is a slide or a feature file. With `features` too, they drive retrieval."""
    processes().require_one("generate")
    settings = _settings(options, k)
    methods = Methods.find(select=settings.select, context=settings.context, decode=settings.decode)
    saved = index if isinstance(index, SavedIndex) else open_index(Path(index))
    models = Models.open([model], context_model, settings, {})
    (backbone,) = models.tested
    cohort = _cohort(Path(slide), features, patient, saved, settings)
    (query,) = cohort.queries
    barred = sum(case.patient == query.patient for case in cohort.pool)
    log.info("Barred as the slide's own patient: %s.", count(barred, "pool case"))
    if backbone.checkpoint is not None:
        backbone.checkpoint.require_features(
            len(cohort.vectors[query.id]), saved.origin, str(slide)
        )
    methods.require_categories(cohort.pool)
    largest = require_examples(cohort, {}, settings)
    settings = settings.with_defaults(k=(min(DEFAULT_K, largest),))

    assert settings.example_words and settings.max_new_tokens
    materials = Materials(
        methods=methods,
        templates=load_templates(settings.prompt),
        example_words=settings.example_words,
        max_new_tokens=settings.max_new_tokens,
        views={} if query.slides and saved.views else None,
        bags=cohort.bags,
    )
    arm = model_arms([backbone], settings, materials, [None])[
        -1
    ]  # The one with all that was asked.
    jobs = make_jobs([arm], cohort.pools(settings), methods)
    if arm.visual_mode == "pixels":
        shown = jobs[0].cases_shown()
        cohort = cohort.with_views(shown, into=None, mpp=settings.mpp, **saved.view_options)
        materials = replace(materials, views=cohort.views)
    with claim(None) as scratch:
        (pipeline,) = models.pipelines(materials, AnswerLog(scratch.answers), scratch.notes)
        try:
            pipeline.write_notes(jobs)
            ((_, examples, answer),) = pipeline.run(jobs)
        finally:
            pipeline.close()
    if isinstance(answer, Failure):
        raise CaseError(f"No report for {slide}: {answer.reason}")
    if len(examples) < len(jobs[0].examples):
        log.warning("Only %d of %d examples fit the model's context.", len(examples), arm.k)
    return GeneratedReport(
        text=answer.text,
        examples=examples,
        visual_mode=materials.visual_mode(backbone),
        finish=answer.finish,
        thoughts=answer.thoughts,
    )


def _settings(options: dict[str, Any], k: int | None) -> Settings:
    if unknown := options.keys() - NEW_SLIDE_SETTINGS:
        known = ", ".join(NEW_SLIDE_SETTINGS)
        raise InputError(f"Not a setting of generate: {some(unknown)}. Known: {known}.")
    settings = validated(Settings, {**options, "k": k}, "Settings")
    for name in ("k", "select", "prompt", "decode", "order", "temperature"):
        if len(getattr(settings, name) or ()) > 1:
            raise InputError(f"generate writes one report, so it takes one {name}.")
    together = tuple(part for parts in settings.context for part in parts)
    settings = settings.model_copy(update={"context": (together,) if together else ()})
    return settings.with_lengths_for(find_protocol(settings.protocol).length)


def _cohort(
    path: Path, features: StrPath | None, patient: str | None, saved: SavedIndex, settings: Settings
) -> Cohort:
    file = None if is_feature_file(path) else _one_slide(path)
    source = features or path
    store = open_features(source) if features or not file else None
    if store is not None and len(store.names) != 1:
        raise InputError(f"{source} holds {len(store.names)} slides' features. Give one.")
    query = Case(
        id=file.name if file else path.stem,
        report="",
        patient=known_patient(patient or "", path.name) or str(path.absolute()),
        slides=(file.path,) if file else (),
        features=tuple(store.names) if store else (),
    )
    return beside_index(Cohort(queries=(query,), pool=()), store, saved, settings, source)


def _one_slide(path: Path) -> SlideFile:
    found = find_slides(path)
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} slides. Give one slide or feature file.")
    return found[0]
