"""Each case's patches, read when they are needed and never kept."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.store import FeatureStore, Origin
from icl_eval.support.files import digest


@dataclass(frozen=True, slots=True, kw_only=True)
class Bags:
    store: FeatureStore
    keys: Mapping[str, tuple[str, ...]]  # By case id.

    @classmethod
    def of(cls, bags: Mapping[str, NDArray[np.float32]]) -> Self:
        """Bags that are already in memory."""
        return cls(store=_InMemory(bags), keys={case_id: (case_id,) for case_id in bags})

    def read(self, case_id: str, most: int | None = None) -> NDArray[np.float32]:
        """The patches of all the case's slides, in order; past `most`, an even sample of them."""
        bag: NDArray[np.float32] = np.concatenate(
            [self.store.read(key) for key in self.keys[case_id]], dtype=np.float32
        )
        if most is None or len(bag) <= most:
            return bag
        return bag.take(np.linspace(0, len(bag) - 1, most).round().astype(np.intp), axis=0)

    def stamp(self, case_id: str) -> str:
        """Changes when the case's features do."""
        stamps = [self.store.stamp(key) for key in self.keys[case_id]]
        if all(stamps):
            return digest(stamps)
        return hashlib.sha256(self.read(case_id).tobytes()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class _InMemory:
    bags: Mapping[str, NDArray[np.float32]]
    names: Mapping[str, str] = field(default_factory=dict)
    origin: Origin = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def read(self, key: str) -> NDArray[np.float32]:
        return self.bags[key]

    def stamp(self, key: str) -> None:
        return None
