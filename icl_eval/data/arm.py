"""An arm: one way of getting a report for every query, and one row of a results table."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

ArmKind = Literal["model", "model-free", "control", "imported"]
Order = Literal["nearest-first", "nearest-last", "shuffled"]
Control = Literal["swapped-slide"]
VisualMode = Literal["pixels", "tokens", "none"]
Exclusion = Literal["patient", "hospital", "self"]

GREEDY = "greedy"
# Each enters a name, in this form, only where it varies; and each then gets a paired test.
VARIED_AXES = {
    "selector": "{}",
    "prompt": "{}",
    "order": "{}",
    "pool_size": "pool{}",
    "features": "{}",
    "temperature": "t{:g}",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm:
    """Two arms are the same if their axes are. An axis that does not apply is None."""

    name: str = field(default="", compare=False)  # For display; never parsed.

    kind: ArmKind = "imported"
    model: str | None = None
    method: str | None = None  # What gives the reports where no model does.
    k: int | None = None
    selector: str | None = None
    prompt: str | None = None
    order: Order | None = None  # None: as the selector gave them.
    pool_size: int | None = None  # None: the whole pool.
    features: str | None = None  # Named only where a run has several sets.
    temperature: float | None = None
    context: tuple[str, ...] = ()
    decode: str | None = None
    control: Control | None = None
    run: str | None = None  # Named only where a table joins several runs or files.

    # Facts about how its reports were made.
    visual_mode: VisualMode | None = field(default=None, compare=False)
    exclude: Exclusion | None = field(default=None, compare=False)
    fields: tuple[str, ...] = field(default=(), compare=False)  # Columns that prompts may read.
    word_limit: int | None = field(default=None, compare=False)  # No score reads past it.
    own_instruction: bool = field(default=False, compare=False)  # At k = 0, unlike at k > 0.

    @property
    def has_no_input(self) -> bool:
        """The model saw nothing of the case: no slide, example, note or field."""
        return self.k == 0 and self.visual_mode == "none" and not (self.context or self.fields)

    @property
    def system(self) -> str | None:
        """Whose reports these are: a model's or another system's. None for the baselines."""
        own = self.method if self.kind == "imported" else self.model
        return own and (f"{self.run}:{own}" if self.run else own)


def shared_word_limit(arms: Iterable[Arm]) -> int | None:
    """The tightest of their limits, to which all of them are then read."""
    return min((arm.word_limit for arm in arms if arm.word_limit), default=None)


def named(arms: Sequence[Arm]) -> list[Arm]:
    """The arms with their names, in the order of a results table."""
    known = {axis: _values(arms, axis) for axis in ("model", "method", "context", "decode")}
    known |= {axis: _values(arms, axis) for axis in VARIED_AXES}
    kinds = ("model-free", "control", "imported", "model")

    def place(arm: Arm) -> list[int]:
        def rank(axis: str) -> int:
            return known[axis].index(value) if (value := getattr(arm, axis)) in known[axis] else 0

        axes = ("model", "method", "prompt", "features", "pool_size", "temperature", "selector")
        return [
            kinds.index("model" if arm.model else arm.kind),
            *map(rank, (*axes, "order", "decode")),
            *(len(arm.context), rank("context"), bool(arm.control), arm.k or 0),
        ]

    ordered = sorted(arms, key=place)
    names, seen = [], Counter[str]()
    for name in describe(ordered):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return [replace(arm, name=name) for arm, name in zip(ordered, names, strict=True)]


def describe(arms: Sequence[Arm], *, without: Collection[str] = ()) -> list[str]:
    """For each arm: MODEL/k3, then the axes that vary among `arms`, then what it adds."""
    varied = [axis for axis in VARIED_AXES if axis not in without and _varies(arms, axis)]

    def name(arm: Arm) -> str:
        values = ((axis, getattr(arm, axis)) for axis in varied)
        parts = [
            arm.model or arm.method,
            None if arm.k is None or "k" in without else f"k{arm.k}",
            *(VARIED_AXES[axis].format(value) for axis, value in values if value is not None),
            "+".join(arm.context),
            None if arm.decode == GREEDY else arm.decode,
            arm.control,
        ]
        return (f"{arm.run}:" if arm.run else "") + "/".join(filter(None, parts))

    return list(map(name, arms))


def _values(arms: Sequence[Arm], axis: str) -> list[Any]:
    values = dict.fromkeys(getattr(arm, axis) for arm in arms)
    return [value for value in values if value not in (None, ())]


def _varies(arms: Sequence[Arm], axis: str) -> bool:
    # For these two None is a value of its own, in the arms to which they apply.
    shows = {"order": 2, "pool_size": 1}.get(axis)
    plain = shows and any((arm.k or 0) >= shows and getattr(arm, axis) is None for arm in arms)
    plain = plain or (
        axis == "pool_size" and any(a.kind == "model-free" and not a.pool_size for a in arms)
    )
    return len(_values(arms, axis)) + bool(plain) > 1
