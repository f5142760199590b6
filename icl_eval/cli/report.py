"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from icl_eval.report.layout import printable

commands = typer.Typer()


@commands.command()
def report(
    run: Annotated[Path, typer.Argument(help="The folder of a finished run.")],
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also write tables (Markdown, CSV, LaTeX) and plots (SVG, PDF)."
        ),
    ] = None,
) -> None:
    """Write RUN/report.html, one page that works offline."""
    from icl_eval.report import api

    print(printable(f"The report is in {api.make_report(run, export=export)}"))
    if export is not None:
        print(printable(f"Tables and plots are in {export}"))
