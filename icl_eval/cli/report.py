"""The `report` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import command, given, option
from icl_eval.cli.scoring import Export, References
from icl_eval.experiment.settings import SCORING
from icl_eval.support.errors import printable

commands = typer.Typer()


@command(commands, *SCORING, repeatable=SCORING)
def report(
    runs: Annotated[
        list[str], typer.Argument(help="A finished run; or several runs and prediction files.")
    ],
    export: Export = None,
    out: Annotated[
        Path | None,
        option("FILE.html", "Where the page goes. One run's is RUN/report.html by default."),
    ] = None,
    references: References = None,
    **settings: Any,
) -> None:
    """Write the results as an offline HTML page. Several runs or files share one table."""
    arguments = given(locals(), "runs")
    from icl_eval.report import api

    print(printable(f"The report is in {api.make_report(runs, **arguments)}"))
    if export is not None:
        print(printable(f"Tables and plots are in {export}"))
