"""Scores as Jupyter shows them."""

from icl_eval.metrics.results.scoring import Scores
from icl_eval.report.answer import find_answer
from icl_eval.report.page.rendering import render
from icl_eval.report.plots import plot_metric
from icl_eval.report.tables import scores_table
from icl_eval.report.wording import split_metrics


def scores_html(scores: Scores) -> str:
    """A fragment for `_repr_html_`. It has no script, and its styles touch nothing outside it."""
    main, _ = split_metrics(scores)
    return render(
        "notebook.html",
        scores=scores,
        answer=find_answer(scores),
        table=scores_table(scores, main),
        plots=[plot_metric(scores, key) for key in main],
    )
