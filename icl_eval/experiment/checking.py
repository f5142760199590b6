"""What a dataset holds and lacks, before any time is spent on it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_eval.data.case import Split
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.store import describe_origin
from icl_eval.data.splits import SPLIT_NAMES, patients_across_splits
from icl_eval.experiment.cohort import VIEW_THREADS, Cohort
from icl_eval.experiment.settings import IndexSettings
from icl_eval.metrics.scorer import Scorer
from icl_eval.retrieval.vectors import empty_cell_notes, identified, vectors_from_features
from icl_eval.support.documents import validated
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import StrPath
from icl_eval.support.progress import map_in_threads

LISTED = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    data: Dataset
    missing: Mapping[str, str]  # Cases that lack a file, with the reason.
    unreadable: Mapping[str, str]  # Cases whose file cannot be used, with the reason.
    obstacles: tuple[str, ...]  # Why a run would not start.
    shared_patients: Mapping[tuple[Split, Split], list[str]]
    feature_width: int | None
    cut: int | None
    past_cut: int
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([*self._contents(), *self._files(), *self._problems(), *self.notes])

    def _contents(self) -> list[str]:
        cases = self.data.cases
        sizes = Counter(case.split for case in cases)
        splits = ", ".join(f"{name} {sizes[name]:,}" for name in SPLIT_NAMES)
        repeats = [f"{case.id} = {case.same_slide_as}" for case in cases if case.same_slide_as]
        lines = [
            f"Reports: {count(len(cases), 'case')} from {self.data.sources.reports}",
            f"Patients: {len({case.patient for case in cases}):,}",
            f"Cases that repeat another's slide: {_listed(repeats)}",
            f"Hospitals: {_known([case.hospital for case in cases])}",
            f"Categories: {_known([case.category for case in cases])}",
            f"Splits: {splits}"
            if self.data.has_splits
            else "Splits: none, so every case is a query and the pool is everyone else",
        ]
        if self.cut is not None:
            lines.append(f"Scored only up to word {self.cut}: {count(self.past_cut, 'report')}")
        return lines

    def _files(self) -> list[str]:
        lines = []
        for kind in ("slides", "features"):
            if getattr(self.data.sources, kind):
                matched = [files for case in self.data.cases if (files := getattr(case, kind))]
                total = len({file for files in matched for file in files})
                lines.append(f"{kind.title()}: {total:,} matched to {count(len(matched), 'case')}")
        if self.data.store is not None and self.feature_width:
            origin = describe_origin(self.data.store.origin)
            lines.append(f"Feature width: {self.feature_width}, from {origin}")
        if lines:
            lines.append(f"Cases with no file: {_listed(list(self.missing))}")
            lines.append(f"Files with no case: {_listed(list(self.data.unmatched_files))}")
        if aside := [f"{file.path} ({what})" for file, what in self.data.set_aside]:
            lines.append(f"Not slides, and never read: {_listed(aside)}")
        return lines

    def _problems(self) -> list[str]:
        lines = [f"Unusable: {id_}: {reason}" for id_, reason in self.unreadable.items()]
        lines += [f"A run would stop: {reason}" for reason in self.obstacles]
        for (first, second), patients in self.shared_patients.items():
            lines.append(f"Patients in both {first} and {second}: {_listed(patients)}")
        if self.shared_patients:
            lines.append("A query never gets its own patient as an example, bar --exclude self.")
        elif self.data.has_splits:
            lines.append("Patients in more than one split: none")
        return lines


def check(
    data: Dataset,
    *,
    protocol: str = "first100",
    length: int | None = None,
    contact_sheet: StrPath | None = None,
    quick: bool = False,
    **settings: Any,
) -> Check:
    """Read every matched file as a run with these `IndexSettings` would. No model is loaded.

    `contact_sheet` is a .html, .png or .jpg file for pictures of each slide's tiles and view.
    `quick` does not read every tile, and so can miss a damaged one.
    """
    checked = validated(IndexSettings, settings, "Settings")
    if contact_sheet is not None and not any(case.slides for case in data.cases):
        raise InputError("A contact sheet shows slides, and no case has one. Check --slides.")
    scorer = Scorer(protocol=protocol, length=length, metrics=["bleu"])
    data.require_one_feature_set("check")
    data = identified(data)
    unreadable: dict[str, str] = {}
    width, notes = None, list(data.notes)
    if data.store is not None:
        found = vectors_from_features([c for c in data.cases if c.features], data.store, "mean")
        unreadable |= found.failures
        width = next(map(len, found.vectors.values()), None)
        notes += empty_cell_notes(found.vectors)
    if data.sources.slides:
        sheet = None if contact_sheet is None else Path(contact_sheet)
        problems, sheets = _check_slides(data, checked, sheet, quick=quick)
        unreadable |= problems
        notes += [f"Contact sheet: {some(sheets)}"] if sheets else []
    return Check(
        data=data,
        missing={case.id: reason for case in data.cases if (reason := data.missing_file(case))},
        unreadable=unreadable,
        obstacles=tuple(_obstacles(data)),
        shared_patients=patients_across_splits(data.cases),
        feature_width=width,
        cut=scorer.words,
        past_cut=sum(scorer.is_cut(case.report) for case in data.cases),
        notes=tuple(notes),
    )


def _obstacles(data: Dataset) -> list[str]:
    """What would stop any run before it began."""
    if not (data.sources.slides or data.sources.features):
        return []
    splits = {case.split for case in data.cases}
    queries: Split = "val" if "val" in splits and "test" not in splits else "test"
    try:
        Cohort.of(data, data.split(queries))
    except InputError as error:
        return [str(error)]
    return []


def _check_slides(
    data: Dataset, settings: IndexSettings, sheet: Path | None, *, quick: bool
) -> tuple[dict[str, str], list[Path]]:
    """Each unusable case's problem, and the files of the contact sheet."""
    from icl_eval.slides.contact_sheet import require_sheet_format, write_contact_sheet
    from icl_eval.slides.inspection import Inspector

    if sheet is not None:
        require_sheet_format(sheet)
    inspector = Inspector(
        recipe=settings.recipe().tiles if data.store is None else None,
        mpp=settings.mpp,
        view_options=settings.view_options(),
        reads_tiles=not quick,
        draws=sheet is not None,
    )
    cases = [case for case in data.cases if case.slides]
    found = map_in_threads(inspector.inspect, cases, "Checking slides", threads=VIEW_THREADS)
    problems = {case.id: case.problem for case in found if case.problem}
    return problems, [] if sheet is None else write_contact_sheet(found, sheet)


def _known(values: list[str | None]) -> str:
    unknown = values.count(None)
    if unknown == len(values):
        return "unknown"
    return f"{len(set(values) - {None}):,}" + (f" (unknown for {unknown:,})" if unknown else "")


def _listed(names: list[str]) -> str:
    return f"{len(names):,} ({some(names, LISTED)})" if names else "none"
