"""What each plot shows. The page draws it as SVG, and exports draw it with matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from icl_eval.metrics.names import TITLES
from icl_eval.metrics.results.schema import ArmScores
from icl_eval.metrics.results.scoring import Scores
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.report.wording import name_with_mode, visual_mode

COLOURS = ("#2a6fdb", "#d9541e", "#0f9673", "#b04fc4", "#c29200", "#1ba3c6", "#d6407f", "#74902a")
DASHES = ((), (4, 1), (1, 1))  # In line widths. They tell curves apart once colours run out.
LEVEL_STYLES = (
    ("#6b7280", (6, 3)),
    ("#a8763e", (10, 3, 2, 3)),
    ("#7f8fb8", (1.5, 2.5)),
    ("#9ca3af", ()),
    ("#b9728a", (3, 2)),
)


@dataclass(frozen=True, slots=True)
class Style:
    label: str
    colour: str
    dashes: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Curve:
    style: Style
    points: Mapping[int, Estimate]  # By x, in order.


@dataclass(frozen=True, slots=True)
class Level:
    """An arm that has no k, as a line across the plot."""

    style: Style
    estimate: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class Plot:
    title: str
    against_k: bool  # With fewer than two values of k, the arms stand side by side instead.
    curves: Sequence[Curve]
    levels: Sequence[Level]
    warning: str | None

    @property
    def styles(self) -> list[Style]:
        return [curve.style for curve in self.curves] + [level.style for level in self.levels]

    @property
    def xs(self) -> list[int]:
        return sorted({x for curve in self.curves for x in curve.points})


def plot_metric(scores: Scores, key: str) -> Plot:
    plotted = [row for row in scores.arms if row.arm.k is not None] or list(scores.arms)
    others = [row for row in scores.arms if row.arm.name not in {r.arm.name for r in plotted}]
    against_k = len({row.arm.k for row in plotted}) > 1
    if against_k:
        groups = _by_k(plotted)
    else:
        groups = {name_with_mode(row.arm): {x: row} for x, row in enumerate(plotted)}
    styles = cycle((colour, dashes) for dashes in DASHES for colour in COLOURS)
    return Plot(
        title=TITLES[key],
        against_k=against_k,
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


def _by_k(rows: Sequence[ArmScores]) -> dict[str, dict[int, ArmScores]]:
    """Arms that differ only in k make a curve. One arm at k = 0 starts every selector's curve."""
    curves: dict[str, dict[int, ArmScores]] = {}
    zeros = {(r.arm.model, r.arm.prompt, r.arm.extras): r for r in rows if r.arm.k == 0}
    for row in sorted(rows, key=lambda row: row.arm.k == 0):
        arm = row.arm
        if arm.k == 0 and any(points.get(0) is row for points in curves.values()):
            continue
        before, _, after = f"{arm.name}/".rpartition(f"/k{arm.k}/")
        label = f"{before}/{after}".strip("/")
        label += f" ({visual_mode(arm)})" if visual_mode(arm) else ""
        points = curves.setdefault(label, {})
        points[arm.k or 0] = row
        if zero := zeros.get((arm.model, arm.prompt, arm.extras)):
            points[0] = zero
    return curves
