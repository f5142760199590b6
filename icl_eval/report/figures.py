"""Drawings as matplotlib figures, and through them as SVG and PDF files."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from icl_eval.report.drawing import Drawing, Style
from icl_eval.support.errors import printable
from icl_eval.support.files import replacing

SETTINGS: Any = {
    "text.parse_math": False,  # Names are text, whatever the user's matplotlibrc says.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "icl-eval",
    "pdf.fonttype": 42,  # Journals refuse the default Type 3 fonts.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
LEGEND_ROW = 0.18  # Inches.


def as_figure(drawing: Drawing) -> Figure:
    with rc_context(SETTINGS):
        figure = Figure(figsize=(5.4, 3.4 + LEGEND_ROW * len(drawing.series)), layout="constrained")
        _copy_marks(drawing, figure.subplots())
        keys = [
            Line2D([], [], linestyle=_dashes(each.style.dashes), **_marker(each.style))
            for each in drawing.series
        ]
        labels = [printable(each.label) for each in drawing.series]
        figure.legend(keys, labels, loc="outside lower left", frameon=False, fontsize=8)
    return figure


def save_drawing(drawing: Drawing, paths: Sequence[Path]) -> None:
    """Each file's suffix gives its format."""
    figure = as_figure(drawing)
    with rc_context(SETTINGS):
        for path in paths:
            kind = path.suffix[1:]
            with replacing(path) as scratch:
                figure.savefig(scratch, format=kind, bbox_inches="tight", metadata=UNDATED[kind])


def _copy_marks(drawing: Drawing, axes: Axes) -> None:
    for band in drawing.bands:
        axes.axvspan(*band, color="#f3f4f6", linewidth=0, zorder=0)
    for each in drawing.series:
        for line in each.lines:
            looks: dict[str, Any] = {"lw": line.width, "alpha": line.opacity}
            looks |= {"linestyle": _dashes(line.dashes), "solid_capstyle": "butt"}
            axes.plot(*_columns(line.points), color=each.style.colour, **looks)
        dots = _columns([dot.at for dot in each.dots])
        axes.plot(*dots, linestyle="", label=each.label, **_marker(each.style, drawing.dot_size))
    for point, text in drawing.labels:
        axes.annotate(text, point, (0, 5), textcoords="offset points", ha="center")
    axes.set(xlim=(0, drawing.width), yticks=drawing.y_ticks, ylim=drawing.y_range)
    axes.set_xticks([x for x, _ in drawing.x_ticks], [name for _, name in drawing.x_ticks])
    axes.set(xlabel=drawing.x_title, ylabel=f"{printable(drawing.title)}, with 95% intervals")
    if drawing.warning:
        axes.set_title(
            textwrap.fill(f"Warning: {drawing.warning}", 70), fontsize=8, color="#b42318"
        )


def _columns(points: Sequence[tuple[float, float]]) -> tuple[list[float], list[float]]:
    return [x for x, _ in points], [y for _, y in points]


def _dashes(dashes: tuple[float, ...]) -> Any:
    return (0, dashes) if dashes else "-"


def _marker(style: Style, size: float = 1) -> dict[str, Any]:
    return {
        "marker": [*style.shape, style.shape[0]],
        "markersize": 6 * size,
        "color": style.colour,
        "markerfacecolor": "white" if style.hollow else style.colour,
        "zorder": 3,
    }
