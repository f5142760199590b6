"""Commands around a run: demo, run and prompts."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icl_eval.cli.options import Details, command, flag, option
from icl_eval.experiment.settings import Experiment
from icl_eval.support.errors import InputError, count, printable
from icl_eval.support.processes import processes

if TYPE_CHECKING:
    from icl_eval.report.result import Result

SOME_FAILED = 1
RUN_OPTIONS = [
    name for group in Experiment.by_group().values() for name in group if name != "reports"
]
commands = typer.Typer()
log = logging.getLogger(__name__)


@command(commands)
def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for data and results.")
    ] = Path("runs/demo"),
    details: Details = False,
) -> None:
    """Try a whole experiment on synthetic slides, with real models."""
    from icl_eval.experiment.demo import DEMO_MODEL, demo_dataset
    from icl_eval.experiment.runner import evaluate

    log.info("Drawing synthetic slides and reports in %s.", out / "data")
    data = demo_dataset(out / "data")
    result = evaluate(data, model=DEMO_MODEL, k=[0, 1, 3], select=["nearest", "random"], out=out)
    _finish(result, details)


@command(commands, *RUN_OPTIONS, repeatable=RUN_OPTIONS)
def run(
    reports: Annotated[
        Path, typer.Argument(help="The reports table, or a .yaml file that holds these options.")
    ],
    dry_run: Annotated[
        bool, flag("--dry-run", "Only count the requests and tokens that a model would get.")
    ] = False,
    details: Details = False,
    **settings: Any,
) -> None:
    """Retrieve examples, generate reports, and score every arm.

    For example: icl-eval run reports.csv --slides slides --model MODEL --k 0,3 --out runs/a

    That writes a report for each query (a case to be scored), first with no examples and then with
    3 from the pool (the other cases). Each of these two ways is an arm, and a row of the results.

    With no --model, it scores only the arms that need none, such as copying the nearest report.
    """
    from icl_eval.experiment import dry_run as planning
    from icl_eval.experiment.experiment_file import read_experiment
    from icl_eval.experiment.runner import evaluate

    data, arguments = read_experiment(reports, **settings)
    if dry_run:
        workloads = planning.dry_run(data, **arguments)
        _print("\n".join(map(str, workloads)) or "No --model was given, so there are no requests.")
        return
    if arguments["out"] is None:
        raise InputError("Give --out, a folder for the results.")
    _finish(evaluate(data, **arguments), details)


@command(commands)
def prompts(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    out: Annotated[Path, option("FILE.jsonl", "The file to write, a line for each arm and query.")],
) -> None:
    """Write the exact messages that a run's models were sent.

    They are in transformers' chat format.
    """
    from icl_eval.runs.prompts import export_prompts

    _print(f"Wrote {count(len(export_prompts(run, out=out)), 'prompt')} to {out}.")


def _finish(result: "Result", details: bool) -> None:
    from icl_eval.report.terminal import print_scores

    if not processes().is_main:
        return
    print_scores(result.scores, result.labels, details=details)
    log.info("Results are in %s; open its report.html.", result.folder)
    if result.failures:
        failed = count(len({failure.id for failure in result.failures}), "case")
        log.error("%s failed; failures.jsonl has the reasons. Running again retries them.", failed)
        raise typer.Exit(SOME_FAILED)


def _print(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))
