"""Turns a reports file into checked cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.identity.names import one_spelling
from icl_eval.data.identity.patients import infer_hospitals, infer_patients, known_patient
from icl_eval.data.identity.texts import SAME_REPORT_WORDS
from icl_eval.data.report_files import report_rows, slide_names
from icl_eval.data.splits import SplitSpec, apply_splits, stated_split
from icl_eval.data.tables import Row, why_no_text
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import StrPath
from icl_eval.support.spreadsheet import without_guard

MAX_REPORT_CHARACTERS = 200_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Reports:
    cases: tuple[Case, ...]
    notes: tuple[str, ...]
    rows_with_mpp: tuple[Row, ...]  # Left unread until slides need them.


def read_reports(path: StrPath, *, splits: SplitSpec | None = None, seed: int = 0) -> Reports:
    """Read reports in any supported form. `splits` replaces the file's own splits."""
    rows = list(report_rows(Path(path)))
    if not rows:
        raise InputError(f"{path} holds no reports.")
    _check(rows)
    names = [slide_names(row) for row in rows]
    known = [
        known_patient(row.stated("patient"), row["id"], *own)
        for row, own in zip(rows, names, strict=True)
    ]
    patients = infer_patients([row["id"] for row in rows], [row["report"] for row in rows], known)
    stated_hospitals = [row.stated("hospital") for row in rows]
    hospitals = infer_hospitals(
        stated_hospitals,
        [
            (row["id"], patient, *own)
            for row, patient, own in zip(rows, patients, names, strict=True)
        ],
    )
    categories = one_spelling(row.stated("category") for row in rows)
    cases = [
        Case(
            id=row["id"],
            report=without_guard(row["report"]),
            patient=patient,
            hospital=hospital or None,
            category=category or None,
            split=None if splits else stated_split(row),
            slide_names=own,
            patient_is_known=bool(name),
        )
        for row, own, name, patient, hospital, category in zip(
            rows, names, known, patients, hospitals, categories, strict=True
        )
    ]
    notes = [
        *_unknown_patient_notes([row["id"] for row in rows], known, patients),
        *_respelling_notes("patient", known, patients),
        *_respelling_notes("hospital", stated_hospitals, hospitals),
    ]
    if splits:
        cases, split_notes = apply_splits(cases, splits, seed=seed)
        notes += split_notes
    unused = sum(case.split is None for case in cases)
    if 0 < unused < len(cases):
        notes.append(f"Left out, being in no split: {count(unused, 'case')}.")
    with_mpp = tuple(row for row in rows if row.stated("mpp"))
    return Reports(cases=tuple(cases), notes=tuple(notes), rows_with_mpp=with_mpp)


def _check(rows: Sequence[Row]) -> None:
    first_seen: dict[str, str] = {}
    for row in rows:
        if not row["id"]:
            raise InputError(f"{row.where}: 'id' is empty. Add an id or delete the row.")
        if problem := why_no_text(row["report"]):
            raise InputError(
                f"{row.where}: the report of '{row['id']}' {problem}. "
                "Add the reference report or delete the row."
            )
        if isinstance(row.raw("report"), list | dict):
            raise InputError(
                f"{row.where}: the report of '{row['id']}' is not one piece of text. "
                "Join its parts into one string."
            )
        if len(row["report"]) > MAX_REPORT_CHARACTERS:
            raise InputError(
                f"{row.where}: the report of '{row['id']}' is over the limit of "
                f"{MAX_REPORT_CHARACTERS:,} characters. Shorten it, or look for a stray quote."
            )
        if row["id"] in first_seen:
            raise InputError(
                f"{row.where}: the id '{row['id']}' is also at {first_seen[row['id']]}. "
                "Give each row its own id; a `patient` column ties a patient's rows together."
            )
        first_seen[row["id"]] = row.where


def _respelling_notes(kind: str, given: Sequence[str], taken: Sequence[str]) -> list[str]:
    pairs = zip(given, taken, strict=True)
    changed = list(dict.fromkeys(f"{a} = {b}" for a, b in pairs if a and a != b))
    return [f"Read as one {kind}: {some(changed)}."] if changed else []


def _unknown_patient_notes(
    ids: Sequence[str], known: Sequence[str], patients: Sequence[str]
) -> list[str]:
    guessed = [(id_, to) for id_, name, to in zip(ids, known, patients, strict=True) if not name]
    if not guessed:
        return []
    linked = some(f"{id_} = {patient}" for id_, patient in guessed if id_ != patient)
    return [
        f"Patients are unknown for {count(len(guessed), 'case')}, so cases with the same report of "
        f"over {SAME_REPORT_WORDS} words count as one patient ({linked or 'none do'}). "
        "A `patient` column would state them."
    ]
