"""A finished run as Python sees it, whether just made or loaded from its folder."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from icl_eval.report.drawing import draw_ladder, draw_plot
from icl_eval.report.page.opening import Opening
from icl_eval.report.page.rendering import render
from icl_eval.report.phrases import split_metrics
from icl_eval.report.plots import plan_plot, varied_axes
from icl_eval.report.tables import scores_table
from icl_eval.report.verdict import Verdict, find_verdict
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import Rows, Run, prediction_lines
from icl_eval.support.files import StrPath

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Run):
    @classmethod
    def of(cls, rows: Rows, **more: Any) -> Self:
        return cls(**{part.name: getattr(rows, part.name) for part in fields(rows)} | more)

    @property
    def verdict(self) -> Verdict:
        return find_verdict(self.scores)

    def table(self) -> "pd.DataFrame":
        """A row for each arm."""
        return self.scores.table()

    def per_case(self) -> "pd.DataFrame":
        """The scores, with a row for each arm and case."""
        return self.scores.per_case()

    def comparisons(self) -> "pd.DataFrame":
        """The paired tests, with a row for each pair of arms and metric."""
        return self.scores.tests()

    def retrieval(self) -> "pd.DataFrame":
        """Precision at k for category and hospital, with a row for each selector and k."""
        return self.scores.retrieval_quality()

    def rows(self) -> "pd.DataFrame":
        """The lines of predictions.jsonl."""
        return self.scores.marked_frame(list(prediction_lines(self.predictions)))

    def plot(self, metric: str | None = None, *, along: str | None = None) -> "Figure":
        """A metric, by default the primary one, along an axis, by default the first that varies.

        The axes are k, selector, prompt, order, pool_size, features and temperature. "ladder" draws
        where the best arm's score comes from.
        """
        from icl_eval.report.figures import as_figure  # matplotlib is slow to import.

        scores, key = self.scores, metric or self.scores.primary
        if along == "ladder":
            return as_figure(draw_ladder(scores, scores[self.verdict.subject], key))
        plot = plan_plot(scores, along or [*varied_axes(scores), "k"][0])
        return as_figure(draw_plot(scores, plot, key))

    def _repr_html_(self) -> str:
        """It has no script, and its styles touch nothing outside it."""
        scores, (main, _) = self.scores, split_metrics(self.scores)
        plots = [plan_plot(scores, along) for along in varied_axes(scores)[:1]]
        return render(
            "notebook.html",
            scores=scores,
            opening=Opening.of(scores),
            table=scores_table(scores, main),
            drawings=[draw_plot(scores, plot, key) for plot in plots for key in main],
        )


def load_run(folder: StrPath) -> Result:
    """What `evaluate` returned. It needs no data, model or plug-in."""
    return Result.of(RunFolder(folder).read())
