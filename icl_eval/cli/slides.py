"""The `check` and `embed` commands."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from icl_eval.cli import options as shared
from icl_eval.cli import score_options as scoring
from icl_eval.cli.options import flag, given, option
from icl_eval.report.layout import printable
from icl_eval.support.errors import count
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def check(
    reports: shared.Reports,
    slides: shared.Slides = None,
    features: shared.Features = None,
    splits: shared.Splits = None,
    seed: shared.Seed = None,
    mpp: shared.Mpp = None,
    index: shared.Index = None,
    view: shared.View = None,
    view_size: shared.ViewSize = None,
    view_count: shared.ViewCount = None,
    contact_sheet: Annotated[
        Path | None, option("FILE", "A .html, .png or .jpg of each slide's tiles and its view.")
    ] = None,
    quick: Annotated[bool | None, flag("--quick", "Do not read every tile for damage.")] = None,
    protocol: scoring.ProtocolOption = None,
    length: Annotated[int | None, option("N", "Move the protocol's cut to N tokens.")] = None,
) -> None:
    """Say what was read, what is unmatched, and what a run would fail on."""
    settings = given(locals(), "reports", "slides", "features", "splits", "seed")
    from icl_eval.data.dataset import load_dataset
    from icl_eval.experiment import checking

    data = load_dataset(reports, slides=slides, features=features, splits=splits, seed=seed or 0)
    found = checking.check(data, **settings)
    print("\n".join(map(printable, str(found).split("\n"))))
    if found.unreadable or found.obstacles:
        raise typer.Exit(1)


@commands.command()
def embed(
    slides: Annotated[Path, typer.Argument(help="A slide, or a folder of slides and images.")],
    out: Annotated[Path, option("DIR", "The folder for the .h5 files.")],
    reports: Annotated[
        Path | None, option("FILE", "The reports, if they have an mpp column or ids are folders.")
    ] = None,
    index: shared.Index = None,
    encoder: shared.Encoder = None,
    mpp: shared.Mpp = None,
    dtype: shared.Dtype = None,
    device: shared.Device = None,
) -> None:
    """Write patch features, one .h5 file a slide. Run it again to resume."""
    arguments = given(locals())
    from icl_eval.experiment import indexing

    result = indexing.embed(**arguments)
    if not processes().is_main:
        return  # A launcher would stop the main process mid-report if another one failed.
    for reason in result.failures.values():
        log.error("%s", reason)
    failed = f"; {len(result.failures):,} failed" if result.failures else ""
    print(printable(f"Features of {count(len(result.files), 'slide')} are in {out}{failed}."))
    if result.failures:
        raise typer.Exit(1)
