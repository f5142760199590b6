"""Everything about a run that is settled before a model loads: arms, cases and examples."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from icl_eval.backbones.loading import ModelSpecs, open_models
from icl_eval.backbones.protocol import Model
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import VisualMode
from icl_eval.experiment.answers import AnswerLog
from icl_eval.experiment.arms import Arm, grid, name_arms
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.history import History
from icl_eval.experiment.rows import read_imported
from icl_eval.experiment.settings import DEFAULT_K, Settings
from icl_eval.experiment.sweep import Sweep, Task
from icl_eval.metrics.scorer import Scorer
from icl_eval.prompting.template import Template
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.selection import Retriever
from icl_eval.support.errors import InputError
from icl_eval.support.processes import processes

RECORDED_PACKAGES = ("icl-eval", "torch", "transformers", "faiss-cpu", "numpy", "openslide-python")


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    data: Dataset
    settings: Settings
    scorer: Scorer
    cohort: Cohort
    retriever: Retriever
    models: Sequence[Model]  # Those asked for now.
    model_records: Mapping[str, Mapping[str, Any]]  # Those, and the folder's earlier ones.
    templates: Mapping[str, Template]
    arms: Mapping[Arm, str]  # With their names; the folder's earlier arms too.
    requested: frozenset[Arm]  # Only these may call a model.
    tasks: Sequence[Task]  # A query's tasks lie together, shortest first.
    imported: Mapping[str, Mapping[str, str]]

    def visual_mode(self, model: str) -> VisualMode:
        return self.model_records[model]["visual_mode"]  # type: ignore[no-any-return]

    def sweep(self, model: str, answers: AnswerLog) -> Sweep:
        return Sweep(
            fingerprint=self.model_records[model]["fingerprint"],
            reusable=self.model_records[model]["reusable"],
            templates=self.templates,
            views=self.cohort.views if self.visual_mode(model) == "pixels" else {},
            settings=self.settings,
            answers=answers,
        )

    def config(self) -> dict[str, Any]:
        sources = asdict(self.data.sources)
        details = {model.name: model.details for model in self.models}
        return {
            **{name: sources[name] for name in ("reports", "slides", "features", "splits")},
            "model": list(details),
            **self.settings.model_dump(),
            "query_count": len(self.cohort.queries),
            "recipe": self.settings.recipe().model_dump(),
            "feature_origin": dict(self.cohort.origin),
            "models": {n: {**r, **details.get(n, {})} for n, r in self.model_records.items()},
            "templates": {name: template.path for name, template in self.templates.items()},
            "arms": {name: asdict(arm) for arm, name in self.arms.items()},
            "versions": {package: version(package) for package in RECORDED_PACKAGES},
        }


def make_plan(
    data: Dataset, specs: ModelSpecs, settings: Settings, history: History, views: Path | None
) -> Plan:
    """Cheap checks come first, so bad input is refused before anything slow starts."""
    scorer = settings.scorer()
    settings = history.inherit(settings).with_lengths_for(scorer.words)
    history.require_compatible(settings, data.sources)
    cohort = Cohort.of(data, data.split(settings.queries)[: settings.limit])
    exclusions = Exclusions(cohort.pool, cohort.queries, settings.exclude)
    exclusions.require(max(settings.k or [1]))
    settings, imported = _with_imports(settings, history, data, cohort)
    templates = _templates(settings.prompt)
    prompts = list(templates)

    models = open_models(specs, settings.model_options())
    largest = exclusions.available().min()
    ks = settings.k or tuple(k for k in DEFAULT_K if k <= largest)
    records = {model.name: _record(model, data) for model in models}
    for template in templates.values():
        template.check(
            k=max(ks), pixels=any(r["visual_mode"] == "pixels" for r in records.values())
        )
    requested = grid(list(records), ks, settings.select, prompts)

    for name, path in history.config.get("templates", {}).items():
        with suppress(InputError):
            templates.setdefault(name, Template(path if Path(path).exists() else name))
    earlier = [arm for arm in history.arms if arm.prompt in templates and arm.k <= largest]
    arms = name_arms(list(dict.fromkeys([*earlier, *requested])))
    for name in dict.fromkeys(arm.model for arm in earlier):
        saved = history.config["models"][name]
        if name not in records or records[name].items() <= saved.items():
            records[name] = saved  # It also says how the saved answers were made.

    cohort = cohort.with_vectors(data, settings)
    pixel_models = {name for name, record in records.items() if record["visual_mode"] == "pixels"}
    cohort, retriever, tasks = _retrieve(cohort, list(arms), pixel_models, settings, views)
    precisions = (model.details.get("dtype") for model in models)
    return Plan(
        data=data,
        settings=settings.with_defaults(k=ks, dtype=next(filter(None, precisions), None)),
        scorer=scorer,
        cohort=cohort,
        retriever=retriever,
        models=models,
        model_records=records,
        templates=templates,
        arms=arms,
        requested=frozenset(requested),
        tasks=tasks,
        imported=imported,
    )


def _record(model: Model, data: Dataset) -> dict[str, Any]:
    return {
        # With no fingerprint, a new one for each attempt means that no answer is ever reused.
        "fingerprint": model.fingerprint or processes().gather([uuid.uuid4().hex])[0],
        "reusable": model.fingerprint is not None,
        "visual_mode": "pixels" if data.sources.slides and model.sees_images else "none",
    }


def _templates(names: Sequence[str]) -> dict[str, Template]:
    templates: dict[str, Template] = {}
    for template in map(Template, names):
        if (other := templates.setdefault(template.name, template)).path != template.path:
            raise InputError(f"{other.path} and {template.path} have one name. Rename one.")
    return templates


def _with_imports(
    settings: Settings, history: History, data: Dataset, cohort: Cohort
) -> tuple[Settings, dict[str, dict[str, str]]]:
    earlier = [path for path in map(Path, history.config.get("predictions", [])) if path.exists()]
    paths = tuple(dict.fromkeys(path.resolve() for path in (*earlier, *settings.predictions)))
    imported: dict[str, dict[str, str]] = {}
    for path in paths:
        for arm, texts in read_imported(path, data, cohort.queries).items():
            imported[f"{path.parent.name}/{arm}" if arm in imported else arm] = texts
    return settings.model_copy(update={"predictions": paths}), imported


def _retrieve(
    cohort: Cohort,
    arms: Sequence[Arm],
    pixel_models: set[str],
    settings: Settings,
    views: Path | None,
) -> tuple[Cohort, Retriever, list[Task]]:
    """Choose the examples. One whose view fails leaves the pool, and they are chosen again."""
    recipe = settings.recipe()
    while True:
        retriever = Retriever(
            pool=cohort.pool,
            index=SlideIndex.build(cohort.matrix(cohort.pool), recipe),
            queries=cohort.queries,
            query_vectors=cohort.matrix(cohort.queries),
            exclude=settings.exclude,
            seed=settings.seed,
        )
        retriever.exclusions.require(max((arm.k for arm in arms), default=1))
        choices = {(arm.selector, arm.k) for arm in arms}
        chosen = {(by, k): retriever.select(by or "nearest", k) for by, k in choices}
        tasks = [
            Task(arm=arm, query=query, examples=chosen[arm.selector, arm.k][number])
            for number, query in enumerate(cohort.queries)
            for arm in arms
        ]
        shown = [
            case
            for task in tasks
            if task.arm.model in pixel_models
            for case in (task.query, *(example.case for example in task.examples))
        ]
        failed = len(cohort.failures)
        if shown:
            options = settings.view_options()
            cohort = cohort.with_views(shown, into=views, mpp=settings.mpp, **options)
        if len(cohort.failures) == failed:
            return cohort, retriever, tasks
