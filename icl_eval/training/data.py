"""The cases that a network trains and is validated on, checked before training starts."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.features.bags import Bags
from icl_eval.retrieval.vectors import Vector, empty_cell_notes, vectors_from_features
from icl_eval.support.errors import InputError, count, some

SAMPLED_BAGS, SAMPLED_PATCHES = 500, 64
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingData:
    dataset: Dataset
    train: tuple[Case, ...]
    val: tuple[Case, ...]
    bags: Bags
    vectors: Mapping[str, Vector]  # Each case's mean patch.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        if data.store is None:
            raise InputError("Training reads features. Give --features; `embed` makes them.")
        data.require_files()
        wanted = [*data.split("train"), *(case for case in data.cases if case.split == "val")]
        usable = [case for case in wanted if case.features]
        found = vectors_from_features(usable, data.store, "mean")
        if found.failures:
            raise InputError(
                f"Cannot train on {some(found.failures)}. {next(iter(found.failures.values()))}"
            )
        notes = [*data.notes, *empty_cell_notes(found.vectors)]
        if absent := [case.id for case in wanted if not case.features]:
            notes.append(f"Left out, having no features: {count(len(absent), 'case')}.")
        train = tuple(case for case in usable if case.split == "train")
        if not train:
            raise InputError(f"No training case has features. {data.missing_file(wanted[0])}")
        trained = {case.patient for case in train}
        val = [case for case in usable if case.split == "val"]
        if leaked := sum(case.patient in trained for case in val):
            notes.append(
                f"Left out of validation, being training patients': {count(leaked, 'case')}."
            )
        for note in notes:
            log.warning("%s", note)
        return cls(
            dataset=data,
            train=train,
            val=tuple(case for case in val if case.patient not in trained),
            bags=found.bags,
            vectors=found.vectors,
        )

    @property
    def width(self) -> int:
        return len(self.vectors[self.train[0].id])

    def sample_patches(self) -> NDArray[np.float32]:
        """Patches from across the training split, for `Standardise.fit`."""
        cases = self.train[:: -(-len(self.train) // SAMPLED_BAGS)]
        return np.concatenate([self.bags.read(case.id, SAMPLED_PATCHES) for case in cases])
