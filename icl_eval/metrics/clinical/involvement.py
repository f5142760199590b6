"""Reads whether tumour involves the lymph nodes and the vessels."""

import re
from collections.abc import Iterable, Sequence

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.margins import margin_verdict
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.verdicts import (
    ABSENT,
    REACH_WORDS,
    SUBJECTS,
    answer_at,
    coded,
    is_cancer,
    neighbours,
    stated_places,
    verdict_on,
    worst,
)
from icl_eval.metrics.clinical.words import STOP, word_set

_COUNT = re.compile(r"(?<![\d/.])(\d{1,2}) ?(?:/|of|out of) ?(\d{1,2})(?![\d/]|\.\d)")
_DENIED_WITH_ANOTHER = re.compile(rf"and(?: \w+){{1,5}} (?:are|were) {ABSENT}")
_FOUND_IN = re.compile(
    r"(?:(?:is|was|also) )?(?:(?:found|present|seen|identified) )?(?:in|within) "
    r"(?:(?!and |with )[\w/]+ ){0,7}"
)
_SHOWS = re.compile(
    r"(?:show|showing|contain|containing|harbor|harbour|with|has|have|reveal) (?:\w+ ){0,4}"
)
_BLAND = word_set("benign reactive unremarkable normal histiocytosis anthracotic")


def node_verdicts(reading: Reading) -> dict[int, Finding]:
    """What is said of each node or group of nodes, by its first word."""
    nodes = reading.named.get("lymph node", ())
    frozen = (place for place in nodes if _is_frozen_section(reading, reading.mentions[place]))
    # A frozen section counts only for want of better.
    for places in (stated_places(reading, "lymph node"), frozen):
        verdicts = ((reading.mentions[p].first, _node_verdict(reading, p)) for p in places)
        if found := {word: verdict for word, verdict in verdicts if verdict}:
            return found
    return {}


def _is_frozen_section(reading: Reading, mention: Mention) -> bool:
    return "frozen" in reading.words[max(0, mention.first - 80) : mention.first + REACH_WORDS]


def node_status(verdicts: Iterable[Finding], positive: Finding | None) -> Finding | None:
    if positive and positive.value != "0":
        return Finding("positive", positive.span)
    return worst(verdicts) or (positive and Finding("negative", positive.span))


def vascular_invasion(reading: Reading, codes: Sequence[Finding]) -> Finding | None:
    name = "lymphovascular invasion"
    stated = (_invasion(reading, place) for place in stated_places(reading, name))
    gross = (_invasion(reading, place) for place in stated_places(reading, name, in_gross=True))
    return worst((*stated, *coded(codes, "LV", "absent", "present"))) or worst(gross)


def every_verdict(reading: Reading, subject: str) -> set[str]:
    """All that is said of 'margin', 'lymph node' or 'lymphovascular invasion', part by part."""
    judge = dict(zip(SUBJECTS, (margin_verdict, _node_verdict, _invasion), strict=True))[subject]
    return {found.value for p in stated_places(reading, subject) if (found := judge(reading, p))}


def _invasion(reading: Reading, place: int) -> Finding | None:
    """To name it is to state it, unless it is a form's question with no clear answer."""
    mention = reading.mentions[place]
    answer = answer_at(reading, mention.stop)
    answers = [m for m in reading.mentions[place + 1 : place + 2] if m.first - mention.stop <= 2]
    answers = [m for m in answers if m.cue in ("absent", "present", "positive", "equivocal")]
    cue = answers[0].cue if answers else ""
    span = reading.span(mention, *answers)
    if answer:
        return Finding("present" if answer == "yes" else "absent", span)
    if answer == "" and cue not in ("absent", "present"):
        return None
    if mention.negated or cue == "absent" or _is_denied_with_another(reading, mention):
        return Finding("absent", span)
    is_heading = not cue and _is_repeated(reading, place)
    return None if cue == "equivocal" or is_heading else Finding("present", span)


def _is_repeated(reading: Reading, place: int) -> bool:
    """'LYMPHATIC INVASION Lymphatic invasion is not identified'."""
    mention = reading.mentions[place]
    return any(
        other.concept is mention.concept and other.first - mention.stop <= 1
        for other in reading.mentions[place + 1 : place + 2]
    )


def _is_denied_with_another(reading: Reading, mention: Mention) -> bool:
    """'Vascular invasion and spread to the serosa are absent'."""
    opens_clause = not mention.first or reading.words[mention.first - 1] in (STOP, ";", "but")
    rest = " ".join(reading.words[mention.stop : mention.stop + REACH_WORDS])
    return opens_clause and _DENIED_WITH_ANOTHER.match(rest) is not None


def _node_verdict(reading: Reading, place: int) -> Finding | None:
    """The words, else a count of involved nodes such as (2/14). 'Positive in 0 of 14' is none."""
    node = reading.mentions[place]
    if "number" in reading.before(node.first, 5):
        return None  # 'Number of positive nodes' says nothing. The count does.
    verdict = verdict_on(reading, place)
    start, end = reading.span(node)
    count = _COUNT.search(reading.text, max(0, start - 20), end + 50)
    if count is None or int(count[1]) > int(count[2]):
        return verdict or _by_diagnosis(reading, place)
    if "." in reading.text[min(end, count.end()) : max(start, count.start())]:
        return verdict or _by_diagnosis(reading, place)
    span = min(start, count.start()), max(end, count.end())
    if int(count[1]) == 0:
        return Finding("negative", span)
    return verdict or (
        Finding("positive", span) if "/" in count[0] else _by_diagnosis(reading, place)
    )


def _by_diagnosis(reading: Reading, place: int) -> Finding | None:
    """'Carcinoma in three nodes', 'the node shows carcinoma', 'twelve benign nodes'."""
    node = reading.mentions[place]
    before, after = reading.before(node.first, 8), reading.after(node.stop, 10)
    after = after if "all" in after else after[:6]  # 'Nine were examined, all of which are benign'.
    for step, pattern in ((-1, _FOUND_IN), (1, _SHOWS)):
        for other in neighbours(reading, place, step):
            gap = reading.between(*((other, node) if step < 0 else (node, other)))
            if is_cancer(other) and other.is_stated and pattern.fullmatch(" ".join([*gap, ""])):
                return Finding(
                    "negative" if node.negated else "positive", reading.span(node, other)
                )
    if "deposit" in before and "in" in before and not node.negated:
        return Finding("positive", reading.span(node))
    if not (_BLAND.isdisjoint(before[-3:]) and _BLAND.isdisjoint(after)):
        return Finding("negative", reading.span(node))
    return None
