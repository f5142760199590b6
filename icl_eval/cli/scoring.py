"""Commands that score, compare and read reports, wherever they were generated."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icl_eval.cli.score_options import (
    LengthOption,
    MetricsOption,
    NerOption,
    ProtocolOption,
    VocabularyOption,
)
from icl_eval.support.errors import InputError, count

if TYPE_CHECKING:
    from icl_eval.metrics.api import ScoreOptions

commands = typer.Typer()
log = logging.getLogger(__name__)

ReferencesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="REPORTS", help="Take references, patients and categories from here, joined by id."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON rather than tables.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="Seed of the bootstrap.")]
SIDE_HELP = "RUN:ARM, or a prediction file."


@commands.command()
def score(
    file: Annotated[
        Path, typer.Argument(help="A run, or a table with id, prediction and reference.")
    ],
    references: ReferencesOption = None,
    as_json: JsonOption = False,
    per_case: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write each case's scores.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Also print scores by category, hospital or both."),
    ] = None,
    protocol: ProtocolOption = None,
    metrics: MetricsOption = None,
    length: LengthOption = None,
    vocabulary: VocabularyOption = None,
    ner: NerOption = None,
    seed: SeedOption = 0,
) -> None:
    """Score generated reports, with 95% intervals over patients."""
    from icl_eval.metrics.api import score_file
    from icl_eval.metrics.results.scoring import BREAKDOWNS
    from icl_eval.report.terminal import print_scores
    from icl_eval.support.spreadsheet import write_csv

    groups = [name.strip() for name in by.split(",")] if by else []
    if not set(groups) <= set(BREAKDOWNS):
        raise InputError(f"--by takes {' or '.join(BREAKDOWNS)}, not '{by}'.")
    _protect_inputs(per_case, [file, references, vocabulary])
    options = _options(protocol, metrics, length, vocabulary, ner, seed)
    scores = score_file(file, references=references, **options)
    if per_case:
        write_csv(scores.per_case(), per_case)
    if as_json:
        _print_json(scores.to_dict())
    else:
        print_scores(scores, by=groups)


@commands.command()
def compare(
    a: Annotated[str, typer.Argument(help=SIDE_HELP)],
    b: Annotated[str, typer.Argument(help=SIDE_HELP)],
    references: ReferencesOption = None,
    as_json: JsonOption = False,
    protocol: ProtocolOption = None,
    metrics: MetricsOption = None,
    length: LengthOption = None,
    vocabulary: VocabularyOption = None,
    ner: NerOption = None,
    seed: SeedOption = 0,
) -> None:
    """Paired differences, B minus A, with intervals and p-values."""
    from icl_eval.metrics import api
    from icl_eval.report.terminal import print_comparison

    options = _options(protocol, metrics, length, vocabulary, ner, seed)
    paired = api.compare(a, b, references=references, **options)
    if as_json:
        _print_json(paired.to_dict())
    else:
        print_comparison(paired)


@commands.command()
def extract(
    file: Annotated[Path, typer.Argument(help="A table of reports or of predictions.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the findings.")],
    spans: Annotated[
        bool, typer.Option("--spans", help="Add the place and the words of each finding.")
    ] = False,
) -> None:
    """Findings from report text: organ, type, grade, stage, receptors."""
    from icl_eval.metrics import api
    from icl_eval.support.spreadsheet import write_csv

    _protect_inputs(out, [file])
    findings = api.extract(file, spans=spans)
    write_csv(findings, out)
    log.info("Wrote the findings of %s to %s.", count(len(findings), "report"), out)


def _options(
    protocol: str | None,
    metrics: str | None,
    length: str | None,
    vocabulary: str | None,
    ner: str | None,
    seed: int,
) -> "ScoreOptions":
    return {
        "protocol": protocol or "first100",
        "metrics": metrics,
        "length": length,
        "vocabulary": vocabulary,
        "ner": ner,
        "seed": seed,
    }


def _protect_inputs(out: Path | None, inputs: Sequence[Path | str | None]) -> None:
    if out and any(path and Path(path).resolve() == out.resolve() for path in inputs):
        raise InputError(f"{out} is an input and would be overwritten. Choose another name.")
    if out:
        from icl_eval.experiment.folder import require_not_run_file

        require_not_run_file(out)


def _print_json(content: dict[str, Any]) -> None:
    from icl_eval.report.layout import printable

    for note in content["notes"]:
        log.warning("%s", printable(note))
    print(json.dumps(content, indent=2, allow_nan=False))
