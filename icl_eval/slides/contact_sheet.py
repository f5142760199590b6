"""Lays out what `check` saw of each case, for a person to look over."""

import base64
import io
import textwrap
from collections.abc import Sequence
from html import escape
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from icl_eval.slides.inspection import SIDE, Inspection, Picture
from icl_eval.support.errors import InputError
from icl_eval.support.files import replacing, write_text

IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
COLUMNS, ROWS = 4, 25  # Pictures across an image, and the most down it.
MARGIN, FONT_SIZE, LINE, LINE_LENGTH = 12, 14, 18, 46  # In pixels, but the last in characters.
CELL = SIDE + 2 * MARGIN, SIDE + 2 * MARGIN + 3 * LINE
PAPER, INK, ALARM = "#dfe3e8", "#111111", "#b00020"  # The paper is darker than any glass.
STYLE = f"""
body {{ background: {PAPER}; color: {INK}; font: 14px sans-serif }}
section, figure {{ display: inline-block; vertical-align: top; margin: 0 8px 8px 0 }}
figcaption, p {{ max-width: {SIDE}px; overflow-wrap: anywhere; white-space: pre-line }}
p {{ color: {ALARM} }}
"""


def require_sheet_format(path: Path) -> None:
    if path.suffix.lower() not in (".html", *IMAGE_FORMATS):
        raise InputError(f"{path} cannot be a contact sheet. End its name in .html, .png or .jpg.")


def write_contact_sheet(cases: Sequence[Inspection], path: Path) -> list[Path]:
    """Unusable cases come first. An image that would be too long goes on in NAME-2, and so on."""
    cases = sorted(cases, key=lambda case: not case.problem)
    if path.suffix.lower() == ".html":
        head = f'<!doctype html><meta charset="utf-8"><title>Slides</title><style>{STYLE}</style>'
        write_text(path, "\n".join([head, *map(_section, cases)]))
        return [path]
    cells = [(c, p) for c in cases for p in (*c.pictures, *([None] if c.problem else []))]
    paths = []
    for number, start in enumerate(range(0, len(cells), COLUMNS * ROWS), start=1):
        paths.append(path.with_stem(f"{path.stem}-{number}") if start else path)
        with replacing(paths[-1]) as scratch:
            page = _page(cells[start : start + COLUMNS * ROWS])
            page.save(scratch, IMAGE_FORMATS[path.suffix.lower()])
    return paths


def _section(case: Inspection) -> str:
    figures = "".join(
        f"<figure>{_img(picture.jpeg) if picture.jpeg else ''}"
        f"<figcaption>{escape(picture.caption)}</figcaption></figure>"
        for picture in case.pictures
    )
    return f"<section><h3>{escape(case.id)}</h3>{figures}<p>{escape(case.problem)}</p></section>"


def _img(jpeg: bytes) -> str:
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'


def _page(cells: Sequence[tuple[Inspection, Picture | None]]) -> Image.Image:
    """A cell with no picture holds the case's problem."""
    from matplotlib import get_data_path  # Pillow's own font lacks accents and Greek.

    font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), FONT_SIZE)
    rows = -(-len(cells) // COLUMNS)
    page = Image.new("RGB", (min(len(cells), COLUMNS) * CELL[0], rows * CELL[1]), PAPER)
    for place, (case, picture) in enumerate(cells):
        row, column = divmod(place, COLUMNS)
        x, y = column * CELL[0] + MARGIN, row * CELL[1] + MARGIN
        if picture is None:
            lines = textwrap.wrap(case.problem, LINE_LENGTH, max_lines=SIDE // LINE)
        else:
            lines = picture.caption.splitlines()
            if picture.jpeg:
                page.paste(Image.open(io.BytesIO(picture.jpeg)), (x, y + 3 * LINE + 2))
        for number, line in enumerate([case.id, *lines]):
            shown = line if len(line) <= LINE_LENGTH else line[: LINE_LENGTH - 1] + "…"
            colour = ALARM if case.problem else INK
            ImageDraw.Draw(page).text((x, y + number * LINE), shown, colour, font)
    return page
