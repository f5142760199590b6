"""Writes report.html."""

import base64
import hashlib
import json
from pathlib import Path

import yaml

from icl_eval.metrics.names import TITLES
from icl_eval.report import tables
from icl_eval.report.answer import find_answer
from icl_eval.report.page.cases import browser_data
from icl_eval.report.page.rendering import ASSETS, render
from icl_eval.report.plots import plot_metric
from icl_eval.report.saved import SavedRun, read_run
from icl_eval.report.wording import sample_size, split_metrics
from icl_eval.support.files import write_text

PAGE = "report.html"
SCRIPTS = ("marks.js", "browser.js", "switches.js")
MODES = {
    "pixels": "the model saw views of the slides",
    "tokens": "the model saw patch features through a trained connector",
    "none": "the model saw no slide, only the examples' reports",
}
# The page travels by email, so it leaves out paths and server addresses.
SETTINGS = (
    *("k", "select", "queries", "exclude", "limit", "seed", "view", "example_words"),
    *("max_new_tokens", "dtype", "protocol", "length", "recipe", "versions"),
)


def write_report(folder: Path) -> Path:
    """Write the page from a finished run's files alone, and return its path."""
    return write_page(read_run(folder))


def write_page(run: SavedRun) -> Path:
    scores = run.scores
    answer = find_answer(scores)
    main, rest = split_metrics(scores)
    script = "".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    data = json.dumps(browser_data(run, first_arm=answer.subject), separators=(",", ":"))
    settings = {name: run.config[name] for name in SETTINGS if run.config.get(name) is not None}
    modes = dict.fromkeys(row.arm.visual_mode for row in scores.arms)
    page = render(
        "page.html",
        name=run.folder.resolve().name,
        scores=scores,
        size=sample_size(scores.n, scores.patients),
        answer=answer,
        modes={mode: MODES[mode] for mode in modes if mode},
        titles={key: TITLES[key] for key in main},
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
    write_text(run.folder / PAGE, page)
    return run.folder / PAGE
