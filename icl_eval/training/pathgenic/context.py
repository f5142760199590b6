"""The examples and notes in PathGenIC's training prompts. Each case queries all the others."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.asking import Asker
from icl_eval.backbones.loading import open_models
from icl_eval.backbones.protocol import Failure, ModelOptions
from icl_eval.data.case import Case
from icl_eval.methods.context import (
    CONTEXT_PARTS,
    VOTERS,
    ContextPart,
    ContextWriter,
    Neighbourhood,
    require_categories,
)
from icl_eval.prompting.composer import TOKENS_A_WORD, Composer, as_tokens, no_visuals
from icl_eval.prompting.template import Template
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.retrieval.selection import Retriever
from icl_eval.support.errors import InputError
from icl_eval.support.files import cache_folder, digest
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingContext:
    validation: Sequence[Case]
    examples: Mapping[str, Sequence[Case]]
    notes: Mapping[str, Mapping[str, str]]  # By case, then by part.


def training_context(data: TrainingData, settings: Settings, template: Template) -> TrainingContext:
    parts = settings.context
    if parts is None:
        parts = CONTEXT_PARTS if any(case.category for case in data.train) else ("feedback",)
    if "guideline" in parts:
        require_categories(data.train)
    template.check(k=settings.k, sees_slides=True, context=parts)
    validation = sorted(data.val, key=lambda case: digest(case.id))[: settings.validation_cases]
    queries = [*data.train, *validation]
    # By pooled features: the connector, whose tokens could serve later, is not trained yet.
    vectors = np.array([data.vectors[case.id] for case in queries])
    retriever = Retriever(
        pool=data.train,
        index=SlideIndex.build(vectors[: len(data.train)], IndexRecipe()),
        queries=queries,
        query_vectors=vectors,
        exclude=settings.exclude,
        seed=settings.seed,
    )
    if settings.k or parts:
        retriever.exclusions.require(settings.k)
    nearest = retriever.select("nearest", max(settings.k, VOTERS))
    wanted = [
        Neighbourhood(query, [example.case for example in examples])
        for query, examples in zip(queries, nearest, strict=True)
    ]
    return TrainingContext(
        validation=validation,
        examples={query.id: neighbours[: settings.k] for query, neighbours in wanted},
        notes=_notes(parts, wanted, data, settings),
    )


def _notes(
    parts: Sequence[ContextPart],
    wanted: Sequence[Neighbourhood],
    data: TrainingData,
    settings: Settings,
) -> dict[str, dict[str, str]]:
    notes: dict[str, dict[str, str]] = {query.id: {} for query, _ in wanted}
    if not parts:
        return notes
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
    answers = AnswerLog(folder / "answers")
    own = drafter.prompt_source
    context = ContextWriter(
        writer=Asker.of(writer, answers, data.bags),
        drafter=Asker.of(drafter, answers, data.bags),
        composer=Composer(
            template=Template(own, name="", where=drafter.name)
            if own
            else Template.load("default"),
            visuals=as_tokens(data.bags) if drafter.checkpoint else no_visuals,
            example_words=settings.example_words,
        ),
        draft_tokens=TOKENS_A_WORD * settings.example_words,
        pool=data.train,
        exclude=settings.exclude,
        seed=settings.seed,
        folder=folder / "context",
    )
    try:
        for part in parts:
            written = context.write(part, wanted)
            failures = [note for note in written if isinstance(note, Failure)]
            if len(failures) == len(written):
                raise InputError(f"No {part} could be written. {failures[0].reason}")
            if failures:
                log.warning("%d prompts have no %s. %s", len(failures), part, failures[0].reason)
            for (query, _), note in zip(wanted, written, strict=True):
                if isinstance(note, str):
                    notes[query.id][part] = note
    finally:
        for model in models:
            model.close()
    return notes
