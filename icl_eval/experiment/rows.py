"""Builds the lines of predictions.jsonl, each with its audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icl_eval.data.case import Case
from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.audit import copied_share
from icl_eval.retrieval.selection import Examples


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


def _share(own: str | None, others: Sequence[str | None]) -> float | None:
    known = [other for other in others if other is not None]
    return known.count(own) / len(known) if own is not None and known else None
