"""Plots as lines, dots and labels. The page's SVG and matplotlib both copy these marks.

Importing matplotlib and drawing with it takes seconds, which no run should wait for.
"""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from icl_eval.metrics.results.schema import ArmScores, Scores
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.report.attribution import ladder
from icl_eval.report.phrases import interval
from icl_eval.report.plots import ALONG, Curve, Plot, Value
from icl_eval.support.errors import InputError

Point = tuple[float, float]

BRIGHT = ("#2a6fdb", "#d9541e", "#0f9673", "#b04fc4", "#c29200", "#1ba3c6", "#d6407f", "#74902a")
MUTED = ("#6b7280", "#a8763e", "#7f8fb8", "#5f9c8f", "#b9728a", "#a39a5c", "#8b7bb0", "#9ca3af")
# Corners, turn and inner radius. Seven shapes and eight colours repeat only after 56 curves.
SHAPES = ((12, 0, 1), (4, 0.5, 1), (3, 0, 1), (4, 0, 1), (3, 0.5, 1), (10, 0, 0.5), (8, 1, 0.45))
DASHES = (4, 2)  # In line widths.
SPREAD = 0.76  # The share of a step of the axis over which curves are set apart.
ROOMY = 1 / 55  # Dots that stand closer than this share of the width are drawn smaller.
MOST_STEPS = 7
TICK_LETTERS = 56  # So many fit along the bottom.


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    colour: str
    shape: Sequence[Point]  # A marker's corners, within the unit circle.
    hollow: bool  # A control.
    dashes: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Line:
    points: Sequence[Point]
    width: float
    opacity: float = 1
    dashes: tuple[float, ...] = ()


class Dot(NamedTuple):
    at: Point
    tip: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """One entry of the legend."""

    label: str
    arm: str | None  # Its name, where the series is one arm.
    style: Style
    lines: Sequence[Line]
    dots: Sequence[Dot]


@dataclass(frozen=True, slots=True, kw_only=True)
class Drawing:
    title: str
    x_title: str
    width: float  # x runs from 0 to this.
    x_ticks: Sequence[tuple[float, str]]
    series: Sequence[Series]
    bands: Sequence[tuple[float, float]] = ()  # The stretch of x that each value owns.
    dot_size: float = 1
    labels: Sequence[tuple[Point, str]] = ()  # Each stands above its point.
    warning: str | None

    @property
    def y_range(self) -> tuple[float, float]:
        ys = [y for each in self.series for line in each.lines for _, y in line.points] or [0]
        low, high = min(ys), max(ys)
        span = high - low if not math.isclose(low, high) else abs(high) or 1
        return low - 0.06 * span, high + (0.12 if self.labels else 0.04) * span

    @property
    def y_ticks(self) -> list[float]:
        low, high = self.y_range
        least = (high - low) / MOST_STEPS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= least)
        steps = range(math.ceil(low / step), math.floor(high / step) + 1)
        return [float(f"{step * each:.12g}") for each in steps]


def draw_plot(scores: Scores, plot: Plot, key: str) -> Drawing:
    """Values stand at equal steps. Around each, every curve has a place of its own, and so has
    every level to their right, so that equal scores hide nothing."""
    title, steps = _title(scores, key), len(plot.values)
    styles = _styles(scores, [*plot.curves, *plot.levels])
    slot = max(steps, 1) / max(16, 2 * len(plot.levels))
    width = steps + slot * (len(plot.levels) + 1) if plot.levels else steps
    gap, series = SPREAD / max(len(plot.curves), 5), []
    for number, curve in enumerate(plot.curves):
        x = 0.5 + gap * (number - (len(plot.curves) - 1) / 2)
        places = [
            (plot.values.index(value) + x, row, f", at {plot.along} = {_text(value)}")
            for value, row in curve.points.items()
        ]
        own = _series(curve.label, next(styles), places, key)
        joined = Line([dot.at for dot in own.dots], 1.8, dashes=own.style.dashes)
        series.append(replace(own, arm=None, lines=[joined, *own.lines]))
    for number, level in enumerate(plot.levels, 1):
        row = level.points[""]
        label = level.label + _size(scores, row)
        own = _series(label, next(styles), [(steps + slot * number, row, "")], key)
        across = [Line([(0, dot.at[1]), dot.at], 1, 0.55, DASHES) for dot in own.dots if steps]
        series.append(replace(own, lines=[*across, *own.lines]))
    return Drawing(
        title=title,
        x_title=ALONG[plot.along] if steps else "",
        width=width,
        x_ticks=_ticks(map(_text, plot.values), width),
        series=series,
        bands=[(step + 0.07, step + 0.93) for step in range(steps)],
        dot_size=min(1, max(0.4, (gap if steps else slot) / width / ROOMY)),
        warning=scores.warning,
    )


def draw_ladder(scores: Scores, subject: ArmScores, key: str) -> Drawing:
    """A step for each rung, from the report that knows nothing to the oracle."""
    title, rungs = _title(scores, key), ladder(scores, subject)
    styles = _styles(scores, [Curve(rung, {"": row}) for rung, row in rungs.items()])
    series, labels = [], []
    names = [rung.removeprefix("the ") + _size(scores, row) for rung, row in rungs.items()]
    for place, (rung, row) in enumerate(rungs.items()):
        own = _series(f"{rung}: {row.arm.name}", next(styles), [(place + 0.16, row, "")], key)
        treads = [Line([(x, y), (place + 0.94, y)], 5, 0.45) for (x, y), _ in own.dots]
        series.append(replace(own, lines=[*treads, *own.lines]))
        labels += [((place + 0.6, y), _short(y)) for (_, y), _ in own.dots]
    return Drawing(
        title=title,
        x_title="",
        width=len(rungs),
        x_ticks=_ticks(names, len(rungs)),
        series=series,
        dot_size=0.8,
        labels=labels,
        warning=scores.warning,
    )


def _title(scores: Scores, key: str) -> str:
    if key not in scores.scales:
        known = ", ".join(scores.scales)
        raise InputError(f"There is no metric '{key}' to plot. Choose from: {known}.")
    scale = scores.scales[key]
    return scale.title if scale.higher_is_better else f"{scale.title} (lower is better)"


def _size(scores: Scores, row: ArmScores) -> str:
    """A control may be scored on fewer cases than the arms beside it."""
    return f" (n={row.n:,})" if row.n != scores.n else ""


def _series(
    label: str, style: Style, places: Sequence[tuple[float, ArmScores, str]], key: str
) -> Series:
    """A dot and its interval at each x, for each arm that has a score."""
    lines, dots = [], []
    for x, row, where in places:
        if estimate := row.metrics.get(key):
            lines.append(Line([(x, end) for end in _ends(estimate)], 1.3, 0.8))
            span = interval(estimate) and f" (95% interval {interval(estimate)})"
            tip = f"{row.arm.name}{where}: {estimate.value:.3f}{span}"
            dots.append(Dot((x, estimate.value), tip))
    return Series(label=label, arm=places[0][1].arm.name, style=style, lines=lines, dots=dots)


def _ends(estimate: Estimate) -> tuple[float, float]:
    if estimate.low is None or estimate.high is None:
        return estimate.value, estimate.value
    return estimate.low, estimate.high


def _styles(scores: Scores, curves: Sequence[Curve]) -> Iterator[Style]:
    """Systems are bright. An arm with no model is muted, and looks the same in every plot."""
    methods = list(dict.fromkeys(row.arm.method for row in scores.arms if not row.arm.system))
    seen = Counter[str | None]()
    for curve in curves:
        arm = next(iter(curve.points.values())).arm
        if arm.system:
            colours, number = BRIGHT, seen[None]
        else:
            colours, number = MUTED, methods.index(arm.method) + len(methods) * seen[arm.method]
        seen[None if arm.system else arm.method] += 1
        yield Style(
            colour=colours[number % len(colours)],
            shape=_shape(*SHAPES[number % len(SHAPES)]),
            hollow=arm.kind == "control",
            dashes=DASHES if arm.kind != "model" else (),
        )


def _shape(corners: int, turn: float, inner: float) -> list[Point]:
    angles = (math.tau * (corner + turn) / corners for corner in range(corners))
    radii = (inner if corner % 2 else 1 for corner in range(corners))
    return [(r * math.sin(a), r * math.cos(a)) for a, r in zip(angles, radii, strict=True)]


def _text(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:,.10g}"


def _short(score: float) -> str:
    return f"{score:.3f}" if abs(score) < 10 else f"{score:.4g}"


def _ticks(names: Iterable[str], width: float) -> list[tuple[float, str]]:
    letters = max(int(TICK_LETTERS / width), 8)
    return [(place + 0.5, textwrap.fill(name, letters)) for place, name in enumerate(names)]
