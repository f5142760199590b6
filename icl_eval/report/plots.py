"""What each plot shows. The page draws it as SVG, and exports draw it with matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

from icl_eval.data.arm import GREEDY, Arm, describe
from icl_eval.metrics.results.schema import ArmScores, Scores
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.report.phrases import name_with_mode, visual_mode
from icl_eval.support.errors import InputError

ALONG = {
    "k": "examples in the prompt, k",
    "pool_size": "cases in the pool",
    "temperature": "temperature",
}
COLOURS = ("#2a6fdb", "#d9541e", "#0f9673", "#b04fc4", "#c29200", "#1ba3c6", "#d6407f", "#74902a")
DASHES = ((), (4, 1), (1, 1))  # In line widths. They tell curves apart once colours run out.
LEVEL_STYLES = (
    ("#6b7280", (6, 3)),
    ("#a8763e", (10, 3, 2, 3)),
    ("#7f8fb8", (1.5, 2.5)),
    ("#9ca3af", ()),
    ("#b9728a", (3, 2)),
    ("#5f9c8f", (8, 2)),
    ("#a39a5c", (1, 1)),
    ("#8b7bb0", (5, 2, 1, 2)),
)


@dataclass(frozen=True, slots=True)
class Style:
    label: str
    colour: str
    dashes: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Curve:
    style: Style
    points: Mapping[float, Estimate]  # By x, in order.


@dataclass(frozen=True, slots=True)
class Level:
    """An arm that is not on the axis, as a line across the plot."""

    style: Style
    estimate: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class Plot:
    title: str
    x_title: str | None  # None: the axis does not vary, so the arms stand side by side.
    curves: Sequence[Curve]
    levels: Sequence[Level]
    warning: str | None

    @property
    def styles(self) -> list[Style]:
        return [curve.style for curve in self.curves] + [level.style for level in self.levels]

    @property
    def lowest(self) -> float:
        return min(self._ends())

    @property
    def highest(self) -> float:
        return max(self._ends())

    def _ends(self) -> list[float]:
        points = (point for curve in self.curves for point in curve.points.values())
        levels = (level.estimate.value for level in self.levels)
        return [0, *(end for point in points for end in bounds(point)), *levels]

    @property
    def xs(self) -> list[float]:
        return sorted({x for curve in self.curves for x in curve.points})


def varied_axes(scores: Scores) -> list[str]:
    """Those of ALONG that take several values."""
    return [axis for axis in ALONG if len({getattr(r.arm, axis) for r in scores.arms} - {None}) > 1]


def plot_metric(scores: Scores, key: str, along: str = "k") -> Plot:
    for what, given, known in (("metric", key, scores.scales), ("axis", along, ALONG)):
        if given not in known:
            raise InputError(
                f"There is no {what} '{given}' to plot. Choose from: {', '.join(known)}."
            )
    scored = [row for row in scores.arms if key in row.metrics]
    plotted = [row for row in scored if getattr(row.arm, along) is not None] or scored
    others = [row for row in scored if row.arm.name not in {r.arm.name for r in plotted}]
    is_varied = along in varied_axes(scores)
    groups: Mapping[str, Mapping[float, ArmScores]]
    if is_varied:
        groups = _curves(plotted, along)
    else:
        groups = {name_with_mode(row.arm): {x: row} for x, row in enumerate(plotted)}
    styles = cycle((colour, dashes) for dashes in DASHES for colour in COLOURS)
    return Plot(
        title=scores.scales[key].title,
        x_title=ALONG[along] if is_varied else None,
        curves=[
            Curve(Style(label, *style), {x: rows[x].metrics[key] for x in sorted(rows)})
            for (label, rows), style in zip(groups.items(), styles, strict=False)
        ],
        levels=[
            Level(Style(row.arm.name, *style), row.metrics[key])
            for row, style in zip(others, cycle(LEVEL_STYLES), strict=False)
        ],
        warning=scores.warning,
    )


def bounds(estimate: Estimate) -> tuple[float, float]:
    """The ends of the interval; the value itself where there is none."""
    if estimate.low is None or estimate.high is None:
        return estimate.value, estimate.value
    return estimate.low, estimate.high


def _curves(rows: Sequence[ArmScores], along: str) -> dict[str, dict[float, ArmScores]]:
    """Arms that differ only along the axis make a curve. One to which some other axis does not
    apply, as the selector does not at k = 0, lies on every curve that it could belong to."""
    labels = describe([row.arm for row in rows], without=[along])
    curves: dict[str, dict[float, ArmScores]] = {}
    shapes: dict[str, Arm] = {}
    for row, label in sorted(
        zip(rows, labels, strict=True), key=lambda pair: -(pair[0].arm.k or 0)
    ):
        x = getattr(row.arm, along)
        hosts = [name for name, shape in shapes.items() if along == "k" and _starts(row.arm, shape)]
        mode = visual_mode(replace(row.arm, k=None))
        label += f" ({mode})" if mode else ""
        for name in hosts or [label]:
            curves.setdefault(name, {}).setdefault(x, row)
            shapes.setdefault(name, row.arm)
    places = {row.arm.name: place for place, row in enumerate(rows)}
    return dict(sorted(curves.items(), key=lambda curve: places[shapes[curve[0]].name]))


def _starts(arm: Arm, longer: Arm) -> bool:
    """Is it `longer` with so few examples that some of its axes no longer apply?"""
    unused = ("selector", "order", "pool_size", "features") if arm.k == 0 else ("order",)
    blank: dict[str, Any] = {axis: None for axis in unused if getattr(arm, axis) is None}
    if (arm.k or 0) > 1:
        blank = {}
    elif arm.decode == GREEDY:
        blank["decode"] = GREEDY
    return replace(longer, k=arm.k, **blank) == arm
