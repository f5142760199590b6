"""TCGA barcodes: TCGA-<hospital>-<participant>[-<sample><vial>-...]."""

import re
from typing import NamedTuple

# R writes the hyphens as dots, and file names often as underscores.
_BARCODE = re.compile(
    r"TCGA([-._ ])([A-Z0-9]{2})[-._ ](?!TCGA)([A-Z0-9]{4})(?![A-Z0-9])(?:\1(\d\d))?", re.IGNORECASE
)
NORMAL_SAMPLES = range(10, 20)


class Barcode(NamedTuple):
    patient: str
    hospital: str
    is_normal_tissue: bool


def parse_barcode(name: str) -> Barcode | None:
    """The last barcode in `name`, so a file's before its folder's, in upper case with hyphens."""
    found = _BARCODE.findall(name)
    if not found:
        return None
    _, hospital, participant, sample = (part.upper() for part in found[-1])
    return Barcode(f"TCGA-{hospital}-{participant}", hospital, int(sample or 0) in NORMAL_SAMPLES)
