"""Gets the pages of every report: saved ones where it can, else from the PDFs, in parallel."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import groupby

import psutil
from PIL import Image

from icl_eval.curation.extra import require
from icl_eval.curation.ocr import load_engine, ocr_version, read_image
from icl_eval.curation.sources import Source
from icl_eval.curation.workspace import Workspace
from icl_eval.slides.threads import map_ahead
from icl_eval.support.errors import CaseError, first_line
from icl_eval.support.files import content_digest, digest
from icl_eval.support.progress import progress

RULES_VERSION = 2  # Raise it when a change to the code changes a page's text.
PAGE_BREAK = "\f"
_MOST_DEFAULT_WORKERS = 8  # Each holds a page and the detector's maps of it.

Pages = dict[str, list[str] | CaseError]  # By id.


@dataclass(frozen=True, slots=True, kw_only=True)
class _Page:
    source: Source
    content: str | Image.Image | CaseError
    save_as: str = ""  # Empty for a page that is saved already.
    method: str = "text layer"


def read_sources(
    sources: Sequence[Source], workspace: Workspace, *, always_ocr: bool, workers: int | None
) -> Pages:
    found: Pages = {s.id: s.text.split(PAGE_BREAK) for s in sources if s.pdf is None}
    pdfs = [source for source in sources if source.pdf]
    if not pdfs:
        return found
    require("pypdfium2", "rapidocr", "onnxruntime")
    workers = workers or min(_cores(), _MOST_DEFAULT_WORKERS)
    recipe = digest(RULES_VERSION, always_ocr, ocr_version(), version("pypdfium2"))
    pages = (page for source in pdfs for page in _pages(source, workspace, recipe, always_ocr))
    with (
        closing(map_ahead(_recognised, pages, workers=workers, ahead=2 * workers)) as read,
        progress("Reading PDFs", len(pdfs)) as advance,
    ):
        for source, group in groupby(read, key=lambda page: page.source):
            found[source.id] = _finish(list(group), workspace)
            advance(1)
    return found


def _cores() -> int:
    process = psutil.Process()  # A cluster's job may use only some of the machine's cores.
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _pages(source: Source, workspace: Workspace, recipe: str, always_ocr: bool) -> Iterator[_Page]:
    from icl_eval.curation.pdfs import pdf_pages

    assert source.pdf is not None
    try:
        key = digest(recipe, content_digest(source.pdf))
        if saved := workspace.load_page(key):
            yield from (_Page(source=source, content=page["text"]) for page in saved["pages"])
            return
        for content in pdf_pages(source.pdf, always_ocr=always_ocr):
            if isinstance(content, Image.Image):
                load_engine()  # Here, so that the workers share one.
            yield _Page(source=source, content=content, save_as=key)
    except CaseError as error:
        yield _Page(source=source, content=error)
    except OSError as error:
        problem = CaseError(f"The file cannot be read: {error.strerror or first_line(error)}.")
        yield _Page(source=source, content=problem)


def _recognised(page: _Page) -> _Page:
    if not isinstance(page.content, Image.Image):
        return page
    try:
        return replace(page, content=read_image(page.content), method="ocr")
    except Exception as error:  # RapidOCR's errors share no base, and the other files must finish.
        return replace(page, content=CaseError(f"OCR failed: {first_line(error)}"))


def _finish(pages: list[_Page], workspace: Workspace) -> list[str] | CaseError:
    for page in pages:
        if isinstance(page.content, CaseError):
            return page.content  # Half a report would pass for a whole one.
    if key := pages[0].save_as:
        records = [{"method": page.method, "text": page.content} for page in pages]
        workspace.save_page(key, {"pdf": pages[0].source.where, "pages": records})
    return [str(page.content) for page in pages]
