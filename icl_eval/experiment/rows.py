"""Builds the lines of predictions.jsonl, each with its audit, and those of cases.jsonl."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.backbones.protocol import Generation
from icl_eval.data.arm import Arm
from icl_eval.data.case import Case
from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.experiment.cohort import Cohort
from icl_eval.methods.baselines import hand_in
from icl_eval.methods.controls import CONTROLS
from icl_eval.methods.parts import Methods
from icl_eval.methods.pipeline import Materials, Outcome
from icl_eval.metrics.protocols import first_words
from icl_eval.metrics.results.audit import copied_share
from icl_eval.metrics.scorer import Scorer
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.retriever import Examples
from icl_eval.runs.schema import CaseRecord

Row = Prediction | FailedCase


def baseline_rows(
    arm: Arm, pools: Pools, methods: Methods, scorer: Scorer, repeats: int
) -> list[Prediction]:
    """It hands in no more of a report than a model is shown and may write."""
    method, limit = arm.method or "", arm.word_limit or 0

    def draw(repeat: int) -> Iterator[tuple[Case, str, Examples]]:
        if arm.kind == "control":
            for case, examples in CONTROLS[method](arm, pools, scorer, limit, repeat):
                yield case, examples[0].case.report, examples
        else:
            for case in pools.queries:
                yield case, *hand_in(methods.baselines[method], *pools.offer(arm, case, repeat))

    draws = [list(draw(0))]
    for repeat in range(1, repeats):
        draws.append(list(draw(repeat)))
        if repeat == 1 and draws[1] in (draws[0], []):  # There is no chance in it.
            draws.pop()
            break
    return [
        make_row(arm, case, first_words(text, limit), examples, pools, repeat=repeat)
        for repeat, drawn in enumerate(draws)
        for case, text, examples in drawn
    ]


def model_row(arm: Arm, outcome: Outcome, pools: Pools) -> Prediction:
    job, examples, answer = outcome
    assert isinstance(answer, Generation), "A failure is never a row."
    return make_row(
        arm,
        job.query,
        answer.text,
        examples,
        pools,
        repeat=job.repeat,
        finish=answer.finish,
        thoughts=answer.thoughts,
        shown_slide=None if job.slide is job.query else job.slide.id,
        prompt_tokens=answer.prompt_tokens,
        output_tokens=answer.output_tokens,
        answer=answer.id,
    )


def make_row(
    arm: Arm, query: Case, text: str, examples: Examples, pools: Pools, **more: Any
) -> Prediction:
    cases = [example.case for example in examples]
    return Prediction(
        axes=arm,
        id=query.id,
        prediction=text,
        reference=query.report,
        examples=tuple(case.id for case in cases),
        similarities=tuple(example.similarity for example in examples),
        patient=query.patient,
        hospital=query.hospital,
        category=query.category,
        fold=pools.folds.get(query.id),
        same_hospital=shared(query.hospital, [case.hospital for case in cases]),
        same_category=shared(query.category, [case.category for case in cases]),
        copied=copied_share(first_words(text, arm.word_limit), [case.report for case in cases]),
        **more,
    )


def with_case(row: Prediction, query: Case) -> Prediction:
    """An earlier row, against its case as it is now."""
    facts = {name: getattr(query, name) for name in ("patient", "hospital", "category")}
    return replace(row, reference=query.report, **facts)


def case_record(case: Case, cohort: Cohort, materials: Materials) -> CaseRecord:
    return CaseRecord(
        id=case.id,
        report=case.report,
        hospital=case.hospital,
        category=case.category,
        views=[view.name for view in cohort.views.get(case.id, ())],
        fields=dict((materials.fields or {}).get(case.id, {})),
        vector=vector_digest(case.slide_vectors) if case.slide_vectors else None,
    )


def vector_digest(vectors: Sequence[NDArray[Any]]) -> str:
    """Of the upper half of each number, so that another machine's rounding is seldom a change."""
    hasher = hashlib.sha256()
    for vector in vectors:
        hasher.update((np.asarray(vector, np.float32).view(np.uint32) >> 16).tobytes())
    return hasher.hexdigest()[:16]


def shared(own: str | None, others: Sequence[str | None]) -> float | None:
    """The share of the known `others` that are the same as `own`."""
    known = [other for other in others if other is not None]
    return known.count(own) / len(known) if own is not None and known else None
