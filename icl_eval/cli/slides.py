"""The `embed` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from icl_eval.cli import options as shared
from icl_eval.cli.options import given, option
from icl_eval.report.layout import printable
from icl_eval.support.errors import count
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def embed(
    slides: Annotated[Path, typer.Argument(help="A slide, or a folder of slides and images.")],
    out: Annotated[Path, option("DIR", "The folder for the .h5 files.")],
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
