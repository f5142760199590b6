"""Takes barcode noise, page numbers and repeated headers out of a report, and nothing clinical."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from rapidfuzz import fuzz

from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.metrics.clinical.mentions import read

EDGE_LINES = 6  # How deep into a page a header or a footer can reach.
_SAME_LINE = 90  # Per cent alike: OCR reads a header a little differently on each page.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")
_BAR_WORD = re.compile(r"[Il1|!i0]+")
_BARS = re.compile(r"[Il1|]{6}")
_BARCODE_CHARACTERS = 12
_UUID = re.compile(r"UUID ?: ?(?:[0-9A-Z][ -]{0,3}){31}[0-9A-Z]\b")
_PAGE_NUMBER = re.compile(r"\bpage:? ?\d{1,3}(?: ?(?:of|/) ?\d{1,3})?\b", re.IGNORECASE)


def clean_pages(pages: Sequence[str]) -> str:
    """The report as one text, with its line breaks."""
    lines = [[kept for line in page.splitlines() if (kept := _clean_line(line))] for page in pages]
    lines = _without_running_lines([page for page in lines if page])
    lines = [page[::-1] for page in _without_running_lines([page[::-1] for page in lines])]
    return "\n".join(line for page in lines for line in page)


def _clean_line(line: str) -> str:
    words = _INVISIBLE.sub("", line).split()
    kept: list[str] = []
    for is_bars, group in groupby(words, key=lambda word: bool(_BAR_WORD.fullmatch(word))):
        run = list(group)
        is_long = sum(map(len, run)) >= _BARCODE_CHARACTERS
        if not (is_bars and is_long and any(map(_BARS.search, run))):
            kept += run
    text = _UUID.sub("", " ".join(kept)).strip()
    is_mostly_bars = len(kept) < len(words) and 3 * len(text) < len(" ".join(words))
    if is_mostly_bars and not _is_clinical(text):
        return ""
    is_empty = not re.search(r"[^\W_]", _PAGE_NUMBER.sub("", text))
    return "" if is_empty and text not in ("+", "++", "+++", "-", "(+)", "(-)") else text


def _without_running_lines(pages: list[list[str]]) -> list[list[str]]:
    """Drop the lines that open at least two pages, and at least half of them."""
    needed = max(2, len(pages) / 2)
    if len(pages) < needed:
        return pages
    # Lines that differ in a number, other than the page's, are different lines.
    spellings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    places: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for number, page in enumerate(pages):
        for depth, line in enumerate(page[:EDGE_LINES]):
            text = _PAGE_NUMBER.sub("", line).casefold()
            known = spellings[tuple(re.findall(r"\d+", text))]
            alike = (k for k in known if fuzz.ratio(k, text, score_cutoff=_SAME_LINE))
            if (first := next(alike, None)) is None:
                known.append(first := text)
            places[first].add((number, depth))
    running = {
        place: min(found)
        for text, found in places.items()
        if len({number for number, _ in found}) >= needed and re.search(r"[a-z]{2}", text)
        for place in found
    }
    trimmed = []
    for number, page in enumerate(pages):
        # The body starts at the second line that does not repeat: a header may hold one, a date.
        own = [depth for depth in range(len(page)) if (number, depth) not in running]
        body = own[1] if len(own) > 1 else len(page)
        head = [
            line
            for depth, line in enumerate(page[:body])
            if depth in own[:1]
            or _is_clinical(line)
            or (running[number, depth] == (number, depth) and _names_specimen(line))
        ]
        trimmed.append(head + page[body:])
    # Pages that are all alike are copies of the report, not headers.
    return trimmed if any(trimmed) else pages[:1]


def _is_clinical(line: str) -> bool:
    """Whether it holds a finding, a verdict or a heading. 'Breast Cancer Center' holds none."""
    return bool(re.search(r"\d ?[cm]m\b", line)) or any(
        mention.concept.kind in ("finding", "organism", "layer", "marker", "grade")
        or mention.concept.lineage[2:]
        or mention.concept.name in ("carcinoma", "benign change", "lymph node")
        or mention.cue not in ("", "ends")
        for mention in read(line, load_lexicon()).mentions
    )


def _names_specimen(line: str) -> bool:
    """A header such as 'Left kidney' may be the only place that says so. It stays, once."""
    mentions = read(line, load_lexicon()).mentions
    return any(mention.concept.kind in ("organ", "procedure") for mention in mentions)
