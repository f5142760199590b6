"""Everything about a run that is settled before a model generates: cases, arms and examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from icl_eval.data.arm import Arm, named
from icl_eval.data.dataset import Dataset
from icl_eval.data.fields import read_fields
from icl_eval.experiment import aligning, grid, queries, trained
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.imported import Imported, read_imported
from icl_eval.experiment.inputs import Inputs
from icl_eval.experiment.kept_arms import KeptArms, Present
from icl_eval.experiment.labelling import Labelling
from icl_eval.experiment.models import Models
from icl_eval.experiment.resuming import Earlier
from icl_eval.experiment.saved_pool import beside_index
from icl_eval.experiment.settings import DEFAULT_K, Settings
from icl_eval.methods.jobs import Job, make_jobs
from icl_eval.methods.pipeline import Materials
from icl_eval.metrics.scorer import Scorer
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.saved import open_index
from icl_eval.support.garbage import collecting_seldom


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    data: Dataset
    settings: Settings
    scorer: Scorer
    earlier: Earlier
    cohort: Cohort
    pools: Pools
    present: Present
    models: Models
    materials: Materials
    arms: Mapping[Arm, Arm]  # Every arm of the table, in order, each with its name.
    baselines: Sequence[Arm]  # The model-free arms and controls that are asked for.
    jobs: Sequence[Job]  # Of the model arms that are asked for. Only these may call a model.
    imported: Imported
    kept: KeptArms  # The folder's other arms.
    labelling: Labelling | None


@collecting_seldom()
def make_plan(inputs: Inputs, *, views: Path | None) -> Plan:
    """Cheap checks come first, so bad input is refused before anything slow starts."""
    settings, earlier, methods = inputs.settings, inputs.earlier, inputs.methods
    data, guards = inputs.data, inputs.guards
    data = queries.with_splits(data, settings, guards)
    cohort = _cases(data, settings, guards, earlier)
    folds = queries.folds_of(data, cohort, settings)
    largest = queries.require_examples(cohort, folds, settings)
    aligning.require_alignable(cohort, folds, settings, methods)
    settings = settings.with_defaults(k=tuple(k for k in DEFAULT_K if k <= largest))
    methods.require_categories(cohort.pool)
    imported = read_imported(settings, data, cohort.queries, earlier, taken=methods.baselines)
    labelling = Labelling.of(data, cohort.queries, settings, guards)

    assert settings.example_words and settings.max_new_tokens
    has_views = data.sources.slides and (cohort.saved is None or cohort.saved.views)
    materials = Materials(
        methods=methods,
        templates=inputs.templates,
        example_words=settings.example_words,
        max_new_tokens=settings.max_new_tokens,
        views={} if has_views else None,
        fields=read_fields(data, settings.fields or ()),
    )
    models = inputs.models
    earlier.require_same_models(models.records(materials, earlier.models))
    features = list(data.feature_sets) if len(data.feature_sets) > 1 else [None]
    baselines = grid.baseline_arms(settings, methods, features)
    asked = grid.model_arms(models.tested, settings, materials, features)

    cohort = _with_vectors(cohort, data, settings, models, inputs.checkpoints, guards)
    earlier.require_same_features(cohort.origin)
    others = KeptArms.unasked(earlier, [*baselines, *asked, *imported.arms], features)
    cohort, pools, jobs = _with_examples(cohort, data, settings, materials, asked, others, views)
    materials = replace(materials, bags=cohort.bags, views=cohort.views if has_views else None)
    baselines = aligning.possible_baselines(baselines, pools, methods)
    present = Present(cohort, pools, materials, models, settings, earlier.folder)
    kept = others.up_to_date(present)
    arms = _table([*baselines, *imported.arms, *asked, *kept.arms], earlier)
    return Plan(
        data=data,
        settings=settings,
        scorer=inputs.scorer,
        earlier=earlier,
        cohort=cohort,
        pools=pools,
        present=present,
        models=models,
        materials=materials,
        arms=arms,
        baselines=baselines,
        jobs=jobs,
        imported=imported,
        kept=kept,
        labelling=labelling,
    )


def _cases(
    data: Dataset, settings: Settings, guards: Sequence[Checkpoint], earlier: Earlier
) -> Cohort:
    chosen, notes = queries.choose_queries(data, settings, guards, earlier.config.query_ids)
    earlier.require_queries_kept(chosen, data)
    data = replace(data, notes=(*data.notes, *notes))
    if settings.pool is None:
        return Cohort.of(data, chosen)
    saved, source = open_index(settings.pool), data.sources.features or data.sources.slides
    note = f"The examples come from another cohort: the index {saved.folder.name}."
    cohort = Cohort.of(replace(data, notes=(*data.notes, note)), chosen, pool=())
    return beside_index(cohort, data.store, saved, settings, source)


def _with_vectors(
    cohort: Cohort,
    data: Dataset,
    settings: Settings,
    models: Models,
    checkpoints: Sequence[Checkpoint],
    guards: Sequence[Checkpoint],
) -> Cohort:
    if cohort.saved is None:
        cohort = cohort.with_vectors(data, settings).with_other_features(data, settings)
    trained.require_features(cohort, checkpoints)
    cohort = trained.unseen_once_embedded(cohort, data, guards, settings)
    if settings.retrieve_by == "tokens":
        cohort = cohort.with_token_vectors(trained.token_source(models.tested))
    return cohort


def _with_examples(
    cohort: Cohort,
    data: Dataset,
    settings: Settings,
    materials: Materials,
    arms: Sequence[Arm],
    others: KeptArms,
    views: Path | None,
) -> tuple[Cohort, Pools, list[Job]]:
    """An example whose view fails leaves the pool, and all are chosen again, so k still come."""
    while True:
        folds = queries.folds_of(data, cohort, settings)
        queries.require_examples(cohort, folds, settings)
        aligning.require_alignable(cohort, folds, settings, materials.methods)
        pools = cohort.pools(settings, folds=folds, fields=materials.fields or {})
        jobs = make_jobs(arms, pools, materials.methods, settings.repeats or 1)
        shown = [c for job in jobs if job.arm.visual_mode == "pixels" for c in job.cases_shown()]
        shown += (
            others.cases_shown([*cohort.pool, *cohort.queries])
            if materials.views is not None
            else []
        )
        failed = len(cohort.failures)
        if shown:
            options = cohort.saved.view_options if cohort.saved else settings.view_options()
            cohort = cohort.with_views(shown, into=views, mpp=settings.mpp, **options)
        if len(cohort.failures) == failed:
            return cohort, pools, jobs


def _table(arms: Sequence[Arm], earlier: Earlier) -> dict[Arm, Arm]:
    """Arms keep their places from one run to the next."""
    places = {record.axes: place for place, record in enumerate(earlier.config.arms)}
    return {arm: arm for arm in named(sorted(arms, key=lambda arm: places.get(arm, len(places))))}
