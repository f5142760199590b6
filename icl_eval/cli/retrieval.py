"""Commands that build a saved index and report on a new slide from it."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import MODEL_HELP, Reports, command, dataset, flag, given, option
from icl_eval.experiment.settings import NEW_SLIDE_SETTINGS
from icl_eval.support.errors import count, printable
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@command(
    commands,
    "slides",
    "features",
    "splits",
    "seed",
    "index",
    "encoder",
    "mpp",
    "view",
    "view_size",
    "view_count",
    "dtype",
    "device",
)
def index(
    reports: Reports,
    out: Annotated[Path, option("DIR", "The folder for the index.")],
    **settings: Any,
) -> None:
    """Save an index of the pool, for `generate` or `run --pool`."""
    from icl_eval.experiment.indexing import build_index

    data = dataset(reports, settings)
    saved = build_index(data, out=out, **settings)
    if not processes().is_main:
        return
    for message in (*saved.notes, *saved.failures.values()):
        log.warning("%s", message)
    print(printable(f"Indexed {count(len(saved.pool), 'case')} in {out}."))
    if saved.failures:
        raise typer.Exit(1)


@command(commands, *NEW_SLIDE_SETTINGS, "context_model", repeatable=["context", "model_option"])
def generate(
    slide: Annotated[Path, typer.Argument(help="A slide, or its feature file.")],
    index: Annotated[Path, option("DIR", "A folder written by `index`.", "--from")],
    model: Annotated[str, option("M", MODEL_HELP)],
    k: Annotated[int | None, option("N", "The number of examples. Default: 3.", "--k")] = None,
    patient: Annotated[
        str | None, option("ID", "The slide's patient, whose cases are never examples.")
    ] = None,
    features: Annotated[Path | None, option("FILE", "The slide's features, for retrieval.")] = None,
    as_json: Annotated[bool | None, flag("--json", "Print JSON.")] = None,
    **settings: Any,
) -> None:
    """Write a report for one new slide, and list its examples."""
    arguments = given(locals(), "as_json")
    from icl_eval.experiment import new_slide

    report = new_slide.generate(**arguments)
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
