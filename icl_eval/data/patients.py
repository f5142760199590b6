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


def infer_patients(ids: Sequence[str], reports: Sequence[str], stated: Sequence[str]) -> list[str]:
    """A patient for each case. Where none is known, a shared long report means a shared patient."""
    known = one_spelling(known_patient(name, id_) for id_, name in zip(ids, stated, strict=True))
    if all(known):
        return known
    texts = [_long_text(report) for report in reports]
    owners = {text: name for text, name in zip(texts, known, strict=True) if text and name}
    return [
        name or (owners.setdefault(text, id_) if text else id_)
        for id_, text, name in zip(ids, texts, known, strict=True)
    ]


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in letter case or spacing all take the first one's spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(" ".join(name.casefold().split()), name) for name in names]


def _long_text(report: str) -> str:
    words = report.casefold().split()
    return " ".join(words) if len(words) > SAME_REPORT_WORDS else ""
