"""A checkpoint folder: checkpoint.json and model.safetensors. Opening one imports no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from icl_eval.data.case import Case, Split
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.data.tables import read_json
from icl_eval.support.documents import require_version, validated
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest
from icl_eval.support.hub import files_revision

FORMAT_VERSION = 1
MANIFEST, WEIGHTS = "checkpoint.json", "model.safetensors"


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    kind: str
    label: str | None = None  # The column that a classifier predicts.
    feature_width: int
    feature_origin: dict[str, str | int | float]
    network: dict[str, Any]  # All that is needed to rebuild it: sizes, vocabulary, classes.
    settings: dict[str, Any]
    # Ids are hashed, so that a checkpoint that is passed on does not list its patients.
    splits: dict[str, Split]
    trained_patients: list[str]
    trained_hospitals: list[str] = []


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        content = read_json(folder / MANIFEST)
        require_version(content, FORMAT_VERSION, folder / MANIFEST)
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"{folder} has no weights yet. Run its `train` command to the end.")
        return cls(folder=folder, manifest=validated(Manifest, content, folder / MANIFEST))

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    def revision(self) -> str:
        return files_revision([self.folder / MANIFEST, self.weights])

    def split_of(self, case: Case) -> Split | None:
        return self.manifest.splits.get(hashed(case.id))

    def seen(self, cases: Sequence[Case], everyone: Sequence[Case]) -> list[Case]:
        """Those whose patient it was trained on."""
        trained = set(self.manifest.trained_patients)
        # By id too, in case patients are named differently now, or not at all.
        trained |= set(hashed_patients(c for c in everyone if self.split_of(c) == "train"))
        return [case for case in cases if hashed(case.patient.casefold()) in trained]

    def seen_hospitals(self, cases: Sequence[Case]) -> list[str]:
        trained = set(self.manifest.trained_hospitals)
        hospitals = dict.fromkeys(case.hospital for case in cases if case.hospital)
        return [name for name in hospitals if hashed(name.casefold()) in trained]

    def require_features(self, width: int, origin: Origin, example: str) -> None:
        own = self.manifest
        if width != own.feature_width:
            raise InputError(
                f"{example} has features of width {width}, and {self.folder} was trained on width "
                f"{own.feature_width}. Use features from {describe_origin(own.feature_origin)}."
            )
        if origins_conflict(origin, own.feature_origin):
            raise InputError(
                f"{example} has features from {describe_origin(origin)}, and {self.folder} was "
                f"trained on {describe_origin(own.feature_origin)}. Use that encoder's features."
            )


def is_checkpoint(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def hashed(name: str) -> str:
    return digest("icl-eval", name)[:16]


def hashed_patients(cases: Iterable[Case]) -> list[str]:
    return sorted({hashed(case.patient.casefold()) for case in cases})


def hashed_hospitals(cases: Iterable[Case]) -> list[str]:
    return sorted({hashed(case.hospital.casefold()) for case in cases if case.hospital})
