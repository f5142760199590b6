"""Reads whether tumour involves the margins, the vessels and the lymph nodes."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import STOP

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
_FINAL_MARGINS = re.compile(
    r"\bfinal\s+(?:(?:surgical|resection|inked)\s+)*margin(?:s|\s+status)\b", re.IGNORECASE
)
_FIRST_CUT = frozenset({"original", "initial"})
_ABSENT = "(?:absent|not (?:identified|seen|present|found))"
_DENIED = re.compile(f"(?:(?:is|are|was|were) )?{_ABSENT}")
_DENIED_WITH_ANOTHER = re.compile(rf"and(?: \w+){{1,5}} (?:are|were) {_ABSENT}")
_NO = ("0", "none", "no", "not", "zero", "absent", "negative", "uninvolved")
_YES = ("yes", "present", "positive", "involved")


def margin_status(reading: Reading) -> Finding | None:
    """A verdict on 'the final margins' replaces those on the margins cut before them."""
    verdicts = [(reading.mentions[p], _verdict(reading, p)) for p in _places(reading, "margin")]
    final = next((m for m, verdict in verdicts if verdict and _is_final(reading, m)), None)
    return _worst(
        verdict
        for margin, verdict in verdicts
        if final is None or (margin.first >= final.first and not _is_first_cut(reading, margin))
    )


def node_status(reading: Reading) -> Finding | None:
    return _worst(_node_verdict(reading, place) for place in _places(reading, "lymph node"))


def vascular_invasion(reading: Reading) -> Finding | None:
    return _worst(_invasion(reading, p) for p in _places(reading, "lymphovascular invasion"))


def every_verdict(reading: Reading, subject: str) -> set[str]:
    """All that is said of 'margin', 'lymph node' or 'lymphovascular invasion', part by part."""
    judge = dict(zip(_SUBJECTS, (_verdict, _node_verdict, _invasion), strict=True))[subject]
    return {found.value for p in _places(reading, subject) if (found := judge(reading, p))}


def _is_final(reading: Reading, margin: Mention) -> bool:
    """Only all of them: a 'final anterior margin' does not clear the deep one."""
    start, end = reading.span(margin)
    return _FINAL_MARGINS.search(reading.text, max(0, start - 20), end + len(" status")) is not None


def _is_first_cut(reading: Reading, margin: Mention) -> bool:
    return not _FIRST_CUT.isdisjoint(reading.words[max(0, margin.first - 3) : margin.first])


def _places(reading: Reading, name: str) -> Iterator[int]:
    for place, mention in enumerate(reading.mentions):
        is_stated = not (mention.aside or mention.hedged) and mention.section != "gross"
        if mention.concept.name == name and is_stated:
            yield place


def _worst(findings: Iterable[Finding | None]) -> Finding | None:
    """One positive margin or node outweighs any number of negative ones."""
    stated = [finding for finding in findings if finding]
    return max(stated, key=lambda f: f.value in ("positive", "present"), default=None)


def _invasion(reading: Reading, place: int) -> Finding | None:
    """To name it is to state it, unless it is a form's question with no clear answer."""
    mention = reading.mentions[place]
    answers = [m for m in reading.mentions[place + 1 : place + 2] if m.first - mention.stop <= 2]
    answers = [m for m in answers if m.cue in ("absent", "present", "positive", "equivocal")]
    cue = answers[0].cue if answers else ""
    span = reading.span(mention, *answers)
    if mention.negated or cue == "absent" or _is_denied_with_another(reading, mention):
        return Finding("absent", span)
    is_open = cue == "equivocal" if cue else reading.words[mention.stop : mention.stop + 1] == [":"]
    return None if is_open else Finding("present", span)


def _is_denied_with_another(reading: Reading, mention: Mention) -> bool:
    """'Vascular invasion and spread to the serosa are absent'."""
    opens_clause = not mention.first or reading.words[mention.first - 1] in (STOP, ";", "but")
    rest = " ".join(reading.words[mention.stop : mention.stop + _REACH_WORDS])
    return opens_clause and _DENIED_WITH_ANOTHER.match(rest) is not None


def _node_verdict(reading: Reading, place: int) -> Finding | None:
    """The words, else a count of involved nodes such as (2/14). 'Positive in 0 of 14' is none."""
    verdict = _verdict(reading, place)
    start, end = reading.span(reading.mentions[place])
    count = _COUNT.search(reading.text, max(0, start - 20), end + 50)
    if count is None or int(count[1]) > int(count[2]):
        return verdict
    if "." in reading.text[min(end, count.end()) : max(start, count.start())]:
        return verdict
    span = min(start, count.start()), max(end, count.end())
    if int(count[1]) == 0:
        return Finding("negative", span)
    return verdict or (Finding("positive", span) if "/" in count[0] else None)


def _verdict(reading: Reading, place: int) -> Finding | None:
    """What the clause around a margin or a node says of it."""
    subject = reading.mentions[place]
    before, after = _neighbours(reading, place, -1), _neighbours(reading, place, 1)
    clause = (*after, *before)
    behaviours = {mention.concept.behaviour for mention in clause}
    if "premalignant" in behaviours and "malignant" not in behaviours:
        return None  # Dysplasia at a margin does not make it positive.
    adjectives = [m for m in before[:1] if reading.between(m, subject) in ([], ["lymph"])]
    cues = [m for m in (*adjectives, *clause) if m.cue in _VERDICTS]
    for witness in (*cues, *(m for m in clause if _tells_of_tumour(m, subject))):
        if value := _testimony(reading, subject, witness):
            return Finding(value, reading.span(subject, witness))
    return None


def _tells_of_tumour(mention: Mention, subject: Mention) -> bool:
    """Tumour named near a margin may be well clear of it; its absence or a metastasis is plain."""
    concept = mention.concept
    if concept.name == "metastasis" and subject.concept.name == "lymph node":
        return True
    return mention.negated and (concept.behaviour == "malignant" or concept.name == "tumor")


def _testimony(reading: Reading, subject: Mention, witness: Mention) -> str:
    words = reading.words
    if _VERDICTS.get(witness.cue) == "negative":
        return "positive" if words[witness.first - 1 : witness.first] == ["not"] else "negative"
    left, right = sorted((subject, witness), key=lambda mention: mention.first)
    if witness.hedged or witness.aside:
        return ""
    gap = reading.between(left, right)
    if left is subject and gap[:1] == ["from"]:  # 'The margin from the second part' is no distance.
        gap = gap[1:]
    if witness.cue and not _NEAR_MISS.isdisjoint(gap):
        return ""
    if witness.negated or subject.negated:
        return "negative"
    rest = list(takewhile(lambda word: word != STOP, words[right.stop : right.stop + 7]))
    if right is witness and _DENIED.match(" ".join(rest)):  # 'Nodal involvement is absent'.
        return "negative"
    is_label = rest[:1] == [":"] or (rest[:1] == ["by"] and ":" in rest)
    if not is_label:
        return "positive"
    # A form's question, such as 'Margins involved:', says only what its answer says.
    answer = "".join(rest[rest.index(":") + 1 :][:1])
    if answer in _NO:
        return "negative"
    return "positive" if answer in _YES or answer.isdecimal() else ""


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
        if mention.cue in ("unknown", "contrasts"):
            break
        if step < 0 and "," in gap and not found:
            break
        found.append(mention)
        near = mention
    return found
