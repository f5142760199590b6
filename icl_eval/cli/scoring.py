"""Commands that score, compare and read reports, wherever they were generated."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import Details, command, flag, option
from icl_eval.experiment.settings import SCORING
from icl_eval.support.errors import InputError, count

commands = typer.Typer()
log = logging.getLogger(__name__)

References = Annotated[
    Path | None,
    option("REPORTS", "A table of the true reports, with patients and categories, by id."),
]
Json = Annotated[bool, flag("--json", "Print JSON rather than tables.")]
Export = Annotated[
    Path | None, option("DIR", "Also write tables (Markdown, CSV, LaTeX) and plots (SVG, PDF).")
]
SIDE_HELP = "A prediction file, a run folder, or one arm of a run, as in runs/a:copy-nearest."


@command(commands, *SCORING, repeatable=SCORING)
def score(
    files: Annotated[
        list[str], typer.Argument(help="Runs, or tables with id, prediction and reference.")
    ],
    references: References = None,
    as_json: Json = False,
    per_case: Annotated[Path | None, option("FILE.csv", "Also write each case's scores.")] = None,
    by: Annotated[
        str | None, option("LIST", "Also print scores by category, hospital or both.")
    ] = None,
    export: Export = None,
    details: Details = False,
    **settings: Any,
) -> None:
    """Score runs and prediction files, with 95% intervals."""
    from icl_eval.metrics.results.scoring import BREAKDOWNS
    from icl_eval.report.terminal import print_scores
    from icl_eval.runs.comparing import score_file
    from icl_eval.support.spreadsheet import write_csv

    groups = [name.strip() for name in by.split(",")] if by else []
    if not set(groups) <= set(BREAKDOWNS):
        raise InputError(f"--by takes {' or '.join(BREAKDOWNS)}, not '{by}'.")
    protect_inputs(per_case, [*files, references, settings.get("vocabulary")])
    write_exports = _exporter(export, [*files, references])
    scores = score_file(files, references=references, **settings)
    if per_case:
        write_csv(scores.per_case(), per_case)
    write_exports(scores)
    if as_json:
        print_json(scores.to_dict())
    else:
        print_scores(scores, by=groups, details=details)


@command(commands, *SCORING, repeatable=SCORING)
def compare(
    a: Annotated[str, typer.Argument(help=SIDE_HELP)],
    b: Annotated[list[str], typer.Argument(help=f"{SIDE_HELP} Each is compared with A.")],
    references: References = None,
    as_json: Json = False,
    export: Export = None,
    **settings: Any,
) -> None:
    """Test B against A on the same cases.

    It gives B minus A, with intervals and p-values.
    """
    from icl_eval.report.terminal import print_comparison
    from icl_eval.runs import comparing

    write_exports = _exporter(export, [a, *b, references])
    paired = comparing.compare(a, *b, references=references, **settings)
    write_exports(paired.scores)
    if as_json:
        print_json(paired.to_dict())
    else:
        print_comparison(paired.scores)


@command(commands)
def extract(
    file: Annotated[Path, typer.Argument(help="A table of reports or of predictions.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the findings.")],
    spans: Annotated[
        bool, typer.Option("--spans", help="Add the place and the words of each finding.")
    ] = False,
) -> None:
    """Tabulate the findings in reports: organ, type, grade and more."""
    from icl_eval.metrics import api
    from icl_eval.support.spreadsheet import write_csv

    protect_inputs(out, [file])
    findings = api.extract(file, spans=spans)
    write_csv(findings, out)
    log.info("Wrote the findings of %s to %s.", count(len(findings), "report"), out)


def _exporter(folder: Path | None, inputs: Sequence[Path | str | None]) -> Callable[[Any], None]:
    if folder is None:
        return lambda scores: None
    from icl_eval.report.api import export_tables, require_export_folder

    require_export_folder(folder, inputs)
    return lambda scores: export_tables(scores, None, folder)


def protect_inputs(out: Path | None, inputs: Sequence[Path | str | None]) -> None:
    if out and any(path and Path(path).resolve() == out.resolve() for path in inputs):
        raise InputError(f"{out} is an input and would be overwritten. Choose another name.")
    if out:
        from icl_eval.runs.folder import require_not_run_file

        require_not_run_file(out)


def print_json(content: dict[str, Any]) -> None:
    from icl_eval.support.errors import printable

    for note in content["notes"]:
        log.warning("%s", printable(note))
    print(json.dumps(content, indent=2, allow_nan=False))
