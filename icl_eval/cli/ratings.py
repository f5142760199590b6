"""Commands for pathologists' ratings: sheet and ratings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import command, given, option
from icl_eval.cli.scoring import SIDE_HELP, Json, References, print_json, protect_inputs
from icl_eval.experiment.settings import SCORING

commands = typer.Typer()


@command(commands, "seed")
def sheet(
    sources: Annotated[list[str], typer.Argument(help=SIDE_HELP)],
    out: Annotated[Path, option("FILE.xlsx", "The sheet for the raters: .xlsx or .csv.")],
    key: Annotated[
        Path, option("FILE.json", "Where to record which arm wrote what. Keep it from raters.")
    ],
    cases: Annotated[int | None, option("N", "A random sample of N cases. By default all.")] = None,
    scale: Annotated[
        str | None, option("0,5", "The worst and the best rating. Default: 0,5.")
    ] = None,
    references: References = None,
    **settings: Any,
) -> None:
    """Write a blinded sheet of reports for pathologists to rate."""
    arguments = given(locals(), "sources")
    from icl_eval.ratings.blinding import export_sheet

    export_sheet(sources, **arguments)


@command(commands, *SCORING, repeatable=SCORING)
def ratings(
    sheets: Annotated[list[Path], typer.Argument(help="Filled-in sheets, one for each rater.")],
    key: Annotated[Path, option("FILE.json", "The key that `sheet` wrote.")],
    against: Annotated[
        str | None, option("ARM", "Test each arm against this one. By default, every pair.")
    ] = None,
    as_json: Json = False,
    per_case: Annotated[
        Path | None, option("FILE.csv", "Also write each case's ratings and scores.")
    ] = None,
    **settings: Any,
) -> None:
    """Read the sheets that pathologists filled in.

    It gives each arm's rating, and how well the raters and the metrics agree.
    """
    from icl_eval.ratings.unblinding import read_ratings
    from icl_eval.support.spreadsheet import write_csv

    protect_inputs(per_case, [*sheets, key, settings.get("vocabulary")])
    found = read_ratings(sheets, key=key, against=against, **settings)
    if per_case:
        write_csv(found.per_case(), per_case)
    if as_json:
        print_json(found.to_dict())
    else:
        print(found)
