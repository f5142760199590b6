"""Which cases are the queries of a run, and where their examples come from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.folds import draw_folds, sample
from icl_eval.data.splits import apply_splits
from icl_eval.experiment import trained
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.settings import Settings
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.pools import pool_parts
from icl_eval.retrieval.vectors import identified
from icl_eval.support.errors import InputError, count


def require_sensible(data: Dataset, settings: Settings) -> None:
    """Refuse settings that contradict each other, before anything is read."""
    several, by_tokens = len(data.feature_sets) > 1, settings.retrieve_by == "tokens"
    for clashes, message in (
        (settings.folds and data.sources.splits, "--folds makes its own splits. Drop --splits."),
        (settings.folds and settings.queries == "val", "--folds has no val split. Drop --queries."),
        (settings.folds and settings.pool, "--folds divides one cohort, and --pool is another."),
        (settings.pool and several, "A saved index has one set of features. Give one --features."),
        (by_tokens and several, "--retrieve-by tokens uses one set of features. Give one."),
        (by_tokens and settings.pool, "A saved index is searched by features, not by tokens."),
    ):
        if clashes:
            raise InputError(message)
    smallest = min(filter(None, settings.pool_size or ()), default=None)
    if smallest and settings.k and smallest < max(settings.k):
        raise InputError(
            f"--pool-size {smallest} is under k = {max(settings.k)}. Raise it, or lower --k."
        )


def with_splits(data: Dataset, settings: Settings, checkpoints: Sequence[Checkpoint]) -> Dataset:
    """The dataset with its slides identified, and split as this run will use it."""
    assert settings.split_seed is not None
    if data.has_drawn_splits and settings.split_seed != data.sources.seed:
        cases, _ = apply_splits(
            list(data.cases), data.sources.splits or "", seed=settings.split_seed
        )
        data = replace(
            data, cases=tuple(cases), sources=replace(data.sources, seed=settings.split_seed)
        )
    data = identified(data)
    if not settings.folds:
        return trained.with_trained_split(data, checkpoints)
    unit = "hospital" if settings.exclude == "hospital" else "patient"
    note = f"{settings.folds} folds by {unit}: each case's examples come from the other folds."
    note += " The table's own splits are not used." if data.has_splits else ""
    cases = [replace(case, split=None) for case in data.cases]
    return replace(data, cases=tuple(cases), notes=(*data.notes, note))


def choose_queries(
    data: Dataset, settings: Settings, checkpoints: Sequence[Checkpoint], kept: Sequence[str]
) -> tuple[list[Case], list[str]]:
    """With notes on them. `kept` are the ids that the run folder has already."""
    queries, notes = trained.unseen_queries(data, checkpoints, settings)
    chosen = sample(queries, settings.limit, seed=settings.split_seed or 0, kept=kept)
    if not (data.has_splits or settings.folds or settings.pool):
        notes.append("There are no splits: every case is a query, and the pool is everyone else.")
    return chosen, notes


def folds_of(data: Dataset, cohort: Cohort, settings: Settings) -> dict[str, int]:
    """From all the cases, so that one whose file fails moves no other to another fold."""
    if not settings.folds:
        return {}
    known = {case.id: case for case in (*cohort.pool, *cohort.queries)}
    return draw_folds(
        [known.get(case.id, case) for case in data.cases],
        settings.folds,
        by_hospital=settings.exclude == "hospital",
        seed=settings.split_seed or 0,
    )


def require_examples(cohort: Cohort, folds: Mapping[str, int], settings: Settings) -> int:
    """The largest k that every query can be given. A larger one among the settings is refused."""
    largest = len(cohort.pool)
    for size in settings.pool_size or [None]:
        for places, queries in pool_parts(cohort.pool, cohort.queries, folds, size, settings.seed):
            if size and len(places) < size:
                whose = "A fold's pool" if folds else "The pool"
                raise InputError(
                    f"--pool-size {size} is too large. {whose} has {count(len(places), 'case')}; "
                    "write `all` for the whole of it."
                )
            exclusions = Exclusions([cohort.pool[at] for at in places], queries, settings.exclude)
            exclusions.require(max(settings.k or [1]))
            largest = min(largest, int(exclusions.available().min()))
    return largest
