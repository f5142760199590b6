"""The metric `judge`: any backbone rates a prediction against its reference."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import Statistics, mean_of

if TYPE_CHECKING:
    from icl_eval.ratings.judge_model import Rater


class Judge:
    """The template's lowest rating scores 0, and its highest 1."""

    scales: ClassVar = {"judge": Scale("judge")}
    options = ("judge", "judge_prompt", "judge_tokens", "judge_base_url")
    whole_text = True

    def __init__(self) -> None:
        self._opened: Rater | None = None

    def signature(self, rules: Rules) -> str:
        return self._rater(rules).signature

    def measure(self, pairs: Pairs) -> Mapping[str, Statistics]:
        texts = zip(pairs.predictions, pairs.references, strict=True)
        written = [pair for pair in texts if pair[0].strip()]
        scores, notes = self._rater(pairs.rules).rate(written)
        pairs.notes.extend(notes)
        rated = iter(scores)
        values = [next(rated) if text.strip() else 0 for text in pairs.predictions]
        return {"judge": mean_of(values, partial=True)}

    def _rater(self, rules: Rules) -> "Rater":
        # Looking up any metric's key loads this file, and must not wait for the backbones.
        from icl_eval.ratings.judge_model import Rater

        self._opened = self._opened or Rater(rules)
        return self._opened
