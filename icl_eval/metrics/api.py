"""Scoring from Python: lists of strings, and single pairs."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from icl_eval.data.arm import Arm
from icl_eval.data.identity.patients import infer_patients
from icl_eval.data.prediction import Prediction
from icl_eval.data.tables import cell_text
from icl_eval.metrics.results.notes import ONE_PATIENT
from icl_eval.metrics.results.schema import Scores
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

if TYPE_CHECKING:
    import pandas as pd

CARD_METRICS = ("bleu4", "meteor", "rouge_l", "fact_ent")
log = logging.getLogger(__name__)


class ScoreOptions(TypedDict, total=False):
    """The keywords of `Scorer`."""

    protocol: str
    metrics: Any
    primary: Any
    length: int | Sequence[int] | Sequence[str] | None
    vocabulary: StrPath | None
    ner: str | None
    bertscore_model: StrPath | None
    bertscore_layer: int | None
    judge: Any
    judge_prompt: StrPath | None
    judge_tokens: int | None
    judge_base_url: str | None
    seed: int
    base_url: str | None
    concurrency: int
    timeout: float
    device: str | None
    dtype: str | None
    trust_remote_code: bool


class MetricScores(dict[str, Estimate]):
    """An estimate for each metric key. `details` has the per-case scores, audit and sweep."""

    def __init__(self, details: Scores) -> None:
        super().__init__(details.arms[0].metrics)
        self.details = details
        self.signature = details.signature
        self.notes = details.notes


def score(
    predictions: Iterable[str],
    references: Iterable[str],
    *,
    patients: Iterable[object] | None = None,
    **options: Unpack[ScoreOptions],
) -> MetricScores:
    """Score each prediction against the reference at the same place.

    Intervals resample `patients`; without them, cases with the same long reference are one patient.
    """
    scorer = Scorer(**options)
    scores = score_arms(_rows(predictions, references, patients), scorer)
    for note in scores.notes:
        log.warning("%s", note)
    return MetricScores(scores)


def compute_metrics(generated: str, reference: str) -> dict[str, float]:
    """BLEU-4, METEOR, ROUGE-L and fact_ENT of one pair, under the protocol first100."""
    scores = score_arms(_rows([generated], [reference], None), Scorer(metrics=CARD_METRICS))
    for note in scores.notes:
        if note != ONE_PATIENT:
            log.warning("%s", note)
    return {scores.scales[key].title: scores.arms[0].metrics[key].value for key in CARD_METRICS}


def extract(
    source: StrPath | Mapping[str, str] | Iterable[str], *, spans: bool = False
) -> "pd.DataFrame":
    """The findings that each report states, from a file or texts. `spans` adds their sources."""
    from icl_eval.metrics.clinical import table

    return table.extract(source, spans=spans)


def _rows(
    predictions: Iterable[str], references: Iterable[str], patients: Iterable[object] | None
) -> list[Prediction]:
    ours, theirs = _texts(predictions, "predictions"), _texts(references, "references")
    stated = [""] * len(ours) if patients is None else list(map(cell_text, patients))
    for name, values in (("references", theirs), ("patients", stated)):
        if len(values) != len(ours):
            raise InputError(
                f"There are {len(ours)} predictions but {len(values)} {name}. Give one for each."
            )
    arm = Arm(name="predictions", method="predictions")
    ids = [f"item {place}" for place in range(len(ours))]
    return [
        Prediction(axes=arm, id=id, prediction=text, reference=truth, patient=patient)
        for id, text, truth, patient in zip(
            ids, ours, theirs, infer_patients(ids, theirs, stated), strict=True
        )
    ]


def _texts(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, str | Mapping):
        raise InputError(f"{name} must be a list of strings, not a {type(values).__name__}.")
    texts = list(values)
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"{name}[{place}] is a {type(text).__name__}. Give a string.")
    return texts
