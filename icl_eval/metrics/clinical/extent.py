"""Reads how large a tumour is, and how deep it goes."""

import re
from collections.abc import Iterator
from itertools import takewhile

from icl_eval.metrics.clinical.diagnosis import is_tumour
from icl_eval.metrics.clinical.finding import Finding, Span
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import word_set

_NUMBER = r"\d{1,3}(?:[.,]\d{1,2})?"
_MEASUREMENT = re.compile(
    rf"(\d(?<![\d.,]\d)\d{{0,2}}(?:[.,]\d{{1,2}})?"
    rf"(?:(?: ?[cm]m)?\.? ?(?:[x\u00d7*]|by)\.? ?{_NUMBER}){{0,2}})"
    r"\.?[ -]?(cm|mm|centimet|millimet)(?:[a-z]{3,4}\b|(?![a-z2\u00b2]))",
    re.IGNORECASE,
)
_REACH_WORDS = 20
_LARGEST_MM = 500
_TUMOUR = word_set("tumor mass lesion nodule neoplasm")
_SIZE = word_set("size dimension diameter")
_DEPTH = word_set("depth thickness breslow deep thick")
# What else a report measures.
_OTHER = word_set(
    "specimen margin node nodal metastasis metastatic deposit distance fragment piece segment "
    "portion aggregate weighing weighs received within closest ellipse wall cyst polyp situ dcis "
    "additional length ink field area parenchyma globe container holds"
)
_DISTANCE = word_set("from away to of or into margin beyond below above distal proximal clear")
_REACHES = word_set(
    "invade invaded invading invasion invasive infiltrate infiltrating infiltration into through "
    "penetrate penetrating penetration extend extending extension involve involving involvement "
    "confined limited restricted reach reaching perforate perforating depth extent intramucosal "
    "breach breaching infiltrated penetrated extended involved reached perforated"
)
_STOPS_SHORT = word_set("no not without spare sparing free uninvolved near close from negative")
_DENIALS = word_set("absent not no negative none")
_NEW_CLAUSE = word_set("; but")


def measurements(reading: Reading, behaviour: str) -> tuple[Finding | None, Finding | None]:
    """The tumour's greatest dimension as a number of mm, and its thickness, as in '4 mm'."""
    sizes, depths = [], []
    for mm, span, first, stop in _measured(reading):
        before, after = reading.before(first, _REACH_WORDS), reading.after(stop, 4)
        section = reading.section_at(first)
        if section == "history" or not 0 < mm <= _LARGEST_MM:
            continue
        if _is_depth(before, after):
            depths += [(mm, span)] if section != "gross" else []
        elif _DISTANCE.isdisjoint(after[:1]) and _is_of_tumour(reading, first, stop, behaviour):
            is_labelled = not _SIZE.isdisjoint(before[-8:]) and "tumor" in before[-10:]
            sizes.append(((section != "gross", is_labelled, mm), span))
    size, depth = max(sizes, default=None), max(depths, default=None)
    return (
        Finding(f"{size[0][2]:g}", size[1]) if size else None,
        Finding(f"{depth[0]:g} mm", depth[1]) if depth else None,
    )


def _measured(reading: Reading) -> Iterator[tuple[float, Span, int, int]]:
    """Each measurement's largest number in mm, its characters and its words."""
    for found in _MEASUREMENT.finditer(reading.text):
        largest = max(float(each.replace(",", ".")) for each in re.findall(_NUMBER, found[1]))
        mm = round(largest * (10 if found[2][0] in "cC" else 1), 2)
        yield mm, found.span(), reading.word_at(found.start()), reading.word_at(found.end() - 1) + 1


def _is_depth(before: list[str], after: list[str]) -> bool:
    if "wall" in before[-5:] or "margin" in (*before[-5:], *after):
        return False
    label = takewhile(lambda word: word not in ("cm", "mm"), reversed(before[-5:]))
    is_labelled = not _DEPTH.isdisjoint(label)
    return is_labelled or (not _DEPTH.isdisjoint(after[:2]) and after[0].isalpha())


def _is_of_tumour(reading: Reading, first: int, stop: int, behaviour: str) -> bool:
    """By the noun after it, as in 'a 2 cm carcinoma', or else by the nearest one before it."""
    place, before = reading.last_mention(first), reading.before(first, _REACH_WORDS)
    lesions = {  # By word: whether it is the main lesion or, like a fibroid beside it, another.
        word: mention.concept.behaviour == behaviour
        for mention in reading.mentions[max(0, place - _REACH_WORDS) : place + 5]
        if mention.concept.kind == "type" and is_tumour(mention.concept)
        for word in range(mention.first, mention.stop)
    }
    for word, written in enumerate(reading.after(stop, 5), start=stop):
        if word in lesions or written in _TUMOUR:
            return lesions.get(word, True) and _OTHER.isdisjoint(before[-2:])
        if written in _OTHER or not written.isalpha() or written in ("in", "with", "and"):
            break
    for word in range(first - 1, first - 1 - len(before), -1):
        if word in lesions or reading.words[word] in _TUMOUR:
            return lesions.get(word, True) and "metastatic" not in reading.before(word, 4)
        if reading.words[word] in _OTHER:
            return False
    # 'Size: 2 cm' and 'It measures 2 cm' go on from the sentence before.
    is_label = not _SIZE.isdisjoint(before) or before[:1] in (["it"], ["measuring"])
    is_other = not _OTHER.isdisjoint(reading.words[max(0, first - 12) : first])
    return is_label and len(before) < 6 and ("invasive" in before or not is_other)


def deepest_layer(reading: Reading) -> Finding | None:
    """The deepest layer of its organ's wall that the tumour is said to reach."""
    reached = [m for m in reading.mentions if m.concept.kind == "layer" and _is_reached(reading, m)]
    deepest = max(reached, key=lambda mention: mention.concept.level, default=None)
    return Finding(deepest.concept.name, reading.span(deepest)) if deepest else None


def _is_reached(reading: Reading, layer: Mention) -> bool:
    if not layer.is_stated or layer.section == "gross":
        return False
    before, after = reading.before(layer.first, 12), reading.after(layer.stop, 4)
    is_spared = after[:1] in (["is"], ["are"]) and not _STOPS_SHORT.isdisjoint(after[1:3])
    if is_spared or before[-1:] == ["non"]:
        return False
    if after[:1] in (["invasion"], ["involvement"]):  # Unless it is a label, or denied after.
        return after[1:] != [":"] and _DENIALS.isdisjoint(after)
    if after[:2] in (["is", "invaded"], ["is", "involved"], ["is", "infiltrated"]):
        return True
    if not _REACHES.isdisjoint(reading.words[layer.first : layer.stop]):
        return True
    for at in range(len(before) - 1, -1, -1):
        if before[at] in _STOPS_SHORT or before[at] in _NEW_CLAUSE:
            break
        if before[at] in _REACHES:
            return _STOPS_SHORT.isdisjoint(before[max(0, at - 2) : at])
    return False
