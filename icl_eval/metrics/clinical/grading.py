"""Reads the grade of a report's main lesion."""

import re
from collections.abc import Sequence
from dataclasses import replace

from icl_eval.metrics.clinical.diagnosis import GRAVITY, VOTES, Diagnosis
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.lexicon import Concept, Lexicon
from icl_eval.metrics.clinical.mentions import Mention, Reading

_SEVERITIES = {
    **dict.fromkeys(("mild", "mildly", "slight", "1", "i"), "1"),
    **dict.fromkeys(("moderate", "moderately", "2", "ii"), "2"),
    **dict.fromkeys(("severe", "severely", "marked", "3", "iii"), "3"),
}
_TIER_IN_NAME = re.compile(r"(low|high)-grade ")


def choose_grade(reading: Reading, main: Diagnosis | None) -> Finding | None:
    """The grade of the main lesion, not of a precursor beside it."""
    behaviour = main.type.behaviour if main else ""
    if behaviour == "premalignant" and (severity := _severity(reading)):
        return severity
    if main and (tier := _TIER_IN_NAME.match(main.type.name)):
        return Finding(tier[1], main.span)
    best: tuple[tuple[bool, float], Mention] | None = None
    for sentence in reading.sentences.values():
        for place, mention in enumerate(sentence):
            concept = mention.concept
            if concept.kind != "grade" or not mention.is_stated:
                continue
            if _yields_to_number(reading, sentence, place):
                continue
            if concept.is_hint and mention.section == "gross":  # G2 is a cassette there.
                continue
            graded = _graded_type(sentence, place)
            if graded and (graded.negated or _is_precursor(graded.concept, behaviour)):
                continue
            rank = (not concept.is_hint, VOTES[mention.section])
            if best is None or rank > best[0]:
                best = rank, mention
    if best is None:
        return None
    value = best[1].concept.name.removeprefix("grade ").removesuffix(" grade")
    return Finding(value, reading.span(best[1]))


def _is_stated_grade(mention: Mention) -> bool:
    return mention.concept.kind == "grade" and mention.is_stated


def _yields_to_number(reading: Reading, sentence: Sequence[Mention], place: int) -> bool:
    """Differentiation only implies a grade: 'well-differentiated astrocytoma, WHO grade II'."""
    if reading.words[sentence[place].stop - 1] != "differentiated":
        return False
    return any(
        _is_stated_grade(later)
        and not later.concept.is_hint
        and later.concept.name[-1].isdecimal()
        and "grade" in reading.words[later.first : later.stop]
        and _graded_type(sentence, at) is _graded_type(sentence, place)
        for at, later in enumerate(sentence[place + 1 : place + 4], start=place + 1)
    )


def _graded_type(sentence: Sequence[Mention], place: int) -> Mention | None:
    """The diagnosis just after a grade, else the one before it."""
    for following in sentence[place + 1 : place + 2]:
        if following.concept.kind == "type" and following.first - sentence[place].stop <= 1:
            return following
    earlier = reversed(sentence[max(0, place - 8) : place])
    return next((m for m in earlier if m.concept.kind == "type"), None)


def _is_precursor(graded: Concept, main_behaviour: str) -> bool:
    is_milder = GRAVITY[graded.behaviour] < GRAVITY.get(main_behaviour, 0)
    return is_milder and graded.behaviour in ("premalignant", "in situ")


def _severity(reading: Reading) -> Finding | None:
    """The worst dysplasia on one scale: CIN 1, 2 and 3 are mild, moderate and severe."""
    found = []
    for mention in reading.mentions:
        if "dysplasia" not in mention.concept.lineage or not mention.is_stated:
            continue
        before, after = reading.before(mention.first, 2), reading.after(mention.stop, 3)
        words = [word for word in before if word not in ("1", "2", "3", "i", "ii", "iii")]
        words += reading.words[mention.first : mention.stop]
        if after[:1] in ([","], ["("]) and after[2:] in ([], [")"], [","]):
            words += after[1:2]
        span = reading.span(mention)
        found += [Finding(_SEVERITIES[word], span) for word in words if word in _SEVERITIES]
    return max(found, key=lambda finding: finding.value, default=None)


def with_tier(diagnosis: Diagnosis, grade: Finding | None, lexicon: Lexicon) -> Diagnosis:
    """Severe dysplasia of the cervix is the lesion that the lexicon calls high-grade."""
    if grade is None:
        return diagnosis
    tier = "low" if grade.value in ("1", "low") else "high"
    tiered = lexicon.concepts["type"].get(f"{tier}-grade {diagnosis.type.name}")
    return replace(diagnosis, type=tiered) if tiered else diagnosis
