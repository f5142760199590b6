"""The examples and notes in PathGenIC's training prompts. Each case queries all the others."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.loading import open_models
from icl_eval.backbones.protocol import Failure, ModelOptions
from icl_eval.data.arm import GREEDY, Arm
from icl_eval.data.case import Case
from icl_eval.methods.jobs import Job, make_jobs
from icl_eval.methods.parts import Methods
from icl_eval.methods.pipeline import TOKENS_A_WORD, Materials, Pipeline
from icl_eval.prompting.template import Template
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.pools import Pools
from icl_eval.support.errors import InputError
from icl_eval.support.files import cache_folder, digest
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic.settings import PathGenICSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingContext:
    validation: Sequence[Case]
    examples: Mapping[str, Sequence[Case]]
    notes: Mapping[str, Mapping[str, str]]  # By case, then by part.


def training_context(
    data: TrainingData, settings: PathGenICSettings, template: Template
) -> TrainingContext:
    parts = settings.context
    if parts is None:
        has_categories = any(case.category for case in data.train)
        parts = ("guideline", "feedback") if has_categories else ("feedback",)
    methods = Methods.find(select=[settings.select], context=[parts])
    methods.require_categories(data.train)
    template.check(k=settings.k, sees_slides=True, context=methods.context)
    validation = sorted(data.val, key=lambda case: digest(case.id))[: settings.validation_cases]
    queries = [*data.train, *validation]
    if settings.k or parts:
        Exclusions(data.train, queries, settings.exclude).require(settings.k)
    # By pooled features: the connector, whose tokens could serve later, is not trained yet.
    pools = Pools(
        pool=data.train,
        queries=queries,
        vectors={None: data.vectors},
        exclude=settings.exclude,
        seed=settings.seed,
        words=settings.example_words,
    )
    (selector,) = methods.selectors
    arm = Arm(kind="model", k=settings.k, selector=selector, prompt="default", decode=GREEDY)
    jobs = make_jobs([replace(arm, context=(*methods.context_sets, ())[0])], pools, methods)
    return TrainingContext(
        validation=validation,
        examples={job.query.id: [example.case for example in job.examples] for job in jobs},
        notes=_notes(jobs, methods, data, settings) if parts else {q.id: {} for q in queries},
    )


def _notes(
    jobs: Sequence[Job], methods: Methods, data: TrainingData, settings: PathGenICSettings
) -> dict[str, dict[str, str]]:
    options = ModelOptions(
        **settings.model_dump(include={"dtype", "device", "trust_remote_code", "base_url"})
    )
    names = [name or settings.model for name in (settings.context_model, settings.draft_model)]
    models = open_models(names, options)  # One model, if the two names are the same.
    writer, drafter = models[0], models[-1]
    held_out = [case for case in data.dataset.cases if case.split != "train"]
    trained_on = {case.patient for case in data.train}
    for checkpoint in (model.checkpoint for model in models if model.checkpoint):
        if {case.patient for case in checkpoint.seen(held_out, data.dataset.cases)} - trained_on:
            raise InputError(f"{checkpoint.folder} was trained on patients that are held out here.")
    # Not in the checkpoint, which may be passed on: the notes quote reports and name cases.
    folder = cache_folder("training-notes") / digest(names, [case.id for case in data.train])
    log.info("The training prompts' notes are kept in %s.", folder / "context")
    materials = Materials(
        methods=methods,
        templates={"default": Template.load("default")},
        example_words=settings.example_words,
        max_new_tokens=TOKENS_A_WORD * settings.example_words,
        bags=data.bags,
    )
    answers = AnswerLog(folder / "answers")
    pipeline = Pipeline(drafter, materials, answers, notes=folder / "context", writer=writer)
    try:
        pipeline.write_notes(jobs)
    finally:
        pipeline.close()
    written = {job.query.id: pipeline.notes(job) for job in jobs}
    for part in methods.context:
        failures = [own[part] for own in written.values() if isinstance(own[part], Failure)]
        reason = getattr(failures[0], "reason", "") if failures else ""
        if len(failures) == len(written):
            raise InputError(f"No {part} could be written. {reason}")
        if failures:
            log.warning("%d prompts have no %s. %s", len(failures), part, reason)
    return {
        id_: {part: note for part, note in own.items() if isinstance(note, str)}
        for id_, own in written.items()
    }
