"""The reports' `mpp` column: µm a pixel, for slides that do not state it themselves."""

import re
from collections.abc import Iterable

from icl_eval.data.report_files import slide_names
from icl_eval.data.tables import Row, cell_text, is_missing
from icl_eval.support.errors import InputError, count

# Defaults meant for print lie above: 72 dpi is 353 µm a pixel, and 2,400 dpi is 10.6.
FINEST_MPP, COARSEST_MPP = 0.05, 10.0
HOW_TO_STATE = (
    f"Give µm a pixel, from {FINEST_MPP:g} to {COARSEST_MPP:g}: about 0.25 for 40x and 0.5 for 20x."
)


def believable(*mpp: float) -> bool:
    return all(FINEST_MPP <= value <= COARSEST_MPP for value in mpp)


def listed_resolutions(rows: Iterable[Row]) -> dict[str, float]:
    """The figure for each name in a `slide` cell, or for the id of a row that has no such cell."""
    listed: dict[str, float] = {}
    for row in rows:
        names, cell = slide_names(row) or (row["id"],), row.raw("mpp")
        texts = map(cell_text, cell if isinstance(cell, list) else re.split(r"[;|]", row["mpp"]))
        values = [_number(text, row) for text in texts]
        if len(values) not in (1, len(names)):
            raise InputError(
                f"{row.where}: 'mpp' has {count(len(values), 'value')} for "
                f"{count(len(names), 'name')}. Give one for all, or one for each file in `slide`."
            )
        for name, value in zip(names, values * len(names), strict=False):
            if value is not None and listed.setdefault(name, value) != value:
                raise InputError(
                    f"{row.where}: 'mpp' is {value:g} for {name}, and {listed[name]:g} in an "
                    "earlier row. Correct one of them."
                )
    return listed


def _number(text: str, row: Row) -> float | None:
    if is_missing(text):
        return None
    written = re.fullmatch(r"(\d*[.,]?\d+) ?([µμu]m(/px)?)?", text)
    value = float(written[1].replace(",", ".")) if written else 0
    if not believable(value):
        raise InputError(f"{row.where}: 'mpp' is '{text}'. {HOW_TO_STATE} Or leave it empty.")
    return value
