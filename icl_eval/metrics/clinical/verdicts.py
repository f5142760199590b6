"""Reads the verdict, positive or negative, that a clause passes on a margin or a node."""

import re
from collections.abc import Iterable, Iterator, Sequence

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import STOP, word_set

SUBJECTS = ("margin", "lymph node", "lymphovascular invasion")
_VERDICTS = {
    "positive": "positive",
    "positive for": "positive",
    "involved": "positive",
    "negative": "negative",
    "negative for": "negative",
    "clear": "negative",
}
REACH_WORDS = 12
_NEAR_MISS = word_set("within from close near mm cm distance closest adjacent approaching")
ABSENT = r"(?:absent|not (?:\w+ly )?(?:identified|seen|present|found|detected|observed))"
_DENIED = re.compile(f"(?:(?:is|are|was|were) )?{ABSENT}")
# The rest of a label, with any brackets, and then its answer.
_LABEL = re.compile(
    r"(?:\) )?(?:(?:by|for|of) (?:\w+ ){1,3}|carcinoma |tumor |present |identified |status )?"
    r"(?:\( [^()]*\) )*(?::|-) (.*)|(?:\( [^()]*\) )+((?:absent|present|not|no|yes|negative) .*)"
)
_NO = re.compile(
    rf"(?:0|o|n(?! /)|none|no|nil|zero|negative|uninvolved|free|not involved|{ABSENT}) (?!/ yes)"
)
_YES = re.compile(
    r"(?:\w+ly )?(?:yes|y|present|positive|involved|identified|seen|extensive|focal|\d+) (?!/ no)"
)
_CLEAR_BELOW = ([STOP, "free"], [STOP, "absent"], [STOP, "none"])
_ZERO = re.compile(r"(?:is |are )?(?:0|zero|none)\b(?!\.\d)")


def stated_places(reading: Reading, name: str, *, in_gross: bool = False) -> Iterator[int]:
    """What the naked eye saw counts only for want of better. OCR often loses that section's end."""
    for place in reading.named.get(name, ()):
        mention = reading.mentions[place]
        if not (mention.aside or mention.hedged) and (mention.section == "gross") == in_gross:
            yield place


def worst(findings: Iterable[Finding | None]) -> Finding | None:
    """One positive margin or node outweighs any number of negative ones."""
    stated = [finding for finding in findings if finding]
    return max(stated, key=lambda f: f.value in ("positive", "present"), default=None)


def coded(codes: Sequence[Finding], letters: str, zero: str, more: str) -> list[Finding]:
    found = (code for code in codes if code.value[0] in letters)
    return [Finding(zero if code.value[1] == "0" else more, code.span) for code in found]


def is_cancer(mention: Mention) -> bool:
    return mention.concept.behaviour == "malignant" or mention.concept.name in ("tumor", "neoplasm")


def answer_at(reading: Reading, word: int) -> str | None:
    """'yes', 'no' or '' for what follows the label that ends at this word; None if it is none."""
    label = _LABEL.match(" ".join(reading.after(word, 2 * REACH_WORDS)) + " ")
    if label is None:
        return None
    answer = label[1] or label[2] or ""
    if _NO.match(answer):
        return "no"
    return "yes" if _YES.match(answer) else ""


def verdict_on(reading: Reading, place: int) -> Finding | None:
    """What the clause around a margin or a node says of it."""
    subject = reading.mentions[place]
    before, after = neighbours(reading, place, -1), neighbours(reading, place, 1)
    clause = (*after, *before)
    behaviours = {mention.concept.behaviour for mention in clause}
    is_precursor = "premalignant" in behaviours and "malignant" not in behaviours
    adjectives = [m for m in before[:1] if reading.between(m, subject) in ([], ["lymph"])]
    cues = [m for m in (*adjectives, *clause) if m.cue in _VERDICTS]
    for witness in (*cues, *(m for m in clause if _tells_of_tumour(m, subject))):
        if value := _testimony(reading, subject, witness):
            if is_precursor and value == "positive":
                return None  # Dysplasia at a margin does not make it positive.
            return Finding(value, reading.span(subject, witness))
    if not any(mention.cue for mention in after) and (below := _denial_below(reading, place)):
        return Finding("negative", reading.span(subject, below))
    return None


def _denial_below(reading: Reading, place: int) -> Mention | None:
    """A specimen's name with its diagnosis on the next line: 'Hilar node. No tumor seen.'"""
    subject = reading.mentions[place]
    below = reading.sentences.get(subject.sentence + 1, [])
    is_name = len(reading.before(subject.first, 8)) < 8 and not subject.negated
    if not is_name or len(below) < 2 or below[0].cue not in ("denies", "negative for"):
        return None
    is_all = all(m.cue or is_cancer(m) or m.concept.name == "metastasis" for m in below)
    opens_line = not reading.before(below[0].first, 1)
    return below[1] if is_all and opens_line and not below[1].cue else None


def _tells_of_tumour(mention: Mention, subject: Mention) -> bool:
    """Tumour named near a margin may be well clear of it; its absence or a metastasis is plain."""
    concept = mention.concept
    if concept.name == "metastasis" and subject.concept.name == "lymph node":
        return True
    return mention.negated and is_cancer(mention)


def _testimony(reading: Reading, subject: Mention, witness: Mention) -> str:
    words = reading.words
    if _VERDICTS.get(witness.cue) == "negative":
        is_denied = words[witness.first - 1 : witness.first] == ["not"]
        is_denied |= words[witness.stop : witness.stop + 3] in ([":", "no"], [":", "no", STOP])
        return "positive" if is_denied else "negative"
    left, right = sorted((subject, witness), key=lambda mention: mention.first)
    if witness.hedged or (witness.aside and not subject.aside):
        return ""
    gap = reading.between(left, right)
    if left is subject and gap[:1] == ["from"]:  # 'The margin from the second part' is no distance.
        gap = gap[1:]
    if witness.cue and not _NEAR_MISS.isdisjoint(gap):
        return ""
    if witness.negated or subject.negated:
        return "negative"
    if witness.cue and _is_said_of_another(reading, subject, witness):
        return ""
    rest = " ".join(reading.after(right.stop, 7))
    # 'Nodal involvement is absent', also where OCR has read a label's colon as a stop.
    is_denied = bool(_DENIED.match(rest)) or words[right.stop : right.stop + 2] in _CLEAR_BELOW
    if (right is witness and is_denied) or _ZERO.match(rest):
        return "negative"
    # A form's question, such as 'Margins involved:', says only what its answer says.
    answer = answer_at(reading, right.stop)
    if answer is None:
        return "positive"
    return answer and ("positive" if answer == "yes" else "negative")


def _is_said_of_another(reading: Reading, subject: Mention, cue: Mention) -> bool:
    """'A granuloma involving a node', 'near the margin, and with perineural involvement'."""
    if cue.first > subject.first:
        return reading.words[cue.first] == "involvement" and "and" in reading.between(subject, cue)
    place = reading.last_mention(cue.first)
    actor = reading.mentions[place - 1]
    return place > 0 and actor.stop == cue.first and actor.concept.behaviour == "benign"


def neighbours(reading: Reading, place: int, step: int) -> list[Mention]:
    """The mentions on one side, nearest first, as far as the clause is about this subject."""
    mentions, subject = reading.mentions, reading.mentions[place]
    found: list[Mention] = []
    near = subject
    for other in range(place + step, place + step * REACH_WORDS, step):
        if not 0 <= other < len(mentions):
            break
        mention = mentions[other]
        gap = reading.between(*((near, mention) if step > 0 else (mention, near)))
        # A plural verb ends a long subject: 'The nodes from here, there and there are negative'.
        reach = 2 * REACH_WORDS if step > 0 and gap[-1:] in (["are"], ["were"]) else REACH_WORDS
        if mention.sentence != subject.sentence or len(gap) > reach or ";" in gap:
            break
        if mention.concept.name in SUBJECTS or mention.concept.kind == "marker":
            is_listed = _is_listed(reading, subject, found, gap, step)
            if mention.concept.name == subject.concept.name or is_listed:
                near = mention
                continue
            # The verdict next to another subject is that subject's.
            is_answer = step > 0 and found and reading.between(subject, found[-1]) == [":"]
            is_beside = not gap[1:] and gap not in ([","], ["and"])
            if found and found[-1].cue in _VERDICTS and is_beside and not is_answer:
                found.pop()
            break
        if mention.cue in ("unknown", "contrasts"):
            break
        if step < 0 and "," in gap and not found:
            break
        found.append(mention)
        near = mention
    return found


def _is_listed(
    reading: Reading, subject: Mention, passed: Sequence[Mention], gap: list[str], step: int
) -> bool:
    """Whether another subject shares this one's verdict: 'margins and nodes are clear'."""
    if any(mention.cue or mention.concept.kind != "organ" for mention in passed):
        return False
    if step < 0:
        return gap in (["and"], ["or"]) and not passed and not reading.after(subject.stop, 1)
    has_own = reading.before(subject.first, 1) in (["negative"], ["positive"], ["clear"])
    return not has_own and ("and" in gap or "," in gap or "or" in gap) and len(gap) < 6
