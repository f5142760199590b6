"""Reads how far a tumour has spread: margins, lymphovascular invasion and nodes."""

import re
from collections.abc import Iterable, Iterator

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading

_SUBJECTS = ("margin", "lymph node", "lymphovascular invasion")
_VERDICTS = {
    "positive": "positive",
    "positive for": "positive",
    "involved": "positive",
    "negative": "negative",
    "negative for": "negative",
    "clear": "negative",
}
_REACH_WORDS = 12
_NEAR_MISS = frozenset({"within", "from", "close", "near", "mm", "cm", "distance", "closest"})
_COUNT = re.compile(r"(?<![\d/.])(\d{1,2}) ?(?:/|of|out of) ?(\d{1,2})(?![\d/]|\.\d)")
_ZERO = (["0"], ["none"], ["no"], ["zero"])


def margin_status(reading: Reading) -> Finding | None:
    return _worst(_verdict(reading, place) for place in _places(reading, "margin"))


def node_status(reading: Reading) -> Finding | None:
    return _worst(_node_verdict(reading, place) for place in _places(reading, "lymph node"))


def vascular_invasion(reading: Reading) -> Finding | None:
    found = []
    for place in _places(reading, "lymphovascular invasion"):
        mention = reading.mentions[place]
        answer = next(iter(reading.mentions[place + 1 : place + 2]), None)
        is_answered = answer is not None and answer.first - mention.stop <= 2
        cue = answer.cue if answer and is_answered else ""
        is_label = reading.words[mention.stop : mention.stop + 1] == [":"]
        if mention.negated or (cue == "absent" and answer and answer.sentence != mention.sentence):
            found.append(Finding("absent", reading.span(mention)))
        elif cue in ("present", "positive") or not (is_label or cue == "equivocal"):
            found.append(Finding("present", reading.span(mention)))
    return _worst(found)


def _places(reading: Reading, name: str) -> Iterator[int]:
    for place, mention in enumerate(reading.mentions):
        is_stated = not (mention.aside or mention.hedged) and mention.section != "gross"
        if mention.concept.name == name and is_stated:
            yield place


def _worst(findings: Iterable[Finding | None]) -> Finding | None:
    """One positive margin or node outweighs any number of negative ones."""
    stated = [finding for finding in findings if finding]
    return max(stated, key=lambda f: f.value in ("positive", "present"), default=None)


def _node_verdict(reading: Reading, place: int) -> Finding | None:
    verdict = _verdict(reading, place)
    start, end = reading.span(reading.mentions[place])
    count = _COUNT.search(reading.text, max(0, start - 20), end + 50)
    if count and verdict and int(count[1]) == 0:
        return Finding("negative", (min(start, count.start()), max(end, count.end())))
    if (
        count
        and not verdict
        and "/" in count[0]
        and int(count[1]) <= int(count[2])
        and count.start() > end
        and "." not in reading.text[end : count.start()]
    ):
        return Finding("positive" if int(count[1]) else "negative", (start, count.end()))
    return verdict


def _verdict(reading: Reading, place: int) -> Finding | None:
    """What the clause around a margin or a node says of it."""
    subject = reading.mentions[place]
    before, after = _neighbours(reading, place, -1), _neighbours(reading, place, 1)
    adjective = [
        m
        for m in before[:1]
        if m.cue in _VERDICTS
        and subject.first - m.stop <= 1
        and "," not in reading.between(m, subject)
    ]
    cues = [m for m in (*after, *before) if m.cue in _VERDICTS]
    tumours = [m for m in (*after, *before) if _is_tumour(m)]
    if subject.concept.name == "margin":
        # Tumour named near a margin is on it only if the report says so.
        tumours = [m for m in tumours if m.negated]
    for witness in (*adjective, *cues, *tumours):
        left, right = sorted((subject, witness), key=lambda mention: mention.first)
        value = _VERDICTS.get(witness.cue, "positive")
        if value == "positive":
            if witness.hedged or witness.aside:
                return None
            if witness.cue and not _NEAR_MISS.isdisjoint(reading.between(left, right)):
                continue
            answer = reading.words[right.stop : right.stop + 2]
            if witness.negated or subject.negated or (answer[:1] == [":"] and answer[1:] in _ZERO):
                value = "negative"
            elif answer[:1] == [":"] and not _affirms(answer[1:]):
                continue  # A form's label, such as 'Margins involved:', with no answer.
        elif witness.negated:
            value = "positive"  # 'Margins are not clear'.
        return Finding(value, reading.span(subject, witness))
    return None


def _affirms(answer: list[str]) -> bool:
    return any(word in ("yes", "present", "positive") or word.isdecimal() for word in answer)


def _neighbours(reading: Reading, place: int, step: int) -> list[Mention]:
    """The mentions on one side, nearest first, as far as the clause is about this subject."""
    mentions, subject = reading.mentions, reading.mentions[place]
    found: list[Mention] = []
    near = subject
    for other in range(place + step, place + step * _REACH_WORDS, step):
        if not 0 <= other < len(mentions):
            break
        mention = mentions[other]
        gap = reading.between(*((near, mention) if step > 0 else (mention, near)))
        if mention.sentence != subject.sentence or len(gap) > _REACH_WORDS or ";" in gap:
            break
        if mention.concept.name in _SUBJECTS or mention.concept.kind == "marker":
            if mention.concept.name == subject.concept.name or (not found and gap == ["and"]):
                near = mention
                continue
            # The verdict next to another subject is that subject's.
            if found and found[-1].cue in _VERDICTS and not gap[1:] and "," not in gap:
                found.pop()
            break
        if mention.cue == "unknown":
            break
        if step < 0 and "," in gap and not found:
            break
        found.append(mention)
        near = mention
    return found


def _is_tumour(mention: Mention) -> bool:
    concept = mention.concept
    if concept.name == "metastasis" or (concept.name == "tumor" and mention.negated):
        return True
    return concept.behaviour == "malignant" and mention.negated
