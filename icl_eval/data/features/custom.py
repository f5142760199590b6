"""A user's own feature store: a function from a slide's name to its patches, or an object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import NDArray

from icl_eval.data.features.formats import as_array, checked_bag, holds_features
from icl_eval.data.features.store import Origin
from icl_eval.data.tables import cell_text
from icl_eval.plugins import Part
from icl_eval.support.errors import CaseError, first_line
from icl_eval.support.files import digest


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomStore:
    """A FeatureStore whose keys are slides' names."""

    part: Part
    own_names: Mapping[str, Any]  # As the store gave them, which may be numbers or bytes.
    names: Mapping[str, str]
    origin: Origin
    notes: tuple[str, ...] = ()
    _widths: dict[int, str] = field(default_factory=dict)  # Each with a slide that has it.

    @classmethod
    def of(cls, part: Part) -> Self:
        with part.blamed():
            listed, encoder = part.trait("names"), part.trait("encoder")
            listed = listed() if callable(listed) else listed
            if isinstance(listed, str | bytes) or not isinstance(listed, Iterable | None):
                raise part.fault(f"has {listed!r:.40} as its `names`. Give a list of slides' names")
            own_names = {cell_text(name): name for name in (() if listed is None else listed)}
        if listed is not None and not own_names:
            raise part.fault("has no `names`. List its slides there, or remove the attribute")
        return cls(
            part=part,
            own_names=own_names,
            names={name: name for name in own_names},
            origin={"encoder": encoder} if isinstance(encoder, str) else {},
        )

    def read(self, key: str) -> NDArray[Any]:
        try:
            given = self.part.trait("read", self.part.target)(self.own_names.get(key, key))
            bag = as_array(given).copy()  # It may fill the same buffer next time.
        except Exception as error:
            problem = f"{type(error).__name__}: {first_line(error)}"
            raise self.part.fault(f"failed on '{key}' ({problem})") from error
        where = f"'{key}' in the feature store '{self.part.name}'"
        if given is None:
            raise CaseError(f"No features for {where}, which returned None.")
        if not holds_features(bag):
            raise self.part.fault(
                f"returned {type(given).__name__} ({bag.dtype}, shape {bag.shape}) for '{key}'. "
                "Return numbers: patches x width, or one vector"
            )
        bag = checked_bag(bag, where)
        self._widths.setdefault(bag.shape[1], key)
        if len(self._widths) > 1:
            found = " and ".join(f"{width} for '{name}'" for width, name in self._widths.items())
            raise self.part.fault(f"returned widths of {found}. Return patches x one width")
        return bag

    def stamp(self, key: str) -> str | None:
        part = self.part
        if part.fingerprint is None:
            return None
        # Two stores may both call themselves 'v1'.
        module = getattr(part.target, "__module__", None)
        return digest(module, part.spec, part.name, part.fingerprint, key)
