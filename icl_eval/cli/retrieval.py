"""Commands that build a saved index and report on a new slide from it."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from icl_eval.cli import options as shared
from icl_eval.cli.options import flag, given, option
from icl_eval.report.layout import printable
from icl_eval.support.errors import count
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def index(
    reports: shared.Reports,
    out: Annotated[Path, option("DIR", "The folder for the index.")],
    slides: shared.Slides = None,
    features: shared.Features = None,
    splits: shared.Splits = None,
    seed: shared.Seed = None,
    index: shared.Index = None,
    encoder: shared.Encoder = None,
    mpp: shared.Mpp = None,
    view: shared.View = None,
    view_size: shared.ViewSize = None,
    view_count: shared.ViewCount = None,
    dtype: shared.Dtype = None,
    device: shared.Device = None,
) -> None:
    """Save an index of the pool, for `generate`."""
    settings = given(locals(), "reports", "slides", "features", "splits", "seed")
    from icl_eval.data.dataset import load_dataset
    from icl_eval.experiment.indexing import build_index

    data = load_dataset(reports, slides=slides, features=features, splits=splits, seed=seed or 0)
    saved = build_index(data, **settings)
    if not processes().is_main:
        return
    for message in (*saved.notes, *saved.failures.values()):
        log.warning("%s", message)
    print(printable(f"Indexed {count(len(saved.pool), 'case')} in {out}."))
    if saved.failures:
        raise typer.Exit(1)


@commands.command()
def generate(
    slide: Annotated[Path, typer.Argument(help="A slide, or its feature file.")],
    index: Annotated[Path, option("DIR", "A folder written by `index`.", "--from")],
    model: Annotated[str, option("M", shared.MODEL_HELP)],
    k: Annotated[int | None, option("N", "The number of examples. Default: 3.", "--k")] = None,
    patient: Annotated[str | None, option("ID", "Bar this patient's cases as examples.")] = None,
    features: Annotated[Path | None, option("FILE", "The slide's features, for retrieval.")] = None,
    select: Annotated[str | None, option("NAME", "nearest (default), random or diverse.")] = None,
    prompt: Annotated[str | None, option("NAME", "A shipped template or a .jinja file.")] = None,
    encoder: shared.Encoder = None,
    mpp: shared.Mpp = None,
    seed: shared.Seed = None,
    example_words: shared.ExampleWords = None,
    max_new_tokens: shared.MaxNewTokens = None,
    dtype: shared.Dtype = None,
    device: shared.Device = None,
    trust_remote_code: shared.TrustRemoteCode = None,
    text_only: shared.TextOnly = None,
    base_url: shared.BaseUrl = None,
    timeout: shared.Timeout = None,
    as_json: Annotated[bool | None, flag("--json", "Print JSON.")] = None,
) -> None:
    """Write a report for one new slide, and list the examples that the model saw."""
    arguments = given(locals(), "as_json")
    from icl_eval.experiment import single

    report = single.generate(**arguments)
    if as_json:
        print(json.dumps(report.to_dict()))
        return
    lines = [*report.text.splitlines(), "", f"Examples (visual mode {report.visual_mode}):"]
    lines += [f"  {case.id}  similarity {score:.3f}" for case, score in report.examples] or [
        "  none"
    ]
    print("\n".join(map(printable, lines)))
    if report.finish == "length":
        log.warning("The report was cut off by --max-new-tokens.")
