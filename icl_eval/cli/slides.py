"""The `check` and `embed` commands."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import DATASET_SETTINGS, Reports, command, dataset, flag, given, option
from icl_eval.support.errors import count, printable
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@command(commands, *DATASET_SETTINGS, "mpp", "index", "view", "view_size", "view_count", "protocol")
def check(
    reports: Reports,
    contact_sheet: Annotated[
        Path | None,
        option("FILE", "Draw each slide's tiles and view into a .html, .png or .jpg file."),
    ] = None,
    quick: Annotated[bool | None, flag("--quick", "Do not read every tile for damage.")] = None,
    length: Annotated[
        int | None, option("N", "Count the reports that are longer than N tokens.")
    ] = None,
    **settings: Any,
) -> None:
    """Check your data before a run.

    It says what was read, what is unmatched, and what a run would fail on.
    """
    settings = given(locals(), "reports")
    from icl_eval.experiment import checking

    data = dataset(reports, settings)
    found = checking.check(data, **settings)
    print("\n".join(map(printable, str(found).split("\n"))))
    if found.unreadable or found.obstacles:
        raise typer.Exit(1)


@command(commands, "index", "encoder", "mpp", "dtype", "device")
def embed(
    slides: Annotated[Path, typer.Argument(help="A slide, or a folder of slides and images.")],
    out: Annotated[Path, option("DIR", "The folder for the .h5 files.")],
    reports: Annotated[
        Path | None,
        option("FILE", "The reports table, if it has an mpp column or its ids name folders."),
    ] = None,
    **settings: Any,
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
