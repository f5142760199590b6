"""Chooses the examples of every arm and query."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from icl_eval.experiment.arms import Arm
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.settings import Settings
from icl_eval.experiment.sweep import Task
from icl_eval.methods.model_free import CONSENSUS_NEIGHBOURS
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.selection import Retriever


def make_tasks(
    cohort: Cohort,
    arms: Sequence[Arm],
    settings: Settings,
    *,
    pixel_models: Collection[str],
    views: Path | None,
) -> tuple[Cohort, Retriever, list[Task]]:
    """An example whose view fails leaves the pool, and all are chosen again, so k still come."""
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
        tasks = _tasks(retriever, arms)
        shown = [
            case
            for task in tasks
            if task.arm.model in pixel_models
            for case in (
                task.query,
                *(example.case for example in task.examples),
                *(e.case for e in task.neighbours[:1] if "feedback" in task.arm.context),
            )
        ]
        failed = len(cohort.failures)
        if shown:
            options = settings.view_options()
            cohort = cohort.with_views(shown, into=views, mpp=settings.mpp, **options)
        if len(cohort.failures) == failed:
            return cohort, retriever, tasks


def _tasks(retriever: Retriever, arms: Sequence[Arm]) -> list[Task]:
    """A query's tasks lie together, so that a backbone can share their prefixes."""
    select = cache(retriever.select)
    tasks = []
    for number, query in enumerate(retriever.queries):
        for arm in arms:
            # Context follows the selector, so that a random arm owes nothing to retrieval.
            selector = arm.selector or "nearest"
            examples = select(selector, arm.k)[number]
            neighbours = examples
            if arm.context or arm.decode == "consensus":
                wider = select(selector, CONSENSUS_NEIGHBOURS)[number]
                neighbours += tuple(example for example in wider if example not in examples)
            tasks.append(Task(arm=arm, query=query, examples=examples, neighbours=neighbours))
    return tasks
