"""The `curate` command."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from icl_eval.cli.options import command, flag, given, option
from icl_eval.support.errors import count, printable

commands = typer.Typer()
log = logging.getLogger(__name__)


@command(commands, "splits", "seed", "dtype", "device", "trust_remote_code", "base_url", "timeout")
def curate(
    pdfs: Annotated[
        Path, typer.Argument(help="A folder of report PDFs, or a table with id and text.")
    ],
    out: Annotated[Path, option("REPORTS.csv", "The table to write.")],
    ocr: Annotated[
        Literal["auto", "always"],
        typer.Option(help="auto runs OCR only on pages with no usable text layer."),
    ] = "auto",
    workers: Annotated[
        int | None, option("N", "Pages to read at once. Default: one a core, up to 8.")
    ] = None,
    slides: Annotated[
        Path | None, option("DIR", "Slides to pair with the reports. Each slide gets a row.")
    ] = None,
    mapping: Annotated[
        Path | None,
        option("FILE", "Which PDF is whose: columns pdf, and patient or slide. TCGA needs none."),
    ] = None,
    all_slides: Annotated[
        bool | None, flag("--all-slides", "Keep frozen sections and normal tissue too.")
    ] = None,
    model: Annotated[
        str | None, option("M", "Summarise the reports with this model, given as for `run`.")
    ] = None,
    prompt: Annotated[
        str | None, option("NAME", "The summary prompt: pathtext, or a Jinja file.")
    ] = None,
    labels: Annotated[
        Path | None,
        option("FILE", "Train the quality filter on a table of text, summary and label."),
    ] = None,
    max_new_tokens: Annotated[
        int | None, option("N", "The most tokens in a summary. Default: 512.")
    ] = None,
    **settings: Any,
) -> None:
    """Turn report PDFs into a table that `run` reads. Run it again to resume."""
    settings = given(locals())
    from icl_eval.curation import api

    result = api.curate(**settings)
    for failure in result.failures:
        log.error("%s: %s", failure.source, failure.reason)
    lines = [f"Wrote {count(len(result.ids), 'row')} to {result.table}."]
    if stages := Counter(rejection.stage for rejection in result.rejected):
        tally = ", ".join(f"{number:,} at {stage}" for stage, number in stages.items())
        lines.append(f"Left out: {tally}. The reasons are in {result.rejected_table}.")
    lines.append(f"Each stage's text is in {result.stages}.")
    print(*map(printable, lines), sep="\n")
    if result.failures:
        raise typer.Exit(1)
