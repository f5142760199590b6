"""Reads ER, PR and HER2 results, and leaves scoring criteria and pending tests alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import STOP

RECEPTORS = ("ER", "PR", "HER2")
_RESULTS = {
    "positive": "positive",
    "positive for": "positive",
    "amplified": "positive",
    "negative": "negative",
    "negative for": "negative",
    "not amplified": "negative",
    "absent": "negative",
    "equivocal": "equivocal",
}
_HER2_SCORES = {"0": "negative", "1": "negative", "2": "equivocal", "3": "positive"}
_IN_A_LIST = frozenset({"and", "or", "nor", ",", "/", "(", ")", "receptor", "protein"})
_CHANGES_OF_SUBJECT = ("unknown", "criteria", "supposes", "history heading", "gross heading")
_REACH_WORDS = 22
_REACH_STOPS = 2  # OCR puts stops between a test and its result.
_AMPLIFIED_RATIO = 2.0  # HER2 to chromosome 17, as in the ASCO/CAP guideline.
_POSITIVE_PERCENT = 1.0


@dataclass(frozen=True, slots=True)
class _Result:
    value: str
    first: int  # Its words.
    stop: int
    by_hybridization: bool = False


def marker_statuses(reading: Reading) -> dict[str, Finding]:
    """The result of each stain, receptor or not."""
    results: dict[str, list[tuple[Mention, _Result]]] = {}
    for marker, result in _results(reading):
        results.setdefault(marker.concept.name, []).append((marker, result))
    statuses = {name: _settle(found, reading) for name, found in results.items()}
    for mention in reading.mentions:
        if mention.concept.name == "triple negative" and not (mention.negated or mention.aside):
            return dict.fromkeys(RECEPTORS, Finding("negative", reading.span(mention))) | statuses
    return statuses


def every_result(reading: Reading) -> Iterator[tuple[str, str]]:
    """Each marker's name with each result that is given for it, receptor or not."""
    return ((marker.concept.name, result.value) for marker, result in _results(reading))


def _settle(found: Sequence[tuple[Mention, _Result]], reading: Reading) -> Finding:
    """This specimen before the history, a verdict before equivocal, hybridization before stain."""

    def rank(pair: tuple[Mention, _Result]) -> tuple[bool, bool, bool]:
        marker, result = pair
        return not marker.aside, result.value != "equivocal", result.by_hybridization

    top = max(map(rank, found))
    found = [pair for pair in found if rank(pair) == top]
    value = Counter(result.value for _, result in found).most_common(1)[0][0]
    marker, result = next(pair for pair in found if pair[1].value == value)
    first, stop = min(marker.first, result.first), max(marker.stop, result.stop)
    return Finding(value, (reading.starts[first], reading.ends[stop - 1]))


def _results(reading: Reading) -> Iterator[tuple[Mention, _Result]]:
    mentions = reading.mentions
    about_markers = {mention.sentence for mention in mentions if mention.concept.kind == "marker"}
    criteria = {number for number in about_markers if _is_criteria(reading.sentences[number])}
    used = -1  # In 'ER positive PR negative', the first result is not also PR's.
    for first, stop in _marker_lists(reading):
        markers = mentions[first:stop]
        before = _result_before(reading, first, used)
        after = list(_results_after(reading, stop - 1))
        is_denied = first > 0 and mentions[first - 1].cue == "denies"  # 'Not HER2 positive'.
        if before and after and (is_denied or _leads_next(reading, after[0], markers[-1])):
            after = [result for result in after if result.by_hybridization]
        if after:
            used = after[0].first
        for marker in markers:
            is_supposed = marker.hedged or (marker.aside and marker.section != "history")
            if marker.sentence in criteria or is_supposed:
                continue
            if before and not (after and marker is markers[-1] and not after[0].by_hybridization):
                yield marker, before
            if not before or marker is markers[-1]:
                yield from ((marker, result) for result in after)


def _leads_next(reading: Reading, result: _Result, marker: Mention) -> bool:
    """Whether a result stands apart from the marker before it: 'positive ER and negative PR'."""
    gap = reading.words[marker.stop : result.first]
    return len(gap) > 1 or gap in ([","], ["and"])


def _is_criteria(sentence: Sequence[Mention]) -> bool:
    """Worded as a rule, or a legend: every possible result, and one marker at most."""
    cues = {mention.cue for mention in sentence}
    if cues.issuperset(("positive", "negative", "equivocal")) and "hybridization" not in cues:
        markers = {m.concept.name for m in sentence if m.concept.kind == "marker"}
        return len(markers) <= 1 or "criteria" in cues
    return "criteria" in cues


def _marker_lists(reading: Reading) -> Iterator[tuple[int, int]]:
    """Runs of markers that share a result, such as 'ER and PR', as ranges of mentions."""
    mentions = reading.mentions
    first = None
    for place, mention in enumerate(mentions):
        if mention.concept.kind != "marker":
            continue
        first = place if first is None else first
        following = mentions[place + 1] if place + 1 < len(mentions) else None
        if not (
            following
            and following.concept.kind == "marker"
            and _IN_A_LIST.issuperset(reading.between(mention, following))
        ):
            yield first, place + 1
            first = None


def _result_before(reading: Reading, place: int, used: int) -> _Result | None:
    """'Negative for HER2', 'no estrogen receptors'."""
    if not place:
        return None
    cue, marker = reading.mentions[place - 1], reading.mentions[place]
    gap = reading.between(cue, marker)
    if gap not in ([], ["both"], ["of"], ["for"]):
        return None
    if cue.cue == "denies":
        return _Result("negative", cue.first, cue.stop)
    is_answer = cue.first == used or reading.words[cue.first - 1 : cue.first] == [":"]
    if cue.cue in _RESULTS and (cue.cue.endswith(" for") or not is_answer):
        value = "negative" if cue.negated else _RESULTS[cue.cue]
        return _Result(value, cue.first, cue.stop, cue.cue.endswith("amplified"))
    return None


def _results_after(reading: Reading, place: int) -> Iterator[_Result]:
    """The first result after a marker, and for HER2 the hybridization that may settle it."""
    words, marker = reading.words, reading.mentions[place]
    is_her2 = marker.concept.name == "HER2"
    nearby = {m.first: m for m in reading.mentions[place + 1 : place + 1 + _REACH_WORDS]}
    stain: _Result | None = None
    hybridization = False
    stops = 0
    for word in range(marker.stop, min(len(words), marker.stop + _REACH_WORDS)):
        stops += words[word] == STOP
        mention = nearby.get(word)
        if mention and _changes_subject(mention, marker, nearby):
            break
        # A synoptic block puts other lines between its title and its interpretation.
        if stops > _REACH_STOPS and words[word - 2 : word] != ["interpretation", ":"]:
            continue
        if mention and mention.cue == "hybridization":
            hybridization = True
        result = _result_at(words, word, mention, marker)
        if result is None:
            continue
        if is_her2 and (hybridization or result.by_hybridization or _by_probe(result, nearby)):
            yield from [stain] if stain else []
            yield _Result(result.value, result.first, result.stop, True)
            return
        if stain is None:
            stain = result
        elif is_her2 and not mention and result.value == "equivocal" and not stops:
            stain = result  # 'Weakly positive (2+)' is equivocal.
        elif mention and not words[stain.first].isalpha() and result.first - stain.stop <= 5:
            stain = result  # The pathologist's word outranks our reading of a number or a sign.
        elif mention and result.value != stain.value and _are_tick_boxes(stain, result, words):
            return
    yield from [stain] if stain else []


def _are_tick_boxes(one: _Result, other: _Result, words: list[str]) -> bool:
    """A form's 'Negative  Positive', whose tick OCR has lost."""
    gap = words[one.stop : other.first]
    return len(gap) <= 1 and not {STOP, ",", ";", "("} & set(gap)


def _changes_subject(mention: Mention, marker: Mention, nearby: dict[int, Mention]) -> bool:
    if mention.cue in _CHANGES_OF_SUBJECT:
        return True
    if mention.cue.endswith(" for"):  # In 'negative for X' the result is X's.
        subject = nearby.get(mention.stop)
        if subject is None:
            return mention.sentence != marker.sentence
        return subject.concept.name != marker.concept.name
    if mention.concept.kind == "marker":
        return mention.concept.name != marker.concept.name
    return mention.concept.name in ("margin", "lymph node", "lymphovascular invasion")


def _by_probe(result: _Result, nearby: dict[int, Mention]) -> bool:
    """'Negative by FISH'."""
    method = nearby.get(result.stop + 1)
    return method is not None and method.cue == "hybridization" and result.stop - result.first == 1


def _result_at(
    words: list[str], place: int, mention: Mention | None, marker: Mention
) -> _Result | None:
    word = words[place]
    if mention and mention.cue in _RESULTS:
        return _Result(
            _RESULTS[mention.cue], place, mention.stop, mention.cue.endswith("amplified")
        )
    if word in ("+", "-") and words[marker.stop : place] in ([], ["("]):
        return _Result("positive" if word == "+" else "negative", place, place + 1)
    if not word[0].isdecimal():
        return None
    before = [earlier for earlier in words[max(marker.stop, place - 4) : place] if earlier != ":"]
    following = words[place + 1] if place + 1 < len(words) else STOP
    if marker.concept.name == "HER2":
        return _her2_number(word, before, following, place)
    if following != "%":
        return None
    is_ceiling = before[-1:] == ["<"] or before[-2:] == ["less", "than"]
    if is_ceiling and float(word) > _POSITIVE_PERCENT:
        return None  # 'Under 10%' lies on both sides of the threshold.
    is_below = is_ceiling or float(word) < _POSITIVE_PERCENT
    return _Result("negative" if is_below else "positive", place, place + 2)


def _her2_number(number: str, before: list[str], following: str, place: int) -> _Result | None:
    if "ratio" in before and "." in number and not {"<", ">"} & set(before):
        value = "positive" if float(number) >= _AMPLIFIED_RATIO else "negative"
        return _Result(value, place, place + 1, by_hybridization=True)
    is_score = (
        following == "+" or before[-1:] in (["score"], ["+"]) or (number, before) == ("0", [])
    )
    is_scale = before[-1:] in (["0"], ["to"]) or following in ("to", "3")  # '0-3+'.
    if number in _HER2_SCORES and is_score and not is_scale and following != "%":
        return _Result(_HER2_SCORES[number], place, place + 1 + (following == "+"))
    return None
