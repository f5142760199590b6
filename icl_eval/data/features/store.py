"""Features by key, whether they lie in a folder of files, in one file or in a user's store."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

# What made the features, as far as their files say: `encoder`, and for ours the tiling too.
Origin = Mapping[str, str | int | float]


class FeatureStore(Protocol):
    @property
    def names(self) -> Mapping[str, str]:
        """Each key's slide name. Empty if it does not list them, and is asked by a case's names."""

    @property
    def origin(self) -> Origin: ...

    @property
    def notes(self) -> tuple[str, ...]:
        """How it was read, for `check` and a run's notes."""

    def read(self, key: str) -> NDArray[Any]:
        """Patches x width, or CaseError. Only a table's empty cells are NaN."""

    def stamp(self, key: str) -> str | None:
        """Changes when the features do; None where they are too quick to read to cache."""


def describe_origin(origin: Origin) -> str:
    details = ", ".join(f"{key} {value}" for key, value in origin.items() if key != "encoder")
    return f"{origin.get('encoder', 'an unnamed encoder')}" + (f" ({details})" if details else "")


def origins_conflict(a: Origin, b: Origin) -> bool:
    return any(a[key] != b[key] for key in a.keys() & b.keys())
