"""Each patient's report and cancer type, from PathRep-Bench's tables."""

from io import BytesIO
from typing import NamedTuple

import pandas as pd

from icl_eval.benchmark.git import Snapshot
from icl_eval.support.errors import InputError, first_line

PARTS = ("val", "test")  # Its own splits, which the benchmark does not keep.


class Summary(NamedTuple):
    report: str
    category: str


def read_summaries(snapshot: Snapshot) -> dict[str, Summary]:
    """By the patient's barcode."""
    found: dict[str, Summary] = {}
    for part in PARTS:
        listing, folder = f"data/{part}.csv", f"extras/{part}-summarization"
        written = snapshot.files_in(folder, ".csv")
        if listing not in snapshot.blobs or len(written) != 1:
            raise InputError(
                f"The reports' repository should hold {listing}, and one .csv file in {folder}. "
                "Give --reports-repo a copy of PathRep-Bench."
            )
        patients = _rows(snapshot, listing, "bcr_patient_barcode", "type_code")
        for row, (number, text) in enumerate(_rows(snapshot, written[0], "slno", "preds"), 2):
            if not number.isdecimal() or int(number) >= len(patients):
                raise InputError(
                    f"{written[0]}, row {row}: slno '{number}' is no row of {listing}, which has "
                    f"{len(patients)}. Use the pinned commit of the reports."
                )
            patient, category = patients[int(number)]
            if report := " ".join(text.split()):
                found.setdefault(patient, Summary(report, category))
    return found


def _rows(snapshot: Snapshot, path: str, *columns: str) -> list[tuple[str, ...]]:
    (content,) = snapshot.read([path])
    try:
        table = pd.read_csv(BytesIO(content), usecols=list(columns), dtype=str, na_filter=False)
    except ValueError as error:
        raise InputError(
            f"{path} is not a table with {' and '.join(columns)} ({first_line(error)}). "
            "Use the pinned commit of the reports."
        ) from error
    return list(table[list(columns)].itertuples(index=False, name=None))
