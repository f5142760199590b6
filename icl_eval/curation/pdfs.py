"""Opens a PDF and gives each page as text, or as an image to OCR. PDFium allows one thread."""

from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image

from icl_eval.curation.ocr import LONGEST_SIDE
from icl_eval.curation.text_layer import read_layer
from icl_eval.support.errors import CaseError, first_line

MAX_PAGES = 200
MAX_PIXELS = 100_000_000  # Of an image in a page, and of the page itself at a pixel a point.
# A fax header or a stamp over a scan is text too, but not the report's.
_STAMP_CHARACTERS = 200
_SCAN_SHARE = 0.25  # Of the page's area. A logo is smaller.
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)


def pdf_pages(path: Path, *, always_ocr: bool) -> Iterator[str | Image.Image]:
    """Raises CaseError if the PDF cannot be read. Limits are checked before any page is drawn."""
    try:
        with pdfium.PdfDocument(path) as pdf:
            # What is typed into a form is drawn, but is not in the text layer.
            is_form = pdf.get_formtype() != pdfium.raw.FORMTYPE_NONE
            pdf.init_forms()
            _check_limits(pdf)
            for page in pdf:
                has_fields = is_form and pdfium.raw.FPDFPage_GetAnnotCount(page) > 0
                text = "" if always_ocr or has_fields else _text_layer(page)
                yield text or page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil().copy()
                page.close()
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise CaseError("The PDF is encrypted. Save a copy with no password.") from error
        raise CaseError(f"The file is damaged, or not a PDF. {first_line(error)}") from error


def _check_limits(pdf: pdfium.PdfDocument) -> None:
    if len(pdf) > MAX_PAGES:
        raise CaseError(
            f"The PDF has {len(pdf):,} pages, over the limit of {MAX_PAGES}. "
            "Split it into one file a report."
        )
    for number, page in enumerate(pdf, start=1):
        for width, height in (page.get_size(), *(image.get_px_size() for image in _images(page))):
            if width * height > MAX_PIXELS:
                raise CaseError(
                    f"Page {number} has {width:,.0f} x {height:,.0f} pixels, over the limit of "
                    f"{MAX_PIXELS // 10**6} million. Save it smaller; 300 dpi is enough."
                )
        page.close()


def _images(page: pdfium.PdfPage) -> list[pdfium.PdfImage]:
    return list(page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]))


def _text_layer(page: pdfium.PdfPage) -> str:
    """The page's own text, or '' if that cannot be the report."""
    text = read_layer(page)
    marks = "".join(text.split())
    # A font with no table of characters gives control codes and private symbols.
    if sum(mark.isprintable() and mark != "\ufffd" for mark in marks) <= 0.8 * len(marks):
        return ""
    return "" if len(marks) < _STAMP_CHARACTERS and _is_scan(page) else text


def _is_scan(page: pdfium.PdfPage) -> bool:
    boxes = (image.get_bounds() for image in _images(page))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered >= _SCAN_SHARE * page.get_width() * page.get_height())
