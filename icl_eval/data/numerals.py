"""Names that a program took for numbers: pandas reads the id 0017 and writes 17, or 17.0."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from icl_eval.support.errors import InputError, some
from icl_eval.support.files import StrPath


def unpadded(text: str) -> str:
    """'17' for pandas' '17.0' or '17,0' in a column with blanks, and for NumPy's '1.70e+01'."""
    if re.fullmatch(r"-?\d\.\d+[eE]\+\d\d", text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$", r"\1", text)  # 1.000 may be a thousand.


def whole_number(text: str) -> str | None:
    """One spelling for 17, 17.0 and 0017; None for anything but a whole number."""
    match = re.fullmatch(r"0*(\d+)", unpadded(text))
    return match[1] if match else None


def as_in_reports(names: Iterable[str], known: Iterable[str], path: StrPath) -> dict[str, str]:
    """Each of the file's names as the reports spell it; one that they lack stays as it is."""
    spellings = {name: name for name in names}
    known = set(known)
    # A file that has both 007 and 7 tells them apart, so its 7 is never the reports' 007.
    unlisted: dict[str, list[str]] = defaultdict(list)
    for name in sorted(known - spellings.keys()):
        if number := whole_number(name):
            unlisted[number].append(name)
    for name in spellings:
        number = None if name in known else whole_number(name)
        if number is None:
            continue
        meant = sorted({*unlisted[number], *known & {unpadded(name)}})
        if len(set(map(unpadded, meant))) > 1:
            raise InputError(
                f"{path}: '{name}' could be any of {some(meant)}. Write ids as the reports do; "
                "in pandas, read the table with dtype=str."
            )
        spellings[name] = meant[0] if meant else name
    return spellings
