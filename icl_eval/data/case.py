"""The record that every stage passes on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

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
    listed_mpp: tuple[tuple[Path, float], ...] = ()  # From the `mpp` column.
    features: tuple[str, ...] = ()  # Keys in the dataset's feature store.
    same_slide_as: str | None = None  # The id of a case that it shares a slide with.
    # Each slide's mean patch, once features have been read. It tells a slide under any name.
    slide_vectors: tuple["NDArray[Any]", ...] = field(default=(), compare=False, repr=False)

    @property
    def slide_group(self) -> str:
        """Equal for cases that share a slide."""
        return self.same_slide_as or self.id
