"""Writes report.html."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from icl_eval.metrics.results.comparisons import verdict_metrics
from icl_eval.report import tables
from icl_eval.report.page.cases import browser_data
from icl_eval.report.page.rendering import ASSETS, render
from icl_eval.report.phrases import sample_size, split_metrics
from icl_eval.report.plots import plot_metric, varied_axes
from icl_eval.report.verdict import find_verdict
from icl_eval.runs.schema import Run
from icl_eval.support.files import write_text

SCRIPTS = ("marks.js", "browser.js", "switches.js")
MODES = {
    "pixels": "the model saw views of the slides",
    "tokens": "the model saw patch features through a trained connector",
    "none": "the model saw no slide, only the examples' reports",
}
# The page travels by email, so it leaves out paths and server addresses.
SETTINGS = (
    *("k", "select", "queries", "exclude", "limit", "seed", "view", "example_words"),
    *("max_new_tokens", "dtype", "protocol", "length", "folds", "repeats", "fields"),
)


def write_page(run: Run, path: Path, views: Sequence[Path]) -> Path:
    """`views` are the folders in which to look for its images."""
    scores = run.scores
    verdict = find_verdict(scores)
    main, rest = split_metrics(scores)
    script = "".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    data = json.dumps(browser_data(run, verdict.subject, views), separators=(",", ":"))
    stored = run.config.settings | {"versions": run.config.versions or None}
    settings = {n: stored[n] for n in (*SETTINGS, "versions") if stored.get(n) is not None}
    modes = dict.fromkeys(row.arm.visual_mode for row in scores.arms)
    page = render(
        "page.html",
        name=run.folder.resolve().name if run.folder else path.stem,
        scores=scores,
        size=sample_size(scores.n, scores.patients),
        verdict=verdict,
        ladder=tables.ladder_table(
            scores, scores[verdict.subject], verdict_metrics(scores.primary, scores.scales)
        ),
        retrieval=tables.retrieval_table(scores),
        other_axes=[
            [plot_metric(scores, key, along) for key in main]
            for along in varied_axes(scores)
            if along != "k"
        ],
        modes={mode: MODES[mode] for mode in modes if mode},
        titles={key: scores.scales[key].title for key in main},
        plots=[plot_metric(scores, key) for key in main],
        more_plots=[plot_metric(scores, key) for key in rest],
        table=tables.scores_table(scores, main),
        more_table=tables.scores_table(scores, rest) if rest else None,
        comparisons={key: tables.comparisons_table(scores, key) for key in main},
        audit=tables.audit_table(scores),
        labels=run.labels and tables.labels_table(scores, run.labels),
        breakdowns={
            by: {key: tables.wide_breakdown(scores, by, parts, key) for key in main if parts}
            for by, parts in tables.breakdowns(scores).items()
        },
        failures=run.failures,
        settings=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None),
        data=data.replace("<", r"\u003c"),  # Nothing in a report can then end the element.
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)
    return path
