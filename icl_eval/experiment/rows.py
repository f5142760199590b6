"""Builds the lines of predictions.jsonl, each with its audit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import read_predictions
from icl_eval.metrics.audit import copied_share
from icl_eval.retrieval.selection import Examples
from icl_eval.support.errors import InputError, some


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedCase:
    """A line of failures.jsonl."""

    id: str
    arm: str | None  # None: the case's own files failed, so it is in no arm.
    reason: str


def make_row(arm: str, query: Case, text: str, examples: Examples = (), **more: Any) -> Prediction:
    cases = [example.case for example in examples]
    return Prediction(
        arm=arm,
        id=query.id,
        prediction=text,
        reference=query.report,
        examples=tuple(case.id for case in cases),
        similarities=tuple(example.similarity for example in examples),
        patient=query.patient,
        hospital=query.hospital,
        category=query.category,
        same_hospital=_share(query.hospital, [case.hospital for case in cases]),
        same_category=_share(query.category, [case.category for case in cases]),
        copied=copied_share(text, [case.report for case in cases]) if cases else None,
        **more,
    )


def read_imported(path: Path, data: Dataset, queries: Sequence[Case]) -> dict[str, dict[str, str]]:
    """Another system's reports, by arm and id. They must cover every query."""
    arms: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_predictions(path, references=data.cases):
        arms[row.arm if row.arm == path.stem else f"{path.stem}:{row.arm}"][row.id] = row.prediction
    for arm, texts in arms.items():
        if missing := [query.id for query in queries if query.id not in texts]:
            raise InputError(
                f"{path}: '{arm}' has no prediction for {some(missing)}. "
                "Add a row for each query; leave it empty where the system wrote nothing."
            )
    return arms


def _share(own: str | None, others: Sequence[str | None]) -> float | None:
    known = [other for other in others if other is not None]
    return known.count(own) / len(known) if own is not None and known else None
