"""What a checkpoint demands of a run: its split, unseen patients and its own kind of features."""

from collections.abc import Sequence
from dataclasses import replace

from icl_eval.backbones.protocol import Model
from icl_eval.data.case import Case, Split
from icl_eval.data.dataset import Dataset
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.settings import Settings
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.support.errors import InputError, count, some


def with_trained_split(data: Dataset, checkpoints: Sequence[Checkpoint]) -> Dataset:
    """Unless --splits says otherwise, cases keep the split that they had in training."""
    for checkpoint in checkpoints if data.sources.splits is None else ():
        known = checkpoint.splits_of(data.cases)
        if any(known):
            unknown: Split | None = None if data.has_splits else "test"
            cases = [
                replace(case, split=split or case.split or unknown)
                for case, split in zip(data.cases, known, strict=True)
            ]
            note = f"The splits are those that {checkpoint.folder} was trained with."
            changed = cases != list(data.cases)
            return replace(data, cases=tuple(cases), notes=(*data.notes, note)) if changed else data
    return data


def unseen_queries(
    data: Dataset, checkpoints: Sequence[Checkpoint], settings: Settings
) -> tuple[Sequence[Case], list[str]]:
    """The queries that may be scored, and notes on any that a checkpoint was trained on."""
    return _unseen(data.split(settings.queries), data.cases, checkpoints, settings)


def unseen_once_embedded(
    cohort: Cohort, data: Dataset, checkpoints: Sequence[Checkpoint], settings: Settings
) -> Cohort:
    """Without --features, a training slide under a new name shows only once it is embedded."""
    if data.store is not None:
        return cohort
    everyone = [*cohort.pool, *cohort.queries]
    queries, notes = _unseen(cohort.queries, everyone, checkpoints, settings)
    new = [note for note in notes if note not in cohort.notes]
    return replace(cohort, queries=tuple(queries), notes=(*cohort.notes, *new))


def _unseen(
    queries: Sequence[Case],
    everyone: Sequence[Case],
    checkpoints: Sequence[Checkpoint],
    settings: Settings,
) -> tuple[Sequence[Case], list[str]]:
    notes = []
    for checkpoint in checkpoints:
        hospitals = checkpoint.seen_hospitals(queries) if settings.exclude == "hospital" else []
        if hospitals:
            notes.append(
                f"{checkpoint.folder} was trained on reports from the queries' hospitals "
                f"({some(hospitals)}), which --exclude hospital keeps from the other arms."
            )
        seen = checkpoint.seen(queries, everyone)
        if not seen:
            continue
        patients = list(dict.fromkeys(case.patient for case in seen))
        fact = f"{checkpoint.folder} was trained on {count(len(patients), 'query patient')}"
        if settings.unseen_only and len(seen) < len(queries):
            barred = set(patients)
            queries = [case for case in queries if case.patient not in barred]
            notes.append(f"{fact}, who are left out.")
        elif settings.exclude == "self" and not settings.unseen_only:
            notes.append(f"{fact}, so its scores are inflated.")
        else:
            raise InputError(
                f"{fact} ({some(patients, 3)}). Leave --splits out to use its own split, add "
                "--unseen-only to skip them, or --exclude self to score them with a warning."
            )
    return queries, notes


def require_features(cohort: Cohort, checkpoints: Sequence[Checkpoint]) -> None:
    first = cohort.queries[0]
    example = str((first.features or first.slides)[0])
    for checkpoint in checkpoints:
        checkpoint.require_features(len(cohort.vectors[first.id]), cohort.origin, example)


def token_source(models: Sequence[Model]) -> Model:
    for model in models:
        if model.checkpoint and model.checkpoint.manifest.kind == "pathgenic":
            return model
    raise InputError("--retrieve-by tokens needs a PathGenIC checkpoint as a --model.")
