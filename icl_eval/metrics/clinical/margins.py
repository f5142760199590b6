"""Reads whether tumour reaches the margins."""

import re
from collections.abc import Iterable, Sequence

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.verdicts import (
    answer_at,
    coded,
    is_cancer,
    neighbours,
    stated_places,
    verdict_on,
    worst,
)
from icl_eval.metrics.clinical.words import word_set

_FINAL_MARGINS = re.compile(
    r"\bfinal\s+(?:(?:surgical|resection|inked)\s+)*margin(?:s|\s+status)\b", re.IGNORECASE
)
_CHECKLIST = re.compile(r": (?:margin )?(?:uninvolved|free|negative)")  # The case's last word.
_FIRST_CUT = frozenset({"original", "initial"})
_CLEARANCE = re.compile(
    r"[1-9]\d* [cm]m (?:away )?from (?:\w+ ){0,4}margin"
    r"|(?:distance|closest) .*margin.* [\d.]*[1-9]\d* [cm]m"
)
_FACES = word_set(
    "anterior posterior superior inferior medial lateral deep superficial proximal distal"
)
_CUT_AGAIN = word_set("additional new final revised revision further reexcision re")


def margin_status(reading: Reading, codes: Sequence[Finding]) -> Finding | None:
    """Any positive margin, unless a later verdict replaces it. Else the R code, or a distance."""
    verdicts = [
        (reading.mentions[place], verdict)
        for place in stated_places(reading, "margin")
        if (verdict := margin_verdict(reading, place))
    ]
    final = next((margin for margin, _ in verdicts if _is_final(reading, margin)), None)
    final = final or next((m for m in reading.all_of("margin") if _points_on(reading, m)), None)
    cleared = _cleared_again(reading, verdicts)
    stated = [
        verdict
        for margin, verdict in verdicts
        if final is None or (margin.first >= final.first and not _is_first_cut(reading, margin))
        if verdict.value == "negative" or not _faces(reading, margin) & cleared
    ]
    for cue, value in (("excised", "negative"), ("not excised", "positive")):
        stated += [Finding(value, reading.span(m)) for m in reading.all_of(cue) if m.is_stated]
    by_code = coded(codes, "R", "negative", "positive")
    gross = (margin_verdict(reading, p) for p in stated_places(reading, "margin", in_gross=True))
    return worst(by_code) or worst(stated) or _clearance(reading) or _clear(gross)


def _clear(verdicts: Iterable[Finding | None]) -> Finding | None:
    """Tumour that seems to reach a margin in the gross specimen often proves not to."""
    found = worst(verdicts)
    return found if found and found.value == "negative" else None


def margin_verdict(reading: Reading, place: int) -> Finding | None:
    return (
        _diagnosed_as_cancer(reading, place)
        or verdict_on(reading, place)
        or _at_the_ink(reading, place)
    )


def _at_the_ink(reading: Reading, place: int) -> Finding | None:
    """'Carcinoma at the inked edge', 'ink on tumor'."""
    margin = reading.mentions[place]
    clause = (*neighbours(reading, place, 1), *neighbours(reading, place, -1))
    for tumour in filter(is_cancer, clause):
        left, right = sorted((margin, tumour), key=lambda mention: mention.first)
        gap = reading.between(left, right)
        is_at = gap == ["on"] or (
            left is tumour and not {"at", "on"}.isdisjoint(gap[:3]) and len(gap) < 6
        )
        if is_at and tumour.is_stated and (answer := answer_at(reading, right.stop)) != "":
            return Finding("negative" if answer == "no" else "positive", reading.span(left, right))
    return None


def _diagnosed_as_cancer(reading: Reading, place: int) -> Finding | None:
    """A margin sent as a specimen of its own: 'Deep margin, biopsy: carcinoma'."""
    margin = reading.mentions[place]
    if "biopsy" not in reading.after(margin.stop, 4):
        return None
    rest = [m for m in neighbours(reading, place, 1)[1:] if m.concept.kind != "grade"]
    is_alone = {"and", "with"}.isdisjoint(reading.before(margin.first, 5))
    if is_alone and rest and rest[0].is_stated and rest[0].concept.behaviour == "malignant":
        return Finding("positive", reading.span(margin, rest[0]))
    return None


def _is_final(reading: Reading, margin: Mention) -> bool:
    """Only all of them: a 'final anterior margin' does not clear the deep one."""
    if _CHECKLIST.match(" ".join(reading.after(margin.stop, 4))):
        return reading.before(margin.first, 1) in ([], ["present"], ["absent"], ["identified"])
    start, end = reading.span(margin)
    return _FINAL_MARGINS.search(reading.text, max(0, start - 20), end + len(" status")) is not None


def _points_on(reading: Reading, margin: Mention) -> bool:
    """'See parts 2 to 6 for the final margins'."""
    return {"see", "for", "final"}.issubset(reading.before(margin.first, 10))


def _is_first_cut(reading: Reading, margin: Mention) -> bool:
    return not _FIRST_CUT.isdisjoint(reading.words[max(0, margin.first - 3) : margin.first])


def _cleared_again(reading: Reading, verdicts: Sequence[tuple[Mention, Finding]]) -> set[str]:
    """The faces of the specimen that were cut again and found clear."""
    found: dict[str, str] = {}
    for margin, verdict in verdicts:
        if not _CUT_AGAIN.isdisjoint(reading.before(margin.first, 6)):
            found |= dict.fromkeys(_faces(reading, margin), verdict.value)
    return {face for face, value in found.items() if value == "negative"}


def _faces(reading: Reading, margin: Mention) -> frozenset[str]:
    return _FACES.intersection(reading.before(margin.first, 4))


def _clearance(reading: Reading) -> Finding | None:
    """A tumour that is some way from the margin is not at it."""
    for place in stated_places(reading, "margin"):
        margin = reading.mentions[place]
        words = [*reading.before(margin.first, 10), "margin", *reading.after(margin.stop, 6)]
        if _CLEARANCE.search(" ".join(words)) and {"within", "<", "less"}.isdisjoint(words):
            return Finding("negative", reading.span(margin))
    return None
