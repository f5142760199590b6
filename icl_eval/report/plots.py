"""Which arms a plot shows, and how they fall into curves. drawing.py gives it its looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from icl_eval.data.arm import GREEDY, VARIED_AXES, Arm, describe
from icl_eval.metrics.results.leaders import best_of_each_system, ladder_arms
from icl_eval.metrics.results.schema import ArmScores, Scores
from icl_eval.report.phrases import name_with_mode, visual_mode
from icl_eval.support.errors import InputError

ALONG = {
    "k": "examples in the prompt, k",
    "selector": "selector",
    "prompt": "prompt",
    "order": "order of the examples",
    "pool_size": "cases in the pool",
    "features": "features",
    "temperature": "temperature",
}
Value = float | str


@dataclass(frozen=True, slots=True)
class Curve:
    label: str
    points: Mapping[Value, ArmScores]  # In the order of the axis.


@dataclass(frozen=True, slots=True, kw_only=True)
class Plot:
    """The same for every metric, so that one legend serves them all."""

    along: str
    values: Sequence[Value]  # Empty where the axis does not vary: every arm is then a level.
    curves: Sequence[Curve]
    levels: Sequence[Curve]  # Each is one arm to which the axis does not apply.


def varied_axes(scores: Scores) -> list[str]:
    """Those of ALONG that take several values."""
    return [axis for axis in ALONG if len(_values(scores.arms, axis)) > 1]


def plan_plot(scores: Scores, along: str) -> Plot:
    if along not in ALONG:
        raise InputError(f"There is no axis '{along}' to plot. Choose from: {', '.join(ALONG)}.")
    values = _values(scores.arms, along)
    if len(values) < 2:
        return Plot(along=along, values=(), curves=(), levels=list(map(_level, scores.arms)))
    # Baselines come with every pool and set of features. Those of each system's best are enough.
    leaders = best_of_each_system(scores.arms, scores.primary, scores.scales)
    rivals = {r.arm.name for best in leaders for r in ladder_arms(scores.arms, best.arm).values()}
    on_axis, levels = [], []
    for row in scores.arms:
        if _value(row.arm, along) is not None:
            on_axis.append(row)
        elif row.arm.name in rivals or (row.arm.system and (along, row.arm.k) != ("order", 1)):
            levels.append(_level(row))
    return Plot(along=along, values=values, curves=_curves(on_axis, along, values), levels=levels)


def _level(row: ArmScores) -> Curve:
    return Curve(name_with_mode(row.arm), {"": row})


def _value(arm: Arm, axis: str) -> Value | None:
    """None where the axis does not apply. On two axes, leaving it unset is a value of its own."""
    value: Value | None = getattr(arm, axis)
    if value is None and axis == "pool_size" and arm.kind != "imported":
        return "all" if arm.k != 0 or arm.context else None
    if value is None and axis == "order" and (arm.k or 0) > 1 and arm.decode == GREEDY:
        return "as selected"
    return value


def _values(rows: Sequence[ArmScores], axis: str) -> list[Value]:
    """Numbers in rising order, then names in the table's."""
    found = dict.fromkeys(_value(row.arm, axis) for row in rows)
    numbers = sorted(value for value in found if isinstance(value, int | float))
    return [*numbers, *(value for value in found if isinstance(value, str))]


def _curves(rows: Sequence[ArmScores], along: str, values: Sequence[Value]) -> list[Curve]:
    """Arms that differ only along the axis make a curve. One to which some other axis does not
    apply, as the selector does not at k = 0, lies on every curve that it could belong to."""
    arms = [row.arm for row in rows]
    curves: dict[int, dict[Value | None, ArmScores]] = {}  # By the place of the arm that began it.
    for place in sorted(range(len(arms)), key=lambda at: _generality(arms[at])):
        hosts = [first for first in curves if _lies_on(arms[place], arms[first], along)]
        for first in hosts or [place]:
            curves.setdefault(first, {}).setdefault(_value(arms[place], along), rows[place])
    labels = describe(arms, without=[along])

    def label(first: int) -> str:
        mode = visual_mode(replace(arms[first], k=None))
        return f"{labels[first]} ({mode})" if mode else labels[first]

    return [
        Curve(label(first), {value: points[value] for value in values if value in points})
        for first, points in sorted(curves.items())
    ]


def _generality(arm: Arm) -> tuple[int, int]:
    return sum(_value(arm, axis) is None for axis in VARIED_AXES), -(arm.k or 0)


def _lies_on(arm: Arm, first: Arm, along: str) -> bool:
    free = [along, *(axis for axis in VARIED_AXES if _value(arm, axis) is None)]
    if along == "k" and (arm.k or 0) < 2 and arm.decode == GREEDY:  # One draft leaves no choice.
        free.append("decode")
    own: dict[str, Any] = {axis: getattr(arm, axis) for axis in free}
    return replace(first, **own) == arm
