"""A checkpoint folder: checkpoint.json and model.safetensors. Opening one imports no torch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from icl_eval.data.case import Case, Split
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.data.identity.names import EXTENSIONS, bare, file_name, spellings
from icl_eval.data.identity.patients import known_hospital
from icl_eval.data.identity.sketches import Sketches
from icl_eval.data.identity.slides import SKETCHES_FILE, recognise, sketch
from icl_eval.data.tables import read_json
from icl_eval.support.documents import require_version, validated
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest
from icl_eval.support.hub import files_revision

FORMAT_VERSION = 1
MANIFEST, WEIGHTS = "checkpoint.json", "model.safetensors"
SKETCHED: tuple[Split, ...] = ("train", "val", "test")  # Train wins, for a slide in two splits.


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

    def splits_of(self, cases: Sequence[Case]) -> list[Split | None]:
        """The split that each case had in training: by its id, else by its slides or its name."""
        return self._splits_of(cases, self._splits_by_slide(cases))

    def _splits_of(self, cases: Sequence[Case], by_slide: dict[int, Split]) -> list[Split | None]:
        saved = self.manifest.splits
        knows_slides = (self.folder / SKETCHES_FILE).exists()

        def by_name(case: Case) -> Split | None:
            names = spellings(case.id) if knows_slides else _possible_ids(case)
            return next((saved[key] for key in map(hashed, names) if key in saved), None)

        return [
            saved.get(hashed(case.id)) or by_slide.get(place) or by_name(case)
            for place, case in enumerate(cases)
        ]

    def seen(self, cases: Sequence[Case], everyone: Sequence[Case]) -> list[Case]:
        """Those whose patient it was trained on, under any name."""
        # By case too, in case patients are named differently now, or not at all.
        by_slide = self._splits_by_slide(everyone)
        splits = [*enumerate(self._splits_of(everyone, by_slide)), *by_slide.items()]
        patients = {everyone[place].patient for place, split in splits if split == "train"}
        trained = set(self.manifest.trained_patients)
        return [c for c in cases if c.patient in patients or _is_among(c.patient, trained)]

    def seen_hospitals(self, cases: Sequence[Case]) -> list[str]:
        trained = set(self.manifest.trained_hospitals)
        names = dict.fromkeys((c.hospital, known_hospital("", c.id, c.patient)) for c in cases)
        seen = (a for a, b in names if a and (_is_among(a, trained) or _is_among(b, trained)))
        return list(dict.fromkeys(seen))

    def _splits_by_slide(self, cases: Sequence[Case]) -> dict[int, Split]:
        sketches = Sketches.open(self.folder / SKETCHES_FILE)
        if sketches is None:
            return {}
        known = set((sketches.owners // len(SKETCHED)).tolist())
        matches: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for place, owner in recognise(cases, sketches):
            matches[place].append(divmod(owner, len(SKETCHED)))
        splits = {}
        for place, found in matches.items():
            # A case with its old id and report but another's slide is a control with shuffled
            # features: that slide was learnt with another's report, which flatters nothing.
            if (key := _case_key(cases[place])) not in known or key in dict(found):
                splits[place] = SKETCHED[min(split for _, split in found)]
        return splits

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


def save_sketches(folder: Path, cases: Sequence[Case]) -> None:
    """Lets the checkpoint tell its slides under other ids."""
    # An owner is one number, which holds the case's key and its split.
    owners = {c: _case_key(c) * len(SKETCHED) + SKETCHED.index(c.split) for c in cases if c.split}
    if sketches := sketch(list(owners), owners.values()):
        sketches.save(folder / SKETCHES_FILE)


def _case_key(case: Case) -> int:
    return int(digest(case.id, case.report)[:15], 16)


def _possible_ids(case: Case) -> Iterator[str]:
    """Ids are stored hashed, so each spelling that the case may have had is tried."""
    files = [*case.slide_names, *map(str, case.slides), *case.features]
    for name in dict.fromkeys([bare(case.id), *map(file_name, [case.id, *files])]):
        yield from spellings(name)
        yield from (name + extension for extension in EXTENSIONS)


def _is_among(name: str, hashes: set[str]) -> bool:
    return any(hashed(spelling.casefold()) in hashes for spelling in spellings(name))


def hashed(name: str) -> str:
    return digest("icl-eval", name)[:16]


def hashed_patients(cases: Iterable[Case]) -> list[str]:
    return sorted({hashed(case.patient.casefold()) for case in cases})


def hashed_hospitals(cases: Iterable[Case]) -> list[str]:
    return sorted({hashed(case.hospital.casefold()) for case in cases if case.hospital})
