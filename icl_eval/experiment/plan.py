"""Everything about a run that is settled before a model generates: arms, cases and examples."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.asking import Asker
from icl_eval.backbones.loading import ModelSpec, ModelSpecs, find_checkpoints, open_models
from icl_eval.backbones.protocol import Model
from icl_eval.data.dataset import Dataset
from icl_eval.experiment import trained
from icl_eval.experiment.arms import Arm, grid, name_arms
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.history import History
from icl_eval.experiment.imported import Imported, read_imported
from icl_eval.experiment.labelling import Labelling
from icl_eval.experiment.roster import Roster, load_templates, with_earlier_templates
from icl_eval.experiment.settings import DEFAULT_K, Settings
from icl_eval.experiment.sweep import Sweep, Task
from icl_eval.experiment.tasks import make_tasks
from icl_eval.methods.context import ContextWriter, require_categories
from icl_eval.metrics.scorer import Scorer
from icl_eval.prompting.composer import Composer, Visuals, as_pixels, as_tokens, no_visuals
from icl_eval.prompting.template import Template
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.selection import Retriever
from icl_eval.retrieval.vectors import identified

RECORDED_PACKAGES = ("icl-eval", "torch", "transformers", "faiss-cpu", "numpy", "openslide-python")


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    data: Dataset
    folder: Path
    settings: Settings
    scorer: Scorer
    cohort: Cohort
    retriever: Retriever
    roster: Roster
    templates: Mapping[str, Template]
    arms: Mapping[Arm, str]  # With their names; the folder's earlier arms too.
    requested: frozenset[Arm]  # Only these may call a model.
    lost_arms: Sequence[str]
    tasks: Sequence[Task]
    imported: Imported
    labelling: Labelling | None

    def sweep(self, model: str, answers: AnswerLog, *, rehearse: bool) -> Sweep:
        """A rehearsal calls no model: it finds what is saved and notes what is not."""
        settings, record = self.settings, self.roster.records[model]
        assert settings.example_words and settings.max_new_tokens, "with_lengths_for sets these."
        asker = self._asker(model, answers, rehearse)
        writer = (
            asker
            if record.writer in (None, model)
            else self._asker(record.writer, answers, rehearse)
        )
        visuals = self._visuals(model)
        composers = {
            prompt: Composer(
                template=self.roster.template(model, prompt, self.templates),
                visuals=visuals,
                example_words=settings.example_words,
            )
            for prompt in dict.fromkeys(arm.prompt for arm in self.arms if arm.model == model)
        }
        context = {
            prompt: ContextWriter(
                writer=writer,
                drafter=asker,
                composer=composer,
                draft_tokens=settings.max_new_tokens,
                pool=self.cohort.pool,
                exclude=settings.exclude,
                seed=settings.seed,
                folder=self.folder / "context",
            )
            for prompt, composer in composers.items()
        }
        return Sweep(
            asker=asker,
            composers=composers,
            context=context,
            max_new_tokens=settings.max_new_tokens,
            cut=settings.example_words,
        )

    def config(self) -> dict[str, Any]:
        sources, recipe = asdict(self.data.sources), self.settings.recipe().model_dump()
        return {
            **{name: sources[name] for name in ("reports", "slides", "features", "splits")},
            "split_seed": sources["seed"],
            "model": [model.name for model in self.roster.swept],
            **self.settings.model_dump(),
            "encoder": None if self.settings.encoder is None else recipe["tiles"]["encoder"],
            "query_ids": [query.id for query in self.cohort.queries],
            "recipe": recipe,
            "feature_origin": dict(self.cohort.origin),
            "models": self.roster.config(),
            "templates": {name: template.where for name, template in self.templates.items()},
            "arms": {name: asdict(arm) for arm, name in self.arms.items()},
            "versions": {package: version(package) for package in RECORDED_PACKAGES},
        }

    def _asker(self, model: str, answers: AnswerLog, rehearse: bool) -> Asker:
        record = self.roster.records[model]
        return Asker(
            model=None
            if rehearse
            else self.roster.models.get(model),  # An earlier writer may be absent.
            fingerprint=record.fingerprint,
            reusable=record.reusable,
            answers=answers,
            bags=self.cohort.bags if record.visual_mode == "tokens" else None,
        )

    def _visuals(self, model: str) -> Visuals:
        mode = self.roster.records[model].visual_mode
        if mode == "tokens" and self.cohort.bags is not None:
            return as_tokens(self.cohort.bags)
        return as_pixels(self.cohort.views) if mode == "pixels" else no_visuals


def make_plan(
    data: Dataset,
    specs: ModelSpecs,
    settings: Settings,
    history: History,
    *,
    context_model: ModelSpec | None,
    views: Path | None,
) -> Plan:
    """Cheap checks come first, so bad input is refused before anything slow starts."""
    scorer = settings.scorer()
    settings = history.inherit(settings).with_lengths_for(scorer.words)
    history.require_compatible(settings, data.sources)
    checkpoints = find_checkpoints(specs)
    guards = [*history.checkpoints(), *checkpoints, *find_checkpoints(context_model)]
    data = trained.with_trained_split(identified(data), guards)
    queries, notes = trained.unseen_queries(data, guards, settings)
    history.require_queries_kept(queries[: settings.limit], data)
    cohort = Cohort.of(replace(data, notes=(*data.notes, *notes)), queries[: settings.limit])
    exclusions = Exclusions(cohort.pool, cohort.queries, settings.exclude)
    exclusions.require(max(settings.k or [1]))
    largest = exclusions.available().min()
    settings = settings.with_defaults(k=tuple(k for k in DEFAULT_K if k <= largest))
    if any("guideline" in parts for parts in settings.context):
        require_categories(cohort.pool)
    imported = read_imported([*history.imports(), *settings.predictions], data, cohort.queries)
    labelling = Labelling.of(data, cohort.queries, settings, guards)
    templates = load_templates(settings.prompt)
    history.require_same_templates(templates)

    roster = _roster(specs, context_model, settings, history, has_slides=bool(data.sources.slides))
    requested = _requested(roster, templates, settings)
    templates = with_earlier_templates(templates, history.config.get("templates", {}))
    earlier = [arm for arm in history.arms if arm.prompt in templates and arm.k <= largest]
    arms = name_arms(list(dict.fromkeys([*earlier, *requested])))
    precisions = (model.details.get("dtype") for model in roster.swept)

    cohort = cohort.with_vectors(data, settings)
    history.require_same_features(cohort.origin)
    trained.require_features(cohort, checkpoints)
    cohort = trained.unseen_once_embedded(cohort, data, guards, settings)
    if settings.retrieve_by == "tokens":
        cohort = cohort.with_token_vectors(trained.token_source(roster.swept))
        history.require_same_features(cohort.origin)
    pixel_models = {n for n, record in roster.records.items() if record.visual_mode == "pixels"}
    cohort, retriever, tasks = make_tasks(
        cohort, list(arms), settings, pixel_models=pixel_models, views=views
    )
    return Plan(
        data=data,
        folder=history.folder,
        settings=settings.with_defaults(dtype=next(filter(None, precisions), None)).model_copy(
            update={"predictions": imported.paths}
        ),
        scorer=scorer,
        cohort=cohort,
        retriever=retriever,
        roster=roster,
        templates=templates,
        arms=arms,
        requested=frozenset(requested),
        lost_arms=history.lost_arms(arms),
        tasks=tasks,
        imported=imported,
        labelling=labelling,
    )


def _roster(
    specs: ModelSpecs,
    context_model: ModelSpec | None,
    settings: Settings,
    history: History,
    *,
    has_slides: bool,
) -> Roster:
    options = settings.model_options()
    swept = open_models(specs, options)
    writers: dict[str, Model] = {}
    if any(settings.context):
        chosen = open_models(context_model, options)
        writers = {m.name: (chosen or [m.note_writer()])[0] for m in swept if m.takes_examples}
    roster = Roster.of(swept, writers, history.models(), has_slides=has_slides)
    history.require_same_models(roster)
    return roster


def _requested(roster: Roster, templates: Mapping[str, Template], settings: Settings) -> list[Arm]:
    assert settings.k
    arms = []
    for model in roster.swept:
        if not model.takes_examples:
            arms.append(Arm(model=model.name))
            continue
        for prompt in templates:
            roster.template(model.name, prompt, templates).check(
                k=max(settings.k),
                sees_slides=roster.records[model.name].visual_mode != "none",
                context={part for parts in settings.context for part in parts},
            )
        arms += grid(
            model.name,
            ks=settings.k,
            selectors=settings.select,
            prompts=list(templates),
            contexts=settings.context,
            decodings=settings.decode,
        )
    return arms
