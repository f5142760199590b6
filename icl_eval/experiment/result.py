"""What a run returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from icl_eval.data.prediction import Prediction
from icl_eval.experiment.rows import FailedCase
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.scoring import Scores
from icl_eval.report.notebook import scores_html

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    folder: Path | None
    scores: Scores = field(repr=False)
    labels: LabelScores | None = field(repr=False)  # With `label=`.
    predictions: tuple[Prediction, ...] = field(repr=False)
    failures: tuple[FailedCase, ...] = field(repr=False)

    def table(self) -> "pd.DataFrame":
        """A row for each arm."""
        return self.scores.table()

    def _repr_html_(self) -> str:
        return scores_html(self.scores)
