"""TCGA barcodes: TCGA-<hospital>-<participant>[-<sample><vial>-...]."""

import re
from typing import NamedTuple

_BARCODE = re.compile(
    r"(TCGA-([A-Z0-9]{2})-[A-Z0-9]{4})(?![A-Z0-9])(?:-(\d\d))?", flags=re.IGNORECASE
)
NORMAL_SAMPLES = range(10, 20)


class Barcode(NamedTuple):
    patient: str
    hospital: str
    is_normal_tissue: bool


def parse_barcode(name: str) -> Barcode | None:
    """The barcode that `name` starts with, in upper case."""
    match = _BARCODE.match(name)
    if match is None:
        return None
    patient, hospital, sample = match.groups()
    return Barcode(patient.upper(), hospital.upper(), int(sample or 0) in NORMAL_SAMPLES)
