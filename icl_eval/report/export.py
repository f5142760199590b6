"""A run's tables and plots as files for a paper."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.comparisons import verdict_metrics
from icl_eval.metrics.results.schema import Audit, Scores, flat
from icl_eval.report import tables
from icl_eval.report.attribution import ladder
from icl_eval.report.drawing import Drawing, draw_ladder, draw_plot
from icl_eval.report.figures import save_drawing
from icl_eval.report.markup import latex, markdown
from icl_eval.report.phrases import split_metrics
from icl_eval.report.plots import plan_plot, varied_axes
from icl_eval.report.verdict import find_verdict
from icl_eval.support.files import write_text
from icl_eval.support.spreadsheet import write_csv

if TYPE_CHECKING:
    import pandas as pd


def export_scores(scores: Scores, labels: LabelScores | None, folder: Path) -> None:
    """Markdown and LaTeX hold the main metrics, rounded. CSV holds all of them in full."""
    for name, table, frame in _tables(scores, labels):
        write_text(folder / f"{name}.md", markdown(table, scores.signature))
        write_text(folder / f"{name}.tex", latex(table, scores.signature))
        write_csv(frame, folder / f"{name}.csv")
    for key, ending, drawing in _drawings(scores):
        name = re.sub(r"[^\w.-]+", "_", key) + ending
        save_drawing(drawing, [folder / f"{name}.{kind}" for kind in ("svg", "pdf")])


def _drawings(scores: Scores) -> Iterator[tuple[str, str, Drawing]]:
    """Every metric along k, the main ones along each other axis, and the verdict's as a ladder."""
    main, _ = split_metrics(scores)
    for along in dict.fromkeys(["k", *varied_axes(scores)]):
        plot = plan_plot(scores, along)
        for key in scores.scales if along == "k" else main:
            yield key, "" if along == "k" else f"-by-{along}", draw_plot(scores, plot, key)
    subject = scores[find_verdict(scores).subject]
    if len(ladder(scores, subject)) > 1:
        for key in verdict_metrics(scores.primary, scores.scales):
            yield key, "-ladder", draw_ladder(scores, subject, key)


def _tables(
    scores: Scores, labels: LabelScores | None
) -> Iterator[tuple[str, tables.Table, "pd.DataFrame"]]:
    main, _ = split_metrics(scores)
    yield "scores", tables.scores_table(scores, main), scores.table()
    audit = ["arm", "visual_mode", *Audit.model_fields]
    yield "audit", tables.audit_table(scores), scores.marked_frame(scores.table()[audit])
    if scores.comparisons:
        yield "comparisons", tables.comparisons_table(scores, scores.primary), scores.tests()
    subject = scores[find_verdict(scores).subject]
    if len(rungs := ladder(scores, subject)) > 1:
        rows = [
            {"rung": name, "arm": r.arm.name, "n": r.n} | flat(r.metrics)
            for name, r in rungs.items()
        ]
        yield "ladder", tables.ladder_table(scores, subject, main), scores.marked_frame(rows)
    if scores.retrieval:
        yield "retrieval", tables.retrieval_table(scores), scores.retrieval_quality()
    if labels:
        yield "labels", tables.labels_table(scores, labels), scores.marked_frame(labels.table())
    for by, parts in tables.breakdowns(scores).items():
        if parts:
            frame = _by_length(scores) if by == "length" else scores.by(by)
            yield f"by-{by}", tables.long_breakdown(scores, by, parts, main), frame


def _by_length(scores: Scores) -> "pd.DataFrame":
    return scores.marked_frame(
        [
            {"length": step.length, "arm": row.arm.name, "visual_mode": row.arm.visual_mode}
            | flat(step.arms[row.arm.name])
            for step in scores.lengths
            for row in scores.arms
        ]
    )
