"""Whose case is whose, and from which hospital, as far as a table tells."""

import re
from collections.abc import Sequence
from itertools import chain

from icl_eval.data.identity.groups import leaders, sharing
from icl_eval.data.identity.names import loose_key, name_key
from icl_eval.data.identity.texts import same_reports
from icl_eval.data.tcga import parse_barcode

_SITE = re.compile(
    r"(?:(?:tcga|tss|tissue|source|site|hospital|cent(?:er|re))[\W_]*)*([a-z0-9]{1,2})"
)


def known_patient(stated: str, *names: str) -> str:
    """The stated patient, else the one in a TCGA barcode among `names`, else ''."""
    for name in [stated] if stated else names:
        if barcode := parse_barcode(name):
            return barcode.patient
    return stated


def known_hospital(stated: str, *names: str) -> str:
    return stated or next((code.hospital for code in map(parse_barcode, names) if code), "")


def patient_key(name: str) -> str:
    """Equal for every spelling of one patient."""
    return name_key(known_patient(name))


def infer_patients(ids: Sequence[str], reports: Sequence[str], stated: Sequence[str]) -> list[str]:
    """A patient for each case. Cases are one patient's if anything says so.

    That is the same patient or barcode, however spelt; nearly the same name with the same report;
    or, where a patient is unknown, the same long report.
    """
    names = [known_patient(name, id_) for id_, name in zip(ids, stated, strict=True)]
    by_name = sharing(
        (name_key(name), name_key(known_patient("", id_)))
        for id_, name in zip(ids, names, strict=True)
    )
    by_name_and_report = sharing(
        [(loose_key(name or id_) or id_, report.strip())] if report else []
        for id_, name, report in zip(ids, names, reports, strict=True)
    )
    by_report = same_reports(reports, [not name for name in names])
    named_first = sorted(range(len(ids)), key=lambda place: not names[place])
    found = leaders(chain(by_name, by_name_and_report, by_report), named_first)
    return [names[place] or ids[place] for place in found]


def infer_hospitals(stated: Sequence[str], names: Sequence[Sequence[str]]) -> list[str]:
    """A hospital for each case, or '', from the stated one and any barcode among its `names`.

    A barcode's site is one hospital, whatever the rows call it; so is 'Site AA' with TCGA-AA.
    """
    codes = [known_hospital("", *each) for each in names]
    sites = set(codes)

    def site_in(name: str) -> str:
        match = _SITE.fullmatch(name_key(name))
        return site if match and (site := match[1].upper().zfill(2)) in sites else ""

    links = sharing(
        (name and ("name", loose_key(name) or name), code or site_in(name))
        for name, code in zip(stated, codes, strict=True)
    )
    stated_first = sorted(range(len(stated)), key=lambda place: not stated[place])
    return [stated[place] or codes[place] for place in leaders(links, stated_first)]
