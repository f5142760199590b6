"""Reads the side of a report's main lesion."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile

from icl_eval.metrics.clinical.diagnosis import gravest
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import word_set

_SIDES = {
    **dict.fromkeys(("left", "lt", "lul", "lll"), "left"),
    **dict.fromkeys(("right", "rt", "rul", "rml", "rll"), "right"),
    **dict.fromkeys(("bilateral", "bilaterally", "both"), "bilateral"),
}
_MIDLINE = ("uterus", "cervix", "bladder", "esophagus", "stomach", "pancreas", "rectum")
_INITIALS = {"l": "left", "r": "right"}
_SIDE_WORDS = {*_SIDES, *_INITIALS}
_PAIRED_PARTS = word_set("lobe side sided hemisphere")
_SIDE_REACH_WORDS = 5
_LABEL_REACH_WORDS = 40
_NODAL = word_set("node nodal lymph neck axillary axilla sentinel margin")


def choose_side(
    reading: Reading, types: Sequence[Mention], organ: str, pt: Finding | None
) -> Finding | None:
    """The side of the main lesion: of its specimen, if the report has several."""
    if organ == "prostate" and pt and pt.value == "pT2c":  # Which is defined as both lobes.
        return Finding("bilateral", pt.span)
    sides = list(_sides(reading, organ))
    for word, finding in sides:
        if "laterality" in reading.words[max(0, word - 3) : word]:
            return finding
    votes: dict[str, list[Finding]] = {}
    words = [word for word, _ in sides]
    for lesion in gravest(types):
        if lesion.section not in ("gross", "history") and (
            near := _nearest(reading, lesion, words)
        ):
            for at in near:
                votes.setdefault(sides[at][1].value, []).append(sides[at][1])
    if not votes:
        for _, finding in sides:
            votes.setdefault(finding.value, []).append(finding)
        return max(votes.values(), key=len)[0] if votes else None
    if len(votes) == 1 or "bilateral" in votes:
        return votes.get("bilateral", next(iter(votes.values())))[0]
    fewer, more = sorted(votes.values(), key=len)
    return more[0] if len(more) > 2 * len(fewer) else Finding("bilateral", more[0].span)


def _nearest(reading: Reading, lesion: Mention, words: Sequence[int]) -> range:
    """Of the words for a side: those just before or after the lesion, else its specimen's."""
    place = bisect_left(words, lesion.first)
    start = lesion.first - len(reading.before(lesion.first, _LABEL_REACH_WORDS))
    if place and words[place - 1] >= start:
        return range(place - 1, place)
    end = lesion.stop + len(reading.after(lesion.stop, _LABEL_REACH_WORDS // 2))
    if place < len(words) and words[place] < end:
        return range(place, place + 1)
    is_near = place and lesion.first - words[place - 1] <= _LABEL_REACH_WORDS
    return range(place - 1, place) if is_near else range(0)


def _sides(reading: Reading, organ: str) -> Iterator[tuple[int, Finding]]:
    """Each word for a side that is said of this organ, and its place."""
    for place in reading.places_of(_SIDE_WORDS):
        word = reading.words[place]
        before = reading.before(place, _SIDE_REACH_WORDS)
        after = reading.after(place + 1, _SIDE_REACH_WORDS)
        owner = _owner(reading, place, before, after)
        side = _SIDES.get(word)
        if side is None:  # An initial is a side only in 'Testis (L)' and 'L breast'.
            is_beside = owner and (owner.first == place + 1 or before[-1:] == ["("])
            if not (is_beside and after[:1] != ["/"] and owner and not owner.concept.is_hint):
                continue
            side = _INITIALS[word]
        elif word == "both" and not (owner and owner.first == place + 1):
            if _PAIRED_PARTS.isdisjoint(after[:2]):
                continue
        elif after[:1] in (["behind"], ["in"]):
            continue
        if {"left", "right"} <= {*before[-2:], word} or {"left", "right"} <= {word, *after[:2]}:
            side = "bilateral" if {"and", "/"} & {*before[-1:], *after[:1]} else side
        if organ != "lymph node" and not _NODAL.isdisjoint(takewhile(":".__ne__, after[:3])):
            continue
        if organ in _MIDLINE and not (
            owner and owner.concept.name == organ and owner.first > place
        ):
            continue  # There, a side is that of the tubes, the ureters or the nodes.
        if owner is None or organ in (owner.concept.name, owner.concept.organ):
            yield place, Finding(side, (reading.starts[place], reading.ends[place]))


def _owner(reading: Reading, word: int, before: list[str], after: list[str]) -> Mention | None:
    """The organ or operation that a side is said of: 'left kidney', else 'kidney, left'."""
    place = reading.last_mention(word)
    near = [
        mention
        for mention in reading.mentions[max(0, place - 2) : place + 4]
        if mention.concept.kind == "organ" or mention.concept.organ
    ]
    reach = next((at for at, each in enumerate(after) if each in ",:;)"), len(after))
    ahead = (m for m in near if m.stop > word and m.first <= word + reach)
    behind = (m for m in reversed(near) if word - len(before) < m.stop <= word)
    return next(ahead, None) or next(behind, None)
