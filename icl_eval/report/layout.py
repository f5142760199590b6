"""Plain-text tables that fit the terminal without ever cutting a name or a number."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

GAP = 2


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    cells: Sequence[str] = ()  # With none, the label is a heading that spans the table.


def table(titles: Line, lines: Sequence[Line]) -> Iterator[str]:
    """Labels left, cells right. A label that does not fit gets a line of its own."""
    rows = [titles, *(line for line in lines if line.cells)]
    widths = [max(map(len, column)) + GAP for column in zip(*(r.cells for r in rows), strict=True)]
    room = max(_width() - sum(widths), 0)
    sizes = (cell_len(printable(row.label)) for row in rows)
    label_width = max((size for size in sizes if size <= room), default=0)

    def render(line: Line) -> Iterator[str]:
        if not line.cells:
            yield from paragraph(line.label, indent="    ")
            return
        label = printable(line.label)
        if cell_len(label) > label_width:
            yield label
            label = ""
        cells = "".join(cell.rjust(width) for cell, width in zip(line.cells, widths, strict=True))
        yield (label + " " * (label_width - cell_len(label)) + cells).rstrip()

    yield from render(titles)
    yield "-" * (label_width + sum(widths))
    for line in lines:
        yield from render(line)


def paragraph(text: str, *, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width=max(_width(), 20),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that none reaches the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _width() -> int:
    return shutil.get_terminal_size(fallback=(120, 24)).columns
