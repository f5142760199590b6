"""Train, validation and test splits: from a column, a splits file, or drawn by patient."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from icl_eval.data.case import Case, Split
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.numerals import as_in_reports
from icl_eval.data.report_files import COLUMNS
from icl_eval.data.tables import Row, is_missing, read_table
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import StrPath, digest

SplitSpec = StrPath | Sequence[float]  # A splits file, '70,10,20' or (70, 10, 20).

SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}


def stated_split(row: Row) -> Split | None:
    if not (name := row.stated("split")):
        return None
    for split, spellings in SPLIT_NAMES.items():
        if name.lower() in spellings:
            return split
    raise InputError(f"{row.where}: '{name}' is not a split. Use train, val or test.")


def apply_splits(cases: list[Case], spec: SplitSpec, *, seed: int) -> tuple[list[Case], list[str]]:
    """The cases with their splits set, and notes on anything that did not match."""
    described = describe_splits(spec)
    if is_shares(described):
        return _draw(cases, described, seed), []
    return _from_file(cases, Path(described))


def describe_splits(spec: SplitSpec) -> str:
    """Shares as '70,10,20', or the file's absolute path."""
    if isinstance(spec, Sequence) and not isinstance(spec, str):
        return ",".join(map(str, spec))
    return str(spec).replace(" ", "") if is_shares(str(spec)) else str(Path(spec).absolute())


def patients_across_splits(cases: Sequence[Case]) -> dict[tuple[Split, Split], list[str]]:
    members = {split: {c.patient for c in cases if c.split == split} for split in SPLIT_NAMES}
    shared = {(a, b): sorted(members[a] & members[b]) for a, b in combinations(members, 2)}
    return {pair: patients for pair, patients in shared.items() if patients}


def is_shares(text: str) -> bool:
    return re.fullmatch(r"\s*-?\d*\.?\d+\s*(,\s*-?\d*\.?\d+\s*)+", text) is not None


def _draw(cases: list[Case], text: str, seed: int) -> list[Case]:
    shares = [float(share) for share in text.split(",")]
    total = sum(shares)
    if len(shares) != 3 or min(shares) < 0 or round(total, 6) not in (1, 100):
        raise InputError(
            f"--splits {text}: give three shares for train, val and test that add up to 100, "
            "such as 70,10,20."
        )
    # Ordering by a hash makes the splits independent of the order of the rows.
    patients = sorted({case.patient for case in cases}, key=lambda name: digest(seed, name))
    train_end, val_end = (round(len(patients) * sum(shares[:n]) / total) for n in (1, 2))
    splits: dict[str, Split] = {
        name: "train" if place < train_end else "val" if place < val_end else "test"
        for place, name in enumerate(patients)
    }
    return [replace(case, split=splits[case.patient]) for case in cases]


def _listed(path: Path) -> Iterator[tuple[str, Split]]:
    """Names with their splits, from a column a split (CLAM, PathText) or from `id` and `split`."""
    try:
        rows = read_table(path, COLUMNS, required=("id", "split")).rows
    except InputError:
        columns = {str(split): names for split, names in SPLIT_NAMES.items()}
        for row in read_table(path, columns, required=("train",)).rows:
            yield from ((row[split], split) for split in SPLIT_NAMES if row[split])
    else:
        yield from ((row["id"], stated) for row in rows if (stated := stated_split(row)))


def _from_file(cases: list[Case], path: Path) -> tuple[list[Case], list[str]]:
    by_id = {case.id: [case] for case in cases}
    by_group: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        for name in {case.patient, *case.slide_names, case.id}:
            by_group[name.casefold()].append(case)
    whole_patients = {c.patient: [c] for c in cases if c.id.upper() == c.patient.upper()}

    listings: dict[str, dict[Split, list[str]]] = defaultdict(lambda: defaultdict(list))
    unknown = []
    listed = list(_listed(path))
    known = (name for case in cases for name in (case.id, case.patient, *case.slide_names))
    spellings = as_in_reports((name for name, _ in listed), known, path)
    for written, split in listed:
        name = spellings[written]
        matches = (
            by_id.get(name)
            or by_group.get(name.casefold())
            or whole_patients.get(known_patient("", name), [])
        )
        for case in matches:
            listings[case.id][split].append(name)
        if not matches and not is_missing(name):  # R pads the shorter columns with NA.
            unknown.append(name)
    if not listings:
        raise InputError(
            f"{path} names none of the reports: it lists {some(unknown, 2) or 'no names'}, "
            f"and the reports are {some(by_id, 2)}. Use the same ids in both."
        )
    notes = [f"{path.name} lists {count(len(unknown), 'name')} with no report: {some(unknown, 3)}."]
    placed = [copy for case in cases for copy in _place(case, listings.get(case.id, {}), path)]
    return placed, notes if unknown else []


def _place(case: Case, listing: dict[Split, list[str]], path: Path) -> list[Case]:
    splits = [split for split in SPLIT_NAMES if split in listing]
    if len(splits) <= 1:
        return [replace(case, split=splits[0] if splits else None)]
    for a, b in combinations(splits, 2):
        if twice := {*listing[a]} & {*listing[b]}:
            raise InputError(f"{path} lists {some(sorted(twice))} in both {a} and {b}. Keep one.")
    # One report, with slides in several splits (PathText does this): a case for each split, so that
    # the leak stays visible. The held-out one keeps the report's id; others take a slide's name.
    keeper = next((split for split in splits if case.id in listing[split]), splits[-1])
    return [
        replace(
            case,
            id=case.id if split == keeper else listing[split][0],
            split=split,
            slide_names=tuple(listing[split]),
        )
        for split in splits
    ]
