"""Plots as SVG and PDF files, drawn by matplotlib."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icl_eval.report.phrases import printable
from icl_eval.report.plots import Plot, Style, bounds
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


def draw_plot(plot: Plot) -> Figure:
    with rc_context(SETTINGS):
        figure = Figure(figsize=(4.8, 3.2))
        _draw(plot, figure.subplots())
    return figure


def save_plot(plot: Plot, paths: Sequence[Path]) -> None:
    """Each file's suffix gives its format."""
    figure = draw_plot(plot)
    with rc_context(SETTINGS):
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch, format=path.suffix[1:], bbox_inches="tight")


def _draw(plot: Plot, axes: Axes) -> None:
    lines = []
    for curve in plot.curves:
        xs, colour = list(curve.points), curve.style.colour
        lows, highs = zip(*map(bounds, curve.points.values()), strict=True)
        if len(xs) > 1:
            axes.fill_between(xs, lows, highs, color=colour, alpha=0.14, linewidth=0)
        else:
            axes.vlines(xs, lows, highs, color=colour)
        values = [estimate.value for estimate in curve.points.values()]
        lines += axes.plot(xs, values, marker="o", markersize=4, **_line(curve.style))
    for level in plot.levels:
        lines.append(axes.axhline(level.estimate.value, lw=1, zorder=1, **_line(level.style)))
    axes.set_xticks(plot.xs if plot.x_title else [])
    axes.set_xlabel(plot.x_title or "")
    axes.set_ylabel(f"{plot.title}, with 95% intervals")
    axes.set_ylim(bottom=min(plot.lowest, 0))
    if plot.warning:
        axes.set_title(textwrap.fill(f"Warning: {plot.warning}", 70), fontsize=8, color="#b42318")
    labels = [printable(style.label) for style in plot.styles]
    below: Any = {"loc": "upper left", "bbox_to_anchor": (0, -0.17), "handlelength": 3}
    axes.legend(lines, labels, frameon=False, fontsize=8, **below)


def _line(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "linestyle": (0, style.dashes) if style.dashes else "-"}
