"""Where a drawing's numbers fall in its SVG picture."""

from collections.abc import Iterable

from icl_eval.report.drawing import Drawing, Point, Style

MARKER, TEXT_LINE, LETTER = 4.4, 12, 6.5  # Pixels.


class Frame:
    width, top, bottom = 380, 6, 226

    def __init__(self, drawing: Drawing) -> None:
        self.ticks = {tick: f"{tick:.10g}" for tick in drawing.y_ticks}
        self.left = 12 + LETTER * max(4, *map(len, self.ticks.values()))
        self.right = self.width - 4
        lines = max((name.count("\n") + 1 for _, name in drawing.x_ticks), default=0)
        self.height = self.bottom + 10 + TEXT_LINE * lines + 18 * bool(drawing.x_title)
        self._across, (self._low, self._high) = drawing.width, drawing.y_range

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * value / self._across, 1)

    def y(self, value: float) -> float:
        share = (value - self._low) / (self._high - self._low)
        return round(self.bottom - (self.bottom - self.top) * share, 1)

    def points(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)


def outline(style: Style, size: float) -> str:
    """A marker's corners, around the origin."""
    radius = MARKER * size
    return " ".join(f"{radius * x:.1f},{-radius * y:.1f}" for x, y in style.shape)
