"""Decides which report belongs to which slide."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from icl_eval.curation.sources import Source
from icl_eval.data.case import Case
from icl_eval.data.identity.names import one_spelling
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.matching import Matcher
from icl_eval.data.report_files import COLUMNS, slide_names
from icl_eval.data.slide_files import SlideFile, find_slides
from icl_eval.data.tables import read_table
from icl_eval.data.tcga import parse_barcode
from icl_eval.support.errors import InputError, some

_MAPPING = {
    "pdf": ("pdf", "report", "pdf_name", "pdf_file", "report_id", "file", "filename", "id"),
    "patient": COLUMNS["patient"],
    "slide": COLUMNS["slide"],
}
# TCGA's top, middle and bottom slides are frozen sections; DX marks a diagnostic one.
_FROZEN = re.compile(r"TCGA(?:-\w+){4}-[TMB]S\w*(?:\.|$)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair:
    """A row of the table."""

    id: str
    source: Source
    slide: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pairing:
    pairs: list[Pair]
    reports_left: dict[Source, str]  # Each with the reason.
    slides_left: dict[str, str]


def apply_mapping(sources: Sequence[Source], path: Path) -> list[Source]:
    """Set patients and slides from rows of `pdf` with `patient`, `slide` or both.

    A row with no PDF gives its slide to its patient's reports.
    """
    table = read_table(path, _MAPPING, required=("pdf",))
    if len(table.positions) < 2:
        raise InputError(f"{path} needs a 'patient' or a 'slide' column beside 'pdf'.")
    by_name: dict[str, set[str]] = defaultdict(set)
    for source in sources:
        for name in (source.id, source.where):
            by_name[_pdf_key(name)].add(source.id)
    patients: dict[str, str] = {}
    slides: dict[str, list[str]] = defaultdict(list)
    slides_of_patient: dict[str, list[str]] = defaultdict(list)
    for row in table.rows:
        key, patient = _pdf_key(row["pdf"]), known_patient(row.stated("patient"))
        if not key:
            slides_of_patient[patient.casefold()] += slide_names(row) if patient else ()
        ids = by_name.get(key) or by_name.get(PurePosixPath(key).name, set())
        if len(ids) > 1:
            raise InputError(
                f"{row.where}: '{row['pdf']}' could be any of {some(sorted(ids))}. "
                "Write one of those."
            )
        for id_ in ids:
            slides[id_] += slide_names(row)
            if patient and patients.setdefault(id_, patient).casefold() != patient.casefold():
                raise InputError(
                    f"{row.where}: '{row['pdf']}' already belongs to patient '{patients[id_]}'. "
                    "Keep one."
                )
    if not slides:
        raise InputError(
            f"{path} names none of the reports: {some((s.id for s in sources), 3)}. "
            "Put those names in its 'pdf' column."
        )
    mapped = []
    names = one_spelling(patients.get(source.id, source.patient) for source in sources)
    for source, patient in zip(sources, names, strict=True):
        named = ";".join(slides[source.id] or slides_of_patient[patient.casefold()])
        mapped.append(replace(source, patient=patient, slide=named or source.slide))
    return mapped


def pair_with_slides(sources: Sequence[Source], root: Path | None, *, all_slides: bool) -> Pairing:
    """A row for each slide that has exactly one report; with no slides, one for each report."""
    if root is None:
        pairs = [Pair(id=source.id, source=source, slide=source.slide) for source in sources]
        return Pairing(pairs=pairs, reports_left={}, slides_left={})
    folder = root if root.is_dir() else root.parent
    files = {file.path.relative_to(folder).as_posix(): file for file in find_slides(root)}
    claims = _claims(sources, files)
    if not claims:
        raise InputError(
            f"No report matches a slide in {root}. Reports: {some((s.id for s in sources), 2)}. "
            f"Slides: {some(files, 2) or 'none'}. Give --mapping a table with pdf and slide."
        )
    namesakes: dict[str, int] = defaultdict(int)
    for key in claims:
        namesakes[files[key].name] += 1
    pairs, slides_left = [], {}
    reports_left = dict.fromkeys(sources, f"No slide in {root} matches it.")
    for key, file in files.items():
        owners = claims.get(key, [])
        if reason := _why_not(file, owners, all_slides):
            slides_left[key] = reason
            reports_left |= dict.fromkeys(owners, f"Its slide {key} was left out. {reason}")
            continue
        owner = replace(owners[0], patient=known_patient(owners[0].patient, file.name))
        id_ = file.name if namesakes[file.name] == 1 else key
        pairs.append(Pair(id=id_, source=owner, slide=key))
    paired = {pair.source.id for pair in pairs}
    reports_left = {source: why for source, why in reports_left.items() if source.id not in paired}
    return Pairing(pairs=pairs, reports_left=reports_left, slides_left=slides_left)


def _claims(sources: Sequence[Source], files: dict[str, SlideFile]) -> dict[str, list[Source]]:
    """Each slide's reports: those that name it or share its name, else all of its patient's."""
    wanted = [
        Case(
            id=s.id,
            report="",
            patient="",
            slide_names=tuple(filter(None, map(str.strip, re.split(r"[;|]", s.slide)))),
        )
        for s in sources
    ]
    matcher = Matcher({key: (file.name, *file.aliases) for key, file in files.items()}, wanted)
    of_patient: dict[str, list[str]] = defaultdict(list)
    for key, file in files.items():
        of_patient[known_patient("", file.name).casefold() or file.name.casefold()].append(key)
        if (folder := PurePosixPath(key).parent.name) and not parse_barcode(file.name):
            of_patient[folder.casefold()].append(key)
    by_name: dict[str, list[Source]] = defaultdict(list)
    by_patient: dict[str, list[Source]] = defaultdict(list)
    for source, case in zip(sources, wanted, strict=True):
        # A patient's barcode as a name is no claim to any one slide.
        own = [] if source.id.upper() == known_patient("", source.id) else [source.id]
        cases = (Case(id=name, report="", patient="") for name in case.slide_names or own)
        named = dict.fromkeys(key for one in cases for key in matcher.files_of(one))
        for key in named:
            by_name[key].append(source)
        if not (named or source.slide):
            for key in dict.fromkeys(of_patient.get((source.patient or source.id).casefold(), ())):
                by_patient[key].append(source)
    return {**by_patient, **by_name}


def _why_not(file: SlideFile, owners: list[Source], all_slides: bool) -> str:
    barcode = parse_barcode(file.name)
    if not owners:
        return "No report matches this slide."
    if barcode and not all_slides and (barcode.is_normal_tissue or _FROZEN.match(file.name)):
        return "It is not a diagnostic slide; --all-slides keeps frozen and normal tissue."
    if len(owners) > 1:
        names = some(owner.where for owner in owners)
        return f"Several reports match it: {names}. Give --mapping a table with pdf and slide."
    return ""


def _pdf_key(name: str) -> str:
    return name.replace("\\", "/").casefold().removesuffix(".pdf")
