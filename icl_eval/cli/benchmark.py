"""The `benchmark` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from icl_eval.cli.options import Details, command, given, option

commands = typer.Typer()
log = logging.getLogger(__name__)


@command(commands)
def benchmark(
    out: Annotated[
        Path | None, option("DIR", "The folder for data and results. Default: runs/benchmark.")
    ] = None,
    features_repo: Annotated[
        str | None, option("URL|DIR", "A mirror or local clone of mahmoodlab/HIPT.")
    ] = None,
    features_commit: Annotated[
        str | None, option("COMMIT", "A full hash or a branch, in place of the pinned commit.")
    ] = None,
    reports_repo: Annotated[
        str | None, option("URL|DIR", "A mirror or local clone of rachitsaluja/PathRep-Bench.")
    ] = None,
    reports_commit: Annotated[
        str | None, option("COMMIT", "As --features-commit, for the reports.")
    ] = None,
    details: Details = False,
) -> None:
    """Build the pan-cancer benchmark, and score its model-free arms.

    The data comes from GitHub. Its features are for non-commercial use. Run it again to resume.
    """
    options = given(locals(), "details")
    from icl_eval.benchmark.api import run_benchmark
    from icl_eval.report.terminal import print_scores

    results = run_benchmark(**options)
    for track, result in results.items():
        print(f"\n{track.capitalize()} apart\n")
        print_scores(result.scores, details=details)
    for result in results.values():
        log.info("Results are in %s; open its report.html.", result.folder)
    if any(result.failures for result in results.values()):
        log.error(
            "Some cases failed; failures.jsonl has the reasons. "
            "Delete their files in data/bags, and run it again to fetch them anew."
        )
        raise typer.Exit(1)
