"""Where a plot's numbers fall in its SVG picture."""

import math

from icl_eval.report.plots import Curve, Plot, bounds

MOST_STEPS = 5
LEAST_TOP = 0.01


class Axes:
    width, height = 340, 220
    left, right, top, bottom = 44, 334, 10, 184

    def __init__(self, plot: Plot) -> None:
        span = max(plot.highest - plot.lowest, LEAST_TOP)
        unit = 10.0 ** math.floor(math.log10(span / MOST_STEPS))
        step = next(unit * m for m in (1, 2, 5, 10, 20) if span <= unit * m * MOST_STEPS)
        ends = math.floor(plot.lowest / step), math.ceil((plot.lowest + span) / step - 1e-9)
        self.ticks = [round(step * i, 6) for i in range(ends[0], ends[1] + 1)]
        first, last = plot.xs[0], plot.xs[-1]
        margin = 0.05 * (last - first) if plot.x_title else 0.6
        self._first, self._span = first - margin, last - first + 2 * margin

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * (value - self._first) / self._span, 1)

    def y(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.bottom - (self.bottom - self.top) * share, 1)

    def line(self, curve: Curve) -> str:
        return " ".join(f"{self.x(x)},{self.y(point.value)}" for x, point in curve.points.items())

    def band(self, curve: Curve) -> str:
        """Along the lower ends of the intervals, and back along the upper ones."""
        ends = [(x, *bounds(point)) for x, point in curve.points.items()]
        outline = [(x, low) for x, low, _ in ends] + [(x, high) for x, _, high in reversed(ends)]
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in outline)
