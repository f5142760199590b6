"""A PDF page's own text, in the order in which a person reads it."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

import pypdfium2 as pdfium

from icl_eval.curation.layout import Phrase, lines_of, text_of

_LINE_END_HYPHEN = "\x02"  # PDFium puts this mark in place of a hyphen and the line break after it.
_GAP = 2  # In heights of a line. A wider one parts two fields.
_PROSE_WORDS, _PROSE_LINES = 6, 5


def read_layer(page: pdfium.PdfPage) -> str:
    """A form often stores all its questions and then all its answers, so position decides."""
    phrases = list(_phrases(page))
    lines = lines_of(phrases)
    if _has_columns_of_prose(lines):  # Those are stored in the order to read them.
        lines = [[phrase] for phrase in phrases]
    return text_of(lines).replace(f"{_LINE_END_HYPHEN}\n", "-").replace(_LINE_END_HYPHEN, "-")


def _phrases(page: pdfium.PdfPage) -> Iterator[Phrase]:
    """The stored lines, parted at wide gaps."""
    run: list[Phrase] = []
    for space, mark in _marks(page):
        if run and (
            "\n" in space
            or run[-1].text.endswith(_LINE_END_HYPHEN)
            or abs(mark.start - run[-1].end) > _GAP * max(mark.height, run[-1].height)
        ):
            yield _joined(run)
            run = []
        run.append(replace(mark, text=f" {mark.text}") if space and run else mark)
    if run:
        yield _joined(run)


def _marks(page: pdfium.PdfPage) -> Iterator[tuple[str, Phrase]]:
    """Each character that the page shows, with the white space before it."""
    layer, space = page.get_textpage(), ""
    page_left, page_bottom, page_right, page_top = page.get_bbox()
    for place in range(layer.count_chars()):
        code = pdfium.raw.FPDFText_GetUnicode(layer, place)
        text = chr(code) if code <= sys.maxunicode else "\ufffd"
        if text.isspace():
            space += text
            continue
        left, bottom, right, top = layer.get_charbox(place, loose=True)
        if right >= page_left and left <= page_right and top >= page_bottom and bottom <= page_top:
            middle = complex(left + right, -bottom - top) / 2
            height = max(right - left, top - bottom)  # The page may lie on its side.
            yield space, Phrase(text=text, start=middle, end=middle, height=height)
            space = ""


def _joined(marks: Sequence[Phrase]) -> Phrase:
    text = "".join(mark.text for mark in marks)
    return Phrase(
        # A character past U+FFFF may come as its two halves in UTF-16.
        text=text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
        start=marks[0].start,
        end=marks[-1].end,
        height=median(mark.height for mark in marks),
    )


def _has_columns_of_prose(lines: Sequence[Sequence[Phrase]]) -> bool:
    long = [sum(len(phrase.text.split()) >= _PROSE_WORDS for phrase in line) for line in lines]
    return sum(phrases > 1 for phrases in long) >= _PROSE_LINES
