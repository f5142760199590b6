"""Figures that show when a good score comes from a template, from copying or from one answer."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from icl_eval.metrics.results.cases import ArmRows
from icl_eval.metrics.results.schema import SHARES, Audit
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.metrics.statistics.totals import Integers, Statistics, mean_of
from icl_eval.metrics.text.ngrams import REMEMBERED_TEXTS, ngram_hashes

COPIED_ORDER = 4


def copied_share(prediction: str, examples: Sequence[str]) -> float | None:
    """The share of the prediction's 4-grams found in the examples; None if either has none."""
    if not examples or not len(grams := _grams(prediction)):
        return None
    found = np.zeros(len(grams), dtype=bool)
    for shown in map(_grams, examples):
        found |= np.searchsorted(shown, grams, side="right") > np.searchsorted(shown, grams)
    return float(found.mean())


def share_statistics(
    own: ArmRows, metrics: Mapping[str, Statistics], scorer: Scorer
) -> dict[str, Statistics]:
    """Those of SHARES that are known for an arm. `metrics` and the result have a row a row."""
    shares = {name: [getattr(row, name) for row in own.rows] for name in SHARES[:3]}
    if "bleu4" in metrics and not scorer.protocol.is_coco:
        shares["zero_bleu4"] = (metrics["bleu4"].per_case == 0).tolist()
    return {
        name: mean_of(values)
        for name, values in shares.items()
        if any(value is not None for value in values)
    }


def audit_arm(
    own: ArmRows, estimates: Mapping[str, Estimate], scorer: Scorer, word_limit: int | None
) -> Audit:
    capped = [row.prediction for row in own.rows if row.finish == "length"]
    first = [row.prediction.strip() for row in own.rows if row.repeat == own.rows[0].repeat]

    def is_early(text: str) -> bool:
        return len(text.split()) < word_limit if word_limit else not scorer.fills_cut(text)

    return Audit(
        **{name: estimates.get(name) for name in SHARES},
        distinct=len(set(first)) / len(first),
        empty=sum(not row.prediction.strip() for row in own.rows),
        refusals=sum(row.finish == "refusal" for row in own.rows),
        capped=len(capped),
        capped_early=sum(map(is_early, capped)),
    )


@lru_cache(maxsize=REMEMBERED_TEXTS)
def _grams(text: str) -> Integers:
    return ngram_hashes(text.split(), [COPIED_ORDER])[0]
