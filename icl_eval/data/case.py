"""The record that every stage passes on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Split = Literal["train", "val", "test"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One report with its slide or slides."""

    id: str
    report: str
    patient: str  # Retrieval excludes by patient: sibling slides share a report.
    patient_is_known: bool = True  # If not, `patient` is an id.
    hospital: str | None = None
    category: str | None = None
    split: Split | None = None
    slide_names: tuple[str, ...] = ()  # The `slide` column; it overrides matching by id.
    slides: tuple[Path, ...] = ()
    features: tuple[str, ...] = ()  # Keys in the dataset's feature store.
