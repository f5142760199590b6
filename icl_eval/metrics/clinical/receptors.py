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


def receptor_statuses(reading: Reading) -> dict[str, Finding]:
    results: dict[str, list[tuple[Mention, _Result]]] = {}
    for marker, result in _results(reading):
        results.setdefault(marker.concept.name, []).append((marker, result))
    statuses = {name: _settle(found, reading) for name, found in results.items()}
    for mention in reading.mentions:
        if mention.concept.name == "triple negative" and not (mention.negated or mention.aside):
            return dict.fromkeys(RECEPTORS, Finding("negative", reading.span(mention))) | statuses
    return statuses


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
    criteria = {mention.sentence for mention in mentions if mention.cue == "criteria"}
    used = -1  # In 'ER positive PR negative', the first result is not also PR's.
    for first, stop in _marker_lists(reading):
        markers = mentions[first:stop]
        before = _result_before(reading, first, used)
        after = list(_results_after(reading, stop - 1))
        if before and after and after[0].first - markers[-1].stop > 1:
            after = [result for result in after if result.by_hybridization]
        if after:
            used = after[0].first
        for marker in markers:
            is_supposed = marker.hedged or (marker.aside and marker.section != "history")
            if marker.concept.name not in RECEPTORS or marker.sentence in criteria or is_supposed:
                continue
            if before and not (after and marker is markers[-1] and not after[0].by_hybridization):
                yield marker, before
            if not before or marker is markers[-1]:
                yield from ((marker, result) for result in after)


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
    if cue.cue == "denies" and reading.words[cue.first] != "not":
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
        if stops > _REACH_STOPS or (mention and _changes_subject(mention, marker, nearby, words)):
            break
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
        elif mention and result.first - stain.stop <= 2 and words[stain.first][0] in "<0123456789":
            stain = result  # The pathologist's word outranks our reading of the number.
    yield from [stain] if stain else []


def _changes_subject(
    mention: Mention, marker: Mention, nearby: dict[int, Mention], words: list[str]
) -> bool:
    if mention.cue in ("unknown", "criteria", "supposes") or mention.cue.endswith("heading"):
        return words[mention.first] != "interpretation"
    if mention.cue.endswith(" for"):  # In 'negative for X' the result is X's.
        subject = nearby.get(mention.stop)
        return subject is not None and subject.concept.name != marker.concept.name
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
    word, is_her2 = words[place], marker.concept.name == "HER2"
    if mention and mention.cue in _RESULTS:
        return _Result(
            _RESULTS[mention.cue], place, mention.stop, mention.cue.endswith("amplified")
        )
    following = words[place + 1] if place + 1 < len(words) else STOP
    if word in ("+", "-") and words[marker.stop : place] in ([], ["("]):
        is_joined = following in _RESULTS  # 'HER2- positive'.
        return (
            None
            if is_joined
            else _Result("positive" if word == "+" else "negative", place, place + 1)
        )
    if not word[0].isdecimal():
        return None
    before = [earlier for earlier in words[max(marker.stop, place - 4) : place] if earlier != ":"]
    if not is_her2:
        if following != "%" or (
            before[-1:] in (["<"], ["than"]) and ">" not in before and float(word) > 1
        ):
            return None
        is_below = float(word) < _POSITIVE_PERCENT or before[-1:] == ["<"] or "less" in before
        return _Result("negative" if is_below else "positive", place, place + 2)
    if "ratio" in before and "." in word and not {"<", ">"} & set(before):
        value = "positive" if float(word) >= _AMPLIFIED_RATIO else "negative"
        return _Result(value, place, place + 1, True)
    is_score = following == "+" or before[-1:] in (["score"], ["+"]) or (word == "0" and not before)
    is_range = place > marker.stop and words[place - 1] in ("0", "to")
    if word in _HER2_SCORES and is_score and not is_range and following not in ("%", "to", "3"):
        return _Result(_HER2_SCORES[word], place, place + 1 + (following == "+"))
    return None
