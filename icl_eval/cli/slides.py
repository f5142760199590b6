"""The `embed` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from icl_eval.support.errors import count
from icl_eval.support.hardware import Precision
from icl_eval.support.processes import processes

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def embed(
    slides: Annotated[Path, typer.Argument(help="A slide, or a folder of slides and images.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the .h5 files.")],
    index: Annotated[
        str, typer.Option(metavar="NAME", help="The recipe for tiles: a name or a YAML file.")
    ] = "default",
    encoder: Annotated[
        str | None,
        typer.Option(metavar="M", help="A hub id or folder, in place of the recipe's encoder."),
    ] = None,
    mpp: Annotated[
        float | None,
        typer.Option(metavar="X", help="µm a pixel of slides that state no believable value."),
    ] = None,
    dtype: Annotated[
        Precision | None, typer.Option(help="By default, what suits the hardware.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, the best available.")
    ] = None,
) -> None:
    """Write patch features, one .h5 file a slide. Run it again to resume."""
    from icl_eval.retrieval.recipe import load_recipe
    from icl_eval.slides import embedding

    recipe = load_recipe(index, encoder=encoder).tiles
    result = embedding.embed(slides, out=out, recipe=recipe, mpp=mpp, dtype=dtype, device=device)
    if not processes().is_main:
        return  # A launcher would stop the main process mid-report if another one failed.
    for reason in result.failures.values():
        log.error("%s", reason)
    failed = f"; {len(result.failures):,} failed" if result.failures else ""
    print(f"Features of {count(len(result.files), 'slide')} are in {out}{failed}.")
    if result.failures:
        raise typer.Exit(1)
