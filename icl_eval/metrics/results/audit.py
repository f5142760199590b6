"""Figures that show when a good score comes from a template, from copying or from one answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.metrics.statistics.totals import Integers, Statistics, mean_of
from icl_eval.metrics.text.ngrams import REMEMBERED_TEXTS, ngram_hashes

COPIED_ORDER = 4
SHARES = ("same_hospital", "same_category", "copied", "zero_bleu4")


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    # Means over cases; None where there are no examples or the value is unknown.
    same_hospital: Estimate | None
    same_category: Estimate | None
    copied: Estimate | None
    zero_bleu4: Estimate | None  # None under corpus BLEU, which has no score for a case.
    distinct: float
    # Counts of cases.
    empty: int
    refusals: int
    capped: int  # Ended by the token cap.
    capped_early: int  # Of those, the ones shorter than the protocol's cut.


def copied_share(prediction: str, examples: Sequence[str]) -> float | None:
    """The share of the prediction's 4-grams found in the examples; None if either has none."""
    grams = ngram_hashes(prediction.split(), COPIED_ORDER)
    if not examples or not len(grams):
        return None
    found = np.zeros(len(grams), dtype=bool)
    for shown in map(_example_grams, examples):
        found |= np.searchsorted(shown, grams, side="right") > np.searchsorted(shown, grams)
    return float(found.mean())


def share_statistics(
    rows: Sequence[Prediction], metrics: Mapping[str, Statistics], scorer: Scorer
) -> dict[str, Statistics]:
    """Those of SHARES that are known for an arm."""
    shares: dict[str, list[float | None]] = {
        "same_hospital": [row.same_hospital for row in rows],
        "same_category": [row.same_category for row in rows],
        "copied": [row.copied for row in rows],
    }
    if "bleu4" in metrics and scorer.protocol.variants == "nltk":
        shares["zero_bleu4"] = (metrics["bleu4"].per_case == 0).tolist()
    return {
        name: mean_of(np.array(values, dtype=np.float64))
        for name, values in shares.items()
        if any(value is not None for value in values)
    }


def audit_arm(
    rows: Sequence[Prediction], estimates: Mapping[str, Estimate], scorer: Scorer
) -> Audit:
    capped = [row for row in rows if row.finish == "length"]
    return Audit(
        **{name: estimates.get(name) for name in SHARES},
        distinct=len({row.prediction.strip() for row in rows}) / len(rows),
        empty=sum(not row.prediction.strip() for row in rows),
        refusals=sum(row.finish == "refusal" for row in rows),
        capped=len(capped),
        capped_early=sum(not scorer.fills_cut(row.prediction) for row in capped),
    )


@lru_cache(maxsize=REMEMBERED_TEXTS)
def _example_grams(text: str) -> Integers:
    return ngram_hashes(text.split(), COPIED_ORDER)
