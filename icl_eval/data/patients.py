"""Works out whose case is whose, since retrieval and resampling both go by patient."""

from collections.abc import Iterable, Sequence

from icl_eval.data.tcga import parse_barcode

# Shorter reports ("Benign prostatic tissue.") repeat between patients.
SAME_REPORT_WORDS = 30


def known_patient(stated: str, *names: str) -> str:
    """The stated patient, else the one in a TCGA barcode among `names`, else ''."""
    for name in [stated] if stated else names:
        if barcode := parse_barcode(name):
            return barcode.patient
    return stated


def known_hospital(stated: str, *names: str) -> str:
    return stated or next((code.hospital for code in map(parse_barcode, names) if code), "")


def infer_patients(ids: Sequence[str], reports: Sequence[str], stated: Sequence[str]) -> list[str]:
    """A patient for each case. Cases are one patient's if anything says so.

    That is the same stated patient, the same barcode or, where no patient is known, the same long
    report.
    """
    names = one_spelling(known_patient(name, id_) for id_, name in zip(ids, stated, strict=True))
    texts = [_long_text(report) for report in reports] if not all(names) else [""] * len(ids)
    orphaned = {text for text, name in zip(texts, names, strict=True) if text and not name}
    groups = _Groups(len(ids))
    first: dict[tuple[str, str], int] = {}
    for place, (id_, name, text) in enumerate(zip(ids, names, texts, strict=True)):
        clues = [("patient", name), ("patient", known_patient("", id_))]
        for clue in [*clues, ("report", text if text in orphaned else "")]:
            if clue[1]:
                groups.join(place, first.setdefault(clue, place))
    titles: dict[int, str] = {}
    for place in sorted(range(len(ids)), key=lambda place: not names[place]):
        titles.setdefault(groups.root(place), names[place] or ids[place])
    return [titles[groups.root(place)] for place in range(len(ids))]


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in letter case or spacing all take the first one's spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(" ".join(name.casefold().split()), name) for name in names]


class _Groups:
    """Union-find."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def root(self, item: int) -> int:
        while self._parents[item] != item:
            self._parents[item] = self._parents[self._parents[item]]
            item = self._parents[item]
        return item

    def join(self, a: int, b: int) -> None:
        self._parents[self.root(a)] = self.root(b)


def _long_text(report: str) -> str:
    words = report.casefold().split()
    return " ".join(words) if len(words) > SAME_REPORT_WORDS else ""
