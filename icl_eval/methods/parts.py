"""The parts that a run's arms name, found once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from icl_eval.data.arm import GREEDY, Arm
from icl_eval.data.case import Case
from icl_eval.methods.baselines import BASELINES
from icl_eval.methods.context import CONTEXT_METHODS
from icl_eval.methods.controls import CONTROLS
from icl_eval.methods.decoding import DECODINGS
from icl_eval.methods.selectors import SELECTORS
from icl_eval.plugins import Part
from icl_eval.support.errors import InputError

NEAREST, ALIGNED = "nearest", "aligned"


@dataclass(frozen=True, slots=True, kw_only=True)
class Methods:
    """Each kind by name: those asked for."""

    selectors: Mapping[str, Part]
    context: Mapping[str, Part]
    context_sets: tuple[tuple[str, ...], ...]  # Each gives arms beside the plain ones.
    decodings: Mapping[str, Part]
    baselines: Mapping[str, Part]

    @classmethod
    def find(
        cls,
        *,
        select: Iterable[Any] = (NEAREST,),
        context: Iterable[Iterable[Any]] = (),
        decode: Iterable[Any] = (),
        baseline: Iterable[Any] = (),
    ) -> Self:
        sets = [CONTEXT_METHODS.find_all(each) for each in context]
        parts = CONTEXT_METHODS.find_all(part for each in sets for part in each.values())
        # One order for each set of methods, however it was typed.
        order = [*CONTEXT_METHODS.built_in, *sorted(parts.keys() - CONTEXT_METHODS.built_in.keys())]
        named = (tuple(name for name in order if name in each) for each in sets if each)
        baselines = BASELINES.find_all([*BASELINES.built_in, *baseline])
        for name in baselines.keys() & CONTROLS.keys():
            raise baselines[name].fault("has the name of a control. Rename it")
        return cls(
            selectors=SELECTORS.find_all(select),
            context=parts,
            context_sets=tuple(dict.fromkeys(named)),
            decodings=DECODINGS.find_all([GREEDY, *decode]),
            baselines=baselines,
        )

    def selector(self, arm: Arm) -> Part:
        """Context at k = 0 comes from the nearest slides."""
        name = arm.selector or NEAREST
        return self.selectors.get(name) or SELECTORS.find(name)

    def has_selector(self, arm: Arm) -> bool:
        return arm.selector is None or arm.selector in {*self.selectors, *SELECTORS.built_in}

    def fingerprints(self, arm: Arm) -> dict[str, str]:
        """Of those of the arm's parts that are at hand and have one."""
        parts = [
            self.selectors.get(arm.selector or ""),
            self.decodings.get(arm.decode or ""),
            self.baselines.get(arm.method or "") if arm.kind == "model-free" else None,
            *map(self.context.get, arm.context),
        ]
        return {f"{p.kind} {p.name}": p.fingerprint for p in parts if p and p.fingerprint}

    def require_categories(self, pool: Iterable[Case]) -> None:
        for part in self.context.values():
            if part.trait("needs_categories") and not any(case.category for case in pool):
                raise InputError(
                    f"A {part.name} is written for each category. Add a `category` column."
                )
