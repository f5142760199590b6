"""Writes the benchmark's folder: reports.csv, bags/, and a splits file for each track."""

import csv
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from icl_eval.benchmark.git import Snapshot
from icl_eval.benchmark.sources import FEATURES, REPORTS, Source
from icl_eval.benchmark.summaries import read_summaries
from icl_eval.benchmark.tracks import TRACKS, draw_splits
from icl_eval.data.dataset import load_dataset
from icl_eval.data.features.formats import read_bag
from icl_eval.data.tables import read_json
from icl_eval.data.tcga import parse_barcode
from icl_eval.support.errors import CaseError, InputError, count
from icl_eval.support.files import content_digest, replacing, write_text
from icl_eval.support.locks import claim_folder
from icl_eval.support.progress import progress

TABLE, BAGS, COMMITS = "reports.csv", "bags", "commits.json"
EMBEDDINGS = "3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings"
PUBLISHED_TABLE = "f7763b6708703255f472c272e4cf5838"  # The `content_digest` of reports.csv.
SLIDES_AT_ONCE = 100
log = logging.getLogger(__name__)


def build(folder: Path, features: Source, reports: Source) -> None:
    """It goes on from the bags that are there. A finished folder needs no repository."""
    for source in (features, reports):
        log.info("%s: %s. Licence: %s.", source.part.capitalize(), source.title, source.licence)
    with claim_folder(folder):
        if not _is_finished(folder, features, reports):
            _fetch(folder, features, reports)
        cases = load_dataset(folder / TABLE).cases
        for track, apart in TRACKS.items():
            _write_table(
                folder / f"{track}.csv", ("id", "split"), draw_splits(cases, apart).items()
            )
    log.info("The benchmark's %s are in %s.", count(len(cases), "patient"), folder)


def is_published(folder: Path) -> bool:
    """Are these the cases that the manual's results were measured on?"""
    return content_digest(folder / TABLE) == PUBLISHED_TABLE


def _is_finished(folder: Path, features: Source, reports: Source) -> bool:
    return (
        _earlier_commits(folder) == {FEATURES.part: features.commit, REPORTS.part: reports.commit}
        and (folder / TABLE).is_file()
        and all(_bag(folder, case.id).is_file() for case in load_dataset(folder / TABLE).cases)
    )


def _fetch(folder: Path, features: Source, reports: Source) -> None:
    log.info("Reading the reports from %s.", reports)
    with reports.open() as texts:
        summaries = read_summaries(texts)
    log.info("Listing the slides of %s.", features)
    with features.open() as slides:
        first_slides: dict[str, str] = {}
        for name in sorted(PurePosixPath(p).stem for p in slides.files_in(EMBEDDINGS, ".pt")):
            if (barcode := parse_barcode(name)) and barcode.patient in summaries:
                first_slides.setdefault(barcode.patient, name)
        if not first_slides:
            raise InputError(
                f"{features} has no .pt file in {EMBEDDINGS} for a patient with a report. "
                "Give --features-repo a copy of HIPT."
            )
        _record_commits(folder, {FEATURES.part: slides.commit, REPORTS.part: texts.commit})
        _fetch_bags(folder, slides, list(first_slides.values()))
    rows = [(name, *summaries[patient]) for patient, name in first_slides.items()]
    _write_table(folder / TABLE, ("id", "report", "category"), rows)


def _earlier_commits(folder: Path) -> object:
    return read_json(folder / COMMITS) if (folder / COMMITS).is_file() else None


def _record_commits(folder: Path, commits: Mapping[str, str]) -> None:
    earlier = _earlier_commits(folder)
    is_foreign = earlier is None and any((folder / name).exists() for name in (TABLE, BAGS))
    if is_foreign or earlier not in (None, commits):
        raise InputError(f"{folder} holds data that is not from these commits. Give another --out.")
    write_text(folder / COMMITS, json.dumps(commits, indent=1))


def _fetch_bags(folder: Path, slides: Snapshot, names: Sequence[str]) -> None:
    wanted = [name for name in names if not _bag(folder, name).is_file()]
    log.info("Slides to fetch: %d of %d.", len(wanted), len(names))
    with progress("Fetching features", len(wanted)) as advance, TemporaryDirectory() as scratch:
        for at in range(0, len(wanted), SLIDES_AT_ONCE):
            batch = wanted[at : at + SLIDES_AT_ONCE]
            contents = slides.read([f"{EMBEDDINGS}/{name}.pt" for name in batch])
            for name, content in zip(batch, contents, strict=True):
                _convert(content, Path(scratch, f"{name}.pt"), _bag(folder, name))
                advance(1)


def _convert(content: bytes, tensor: Path, bag: Path) -> None:
    """To float16, as the manual's results were measured, in a file that is read without torch."""
    tensor.write_bytes(content)
    try:
        values = read_bag(tensor).astype(np.float16)
    except CaseError as error:
        what = "a Git LFS pointer" if content.startswith(b"version https://git-lfs") else "damaged"
        raise InputError(
            f"{tensor.name} in the features' repository is {what}. "
            f"HIPT holds the features themselves at {FEATURES.commit}."
        ) from error
    with replacing(bag) as partial, partial.open("wb") as file:
        np.save(file, values)


def _bag(folder: Path, name: str) -> Path:
    return folder / BAGS / f"{name}.npy"


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())
