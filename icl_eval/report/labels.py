"""A slide-level task's scores on standard output."""

from collections.abc import Iterator, Sequence

from icl_eval.metrics.labels.scores import MEASURES, LabelScores
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.report.layout import Line, paragraph, table
from icl_eval.report.wording import NOT_APPLICABLE, interval, sample_size
from icl_eval.support.errors import count, some

TITLES = ("precision", "recall", "F1")


def print_label_scores(scores: LabelScores) -> None:
    classes = some((f"{name} {cases}" for name, cases in scores.classes.items()), 8)
    marks = paragraph(f"! {scores.warning}") if scores.warning else []
    over_all: list[Line] = []
    answered: list[Line] = []
    for arm in scores.arms:
        over_all += _lines(arm.arm, [arm.coverage, *(arm.all[name] for name in MEASURES)])
        if arm.coverage.value < 1:
            answered += _lines(arm.arm, [arm.coverage, *map(arm.answered.get, MEASURES)])
    titles = Line("arm", ["coverage", *TITLES])
    lines = [
        *paragraph(
            f"Label '{scores.column}' on {sample_size(scores.n, scores.patients)} ({classes}): "
            "macro averages with 95% intervals. No answer counts as a miss."
        ),
        *marks,
        *table(titles, over_all),
    ]
    if answered:
        title = "Over the answered cases alone, which differ by arm"
        lines += ["", *paragraph(title), *marks, *table(titles, answered)]
    if scores.left_out:
        left_out = count(scores.left_out, "case")
        lines += paragraph(f"* Left out, having no label or missing from an arm: {left_out}.")
    print("\n".join(lines))


def _lines(arm: str, estimates: Sequence[Estimate | None]) -> Iterator[Line]:
    yield Line(arm, [f"{each.value:.3f}" if each else NOT_APPLICABLE for each in estimates])
    if any(intervals := [interval(each) if each else "" for each in estimates]):
        yield Line("", intervals)
