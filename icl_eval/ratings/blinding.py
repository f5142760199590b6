"""Makes the sheet that pathologists fill in, and its key."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from icl_eval.data.reports import read_reports
from icl_eval.metrics.results.cases import CommonCases, common_cases
from icl_eval.metrics.results.schema import LEAK_WARNING
from icl_eval.ratings.key import Item, Key, KeyCase
from icl_eval.ratings.sheet_files import WRITERS, write_sheet
from icl_eval.runs.comparing import Sources, listed
from icl_eval.runs.sources import read_together
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import StrPath, digest

# With no digit and no vowel, a spreadsheet takes no code for a number, a date or a word.
CODE_LETTERS, CODE_LENGTH = "bcdfghjklmnpqrstvwxz", 10
log = logging.getLogger(__name__)


def export_sheet(
    sources: Sources,
    *,
    out: StrPath,
    key: StrPath,
    cases: int | None = None,
    scale: str | Sequence[int] = (0, 5),
    references: StrPath | None = None,
    seed: int = 0,
) -> Path:
    """Write a blinded, shuffled sheet of predictions (.xlsx or .csv), and return its path.

    Each source is a prediction file, a run or 'RUN:ARM'. `key` is a .json file, which the raters
    must not see. `cases` takes a seeded sample; a larger one holds a smaller.
    """
    out, key, ends = Path(out), Path(key), _scale(scale)
    if out.suffix.lower() not in WRITERS or key.suffix.lower() != ".json":
        raise InputError("Give --out a name that ends in .xlsx or .csv, and --key one in .json.")
    for path in filter(Path.exists, (out, key)):
        raise InputError(f"{path} exists, and ratings may depend on it. Choose another name.")
    if cases is not None and cases < 1:
        raise InputError(f"--cases is {cases}. Give 1 or more.")
    known = None if references is None else read_reports(Path(references)).cases
    made = _key(common_cases(read_together(listed(sources), known)), cases, ends, seed)
    made.write(key)
    try:
        write_sheet(made, out)
    except BaseException:
        key.unlink()  # Or it would bar the next attempt.
        raise
    for note in made.notes:
        log.warning("%s", note)
    sizes = count(len(made.items), "report"), count(len(made.cases), "case")
    log.info("%s has %s of %s, to rate from %d to %d.", out, *sizes, *ends)
    log.info("Keep %s from the raters: it names each report's arm.", key)
    return out


def _key(common: CommonCases, size: int | None, scale: tuple[int, int], seed: int) -> Key:
    drawn = sorted(common.cases, key=lambda case: digest(seed, "case", case.id))[:size]
    written: dict[str, dict[str, str]] = {case.id: {} for case in drawn}
    for arm, own in common.arms.items():
        for row, text in zip(own.rows, own.texts, strict=True):
            if row.id in written:
                written[row.id].setdefault(arm, text)  # Of repeats, the first.
    items: dict[str, Item] = {}
    cases = []
    for case in sorted(drawn, key=lambda case: case.id):
        codes = {arm: _code(text, case.reference) for arm, text in written[case.id].items()}
        for arm, code in codes.items():
            items.setdefault(code, Item(prediction=written[case.id][arm], reference=case.reference))
        cases.append(
            KeyCase(id=case.id, patient=case.patient, reference=case.reference, items=codes)
        )

    def place(code: str) -> tuple[str, str]:
        """A case's reports lie together, so that its reference is read once."""
        return digest(seed, items[code].reference.split()), digest(seed, code)

    return Key(
        scale=scale,
        arms=tuple(arm for arm in common.arms if any(arm in case.items for case in cases)),
        notes=tuple(_notes(common)),
        cases=tuple(cases),
        items={code: items[code] for code in sorted(items, key=place)},
    )


def _code(prediction: str, reference: str) -> str:
    """From the texts alone: it says nothing of the arm, and no other key can misread it."""
    number, base = int(digest(prediction.split(), reference.split()), 16), len(CODE_LETTERS)
    return "".join(CODE_LETTERS[number // base**place % base] for place in range(CODE_LENGTH))


def _notes(common: CommonCases) -> Iterator[str]:
    if any(own.arm.exclude == "self" for own in common.arms.values()):
        yield f"{LEAK_WARNING}, which inflates the ratings."
    if fields := dict.fromkeys(name for own in common.arms.values() for name in own.arm.fields):
        yield f"--fields: models were told the query's {', '.join(fields)}."
    if common.left_out:
        yield f"Cases that some arm lacks are not on the sheet: {some(common.left_out)}."
    limit, arms = common.word_limit, common.arms.values()
    if limit and any(len(row.prediction.split()) >= limit for own in arms for row in own.rows):
        yield f"Each prediction is shown as it is scored, up to {limit} words, so some break off."


def _scale(given: str | Sequence[int]) -> tuple[int, int]:
    ends = [str(end).strip() for end in (given.split(",") if isinstance(given, str) else given)]
    if len(ends) != 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) >= int(ends[1]):
        raise InputError(f"--scale is {given}. Give the worst and the best rating, as in 0,5.")
    return int(ends[0]), int(ends[1])
