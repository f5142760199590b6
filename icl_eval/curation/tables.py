"""The two tables that curation writes: the reports, and what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Literal

from icl_eval.curation.pairing import Pair
from icl_eval.data.case import Case, Split
from icl_eval.data.identity.patients import infer_patients
from icl_eval.data.splits import SplitSpec, apply_splits
from icl_eval.data.tables import read_table
from icl_eval.support.errors import InputError
from icl_eval.support.spreadsheet import FORMULA_STARTS, write_csv

_ALWAYS = ("id", "report", "source")
_OPTIONAL = ("patient", "slide", "split", "hospital", "category")


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    id: str
    source: str
    stage: Literal["pairing", "text", "summary", "quality"]
    reason: str
    summary: str = ""

    @property
    def is_failure(self) -> bool:
        """Whether the work could not be done, rather than being done and found wanting."""
        return self.stage in ("text", "summary")


def check_destination(out: Path) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out {out}: give the name of a .csv file.")
    if out.exists() and out.stat().st_size:
        try:
            read_table(out, {name: (name,) for name in _ALWAYS}, required=_ALWAYS)
        except InputError as error:
            raise InputError(f"{out} is not a table from curate. Give another --out.") from error


def assign_splits(
    pairs: Sequence[Pair], texts: Mapping[str, str], spec: SplitSpec, seed: int
) -> tuple[dict[str, Split | None], list[str]]:
    """Each row's split, and notes. Rows of one patient, or of one report, stay together."""
    sources = list({pair.source.id: pair.source for pair in pairs}.values())
    ids = [source.id for source in sources]
    found = infer_patients(ids, [texts.get(id_, "") for id_ in ids], [s.patient for s in sources])
    patients = dict(zip(ids, found, strict=True))
    cases = [Case(id=pair.id, report="", patient=patients[pair.source.id]) for pair in pairs]
    cases, notes = apply_splits(cases, spec, seed=seed)
    return {case.id: case.split for case in cases}, notes


def write_reports(
    out: Path, pairs: Sequence[Pair], reports: Mapping[str, str], splits: Mapping[str, Split | None]
) -> None:
    import pandas as pd

    rows = []
    for pair in pairs:
        source, slide = pair.source, pair.slide
        # The apostrophe that disarms a formula would part a name from its file; './' does not.
        if (slide or pair.id).startswith(FORMULA_STARTS):
            slide = f"./{slide or pair.id}"
        rows.append(
            {
                "id": pair.id,
                "report": reports[source.id],
                "source": source.where,
                # The slides of one report are one patient's, even where nobody says whose.
                "patient": source.patient or (source.id if pair.id != source.id else ""),
                "slide": slide,
                "split": splits.get(pair.id, source.split),
                "hospital": source.hospital,
                "category": source.category,
            }
        )
    columns = [*_ALWAYS, *(name for name in _OPTIONAL if any(row[name] for row in rows))]
    write_csv(pd.DataFrame(rows, columns=columns), out)


def write_rejections(path: Path, rejections: Sequence[Rejection]) -> None:
    import pandas as pd

    columns = [field.name for field in fields(Rejection)]
    write_csv(pd.DataFrame(map(astuple, rejections), columns=columns), path)
