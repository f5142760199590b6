"""Builds the benchmark, and runs the model-free arms on each of its tracks."""

import logging
from dataclasses import replace
from pathlib import Path

from icl_eval.benchmark.building import BAGS, TABLE, build, is_published
from icl_eval.benchmark.sources import FEATURES, REPORTS
from icl_eval.benchmark.tracks import TRACKS
from icl_eval.data.dataset import load_dataset
from icl_eval.experiment.runner import evaluate
from icl_eval.report.result import Result
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes

NOT_PUBLISHED = (
    "These are not the benchmark's own 1,547 cases, so the scores cannot be set beside its results."
)
log = logging.getLogger(__name__)


def run_benchmark(
    out: StrPath = "runs/benchmark",
    *,
    features_repo: StrPath = FEATURES.repository,
    features_commit: str = FEATURES.commit,
    reports_repo: StrPath = REPORTS.repository,
    reports_commit: str = REPORTS.commit,
) -> dict[str, Result]:
    """The result of each track, 'patients' and 'hospitals'. Calling again resumes.

    A repository is a git URL or a local clone. The data goes to `out`/data, and a track's run to
    `out`/runs/TRACK.
    """
    processes().require_one("benchmark")
    folder = Path(out, "data")
    build(
        folder,
        replace(FEATURES, repository=str(features_repo), commit=features_commit),
        replace(REPORTS, repository=str(reports_repo), commit=reports_commit),
    )
    notes = () if is_published(folder) else (NOT_PUBLISHED,)
    results = {}
    for track, apart in TRACKS.items():
        log.info("Scoring the model-free arms, with %s apart.", track)
        data = load_dataset(folder / TABLE, features=folder / BAGS, splits=folder / f"{track}.csv")
        data = replace(data, notes=(*notes, *data.notes))
        results[track] = evaluate(data, exclude=apart, out=Path(out, "runs", track))
    return results
