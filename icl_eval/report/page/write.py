"""Writes report.html."""

import base64
import gc
import gzip
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import yaml

from icl_eval.metrics.results.schema import Scores
from icl_eval.report import tables
from icl_eval.report.drawing import Drawing, draw_plot
from icl_eval.report.page.cases import BrowserData, ExampleWords
from icl_eval.report.page.opening import Opening
from icl_eval.report.page.rendering import ASSETS, render
from icl_eval.report.page.thumbnails import thumbnails
from icl_eval.report.phrases import sample_size, split_metrics
from icl_eval.report.plots import plan_plot, varied_axes
from icl_eval.runs.schema import Run
from icl_eval.support.files import write_text

SCRIPTS = (
    *("elements", "address", "controls", "data", "passages", "marks"),
    *("filters", "list", "pictures", "case", "browser"),
)
MOST_PLAIN = 4_000_000  # Characters. A small page stays text that can be searched.
COMPRESSION = 3  # Higher levels cost much more time than they save space.
# The page travels by email, so it leaves out paths and server addresses.
SETTINGS = (
    *("k", "select", "queries", "exclude", "limit", "seed", "view", "example_words"),
    *("max_new_tokens", "dtype", "protocol", "length", "folds", "repeats", "fields"),
    *("order", "pool_size", "temperature", "control", "split_seed"),
)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A page's data is many small lists, which the cycle collector would search again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collection()
def write_page(
    run: Run, path: Path, views: Sequence[Path], example_words: ExampleWords | None = None
) -> Path:
    """`views` are the folders in which to look for its images. Joined runs give `example_words`."""
    scores, opening = run.scores, Opening.of(run.scores)
    (main, rest), plots = split_metrics(scores), _plots(scores)
    words = example_words or {None: run.config.settings.get("example_words")}
    data = BrowserData(run, words).content(opening)
    names = dict.fromkeys(name for case in data["cases"] for name in case["views"])
    queries, packed = data["queries"], _packed(data)
    del data
    script = "".join((ASSETS / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS)
    stored = run.config.settings | {"versions": run.config.versions or None}
    settings = {n: stored[n] for n in (*SETTINGS, "versions") if stored.get(n) is not None}
    page = render(
        "page.html",
        name=run.folder.resolve().name if run.folder else path.stem,
        scores=scores,
        size=sample_size(scores.n, scores.patients),
        opening=opening,
        main=main,
        rest=rest,
        titles={key: scores.scales[key].title for key in main},
        axes={along: along.replace("_", " ") for along in plots},
        plots=plots,
        table=tables.scores_table(scores, main),
        more_table=tables.scores_table(scores, rest) if rest else None,
        comparisons={key: tables.comparisons_table(scores, key) for key in main},
        ladder=tables.ladder_table(scores, scores[opening.verdict.subject], main),
        retrieval=replace(tables.retrieval_table(scores), labels=2),
        audit=tables.audit_table(scores),
        labels=run.labels and tables.labels_table(scores, run.labels),
        breakdowns={
            by: {key: tables.wide_breakdown(scores, by, parts, key) for key in main if parts}
            for by, parts in tables.breakdowns(scores).items()
        },
        failures=run.failures,
        settings=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None),
        queries=queries,
        data=packed,
        views=_as_json(thumbnails(views, list(names))),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)
    return path


def _plots(scores: Scores) -> dict[str, dict[str, Drawing]]:
    """By axis, then by metric."""
    plots = (plan_plot(scores, along) for along in varied_axes(scores) or ["k"])
    return {p.along: {key: draw_plot(scores, p, key) for key in scores.scales} for p in plots}


def _as_json(data: object) -> str:
    """With no "<", so that nothing in a report can end the element."""
    return json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")


def _packed(data: object) -> str:
    """JSON, or if that is large, its gzip in base64."""
    if len(text := _as_json(data)) <= MOST_PLAIN:
        return text
    return base64.b64encode(gzip.compress(text.encode(), COMPRESSION, mtime=0)).decode()
