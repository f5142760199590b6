"""Counts the lymph nodes that were examined and those that hold tumour."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical.finding import Finding, Span
from icl_eval.metrics.clinical.mentions import Mention, Reading

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = (
    {word: value for value, word in enumerate(_UNITS.split())}
    | {word: 10 * tens for tens, word in enumerate(_TENS, start=2)}
    | {"none": 0, "o": 0, "single": 1}
)
_BEFORE_WORDS, _AFTER_WORDS = 10, 24
_MOST_NODES = 150
# These read the words around a node, with a space after each, numbers as digits and nodes as @.
_N = r"(\d+) (?:\( \d+ \) )?"
_NO_UNIT = r"(?![/%] |[cm]m |x |core |block |of )"
_ADJECTIVES = r"(?:(?!of |in |and |[cm]m )[a-z]+ ){0,4}?"
_FRACTION = re.compile(
    rf"(?<![/\d] )(?<!level )(?<!grade )(?<!page )\b{_N}"
    rf"(?:/|(?:{_ADJECTIVES}@ )?(?:positive )?(?:\( )?(?:out )?of(?: a total of)?) {_N}"
    r"(?![/%] |[cm]m |core )"
)
_COUNTED = re.compile(rf"(?<![/] )(?<!level )(?<!station )(?<!part )\b{_N}{_ADJECTIVES}@ ")
_IS = r"(?:\( [^:]{0,40}?\) )?(?:: |is |are )?"
_EXAMINED = re.compile(
    r"(?:@|number|total) (?:examined|sampled|retrieved|recovered|identified|found|harvested) "
    rf"{_IS}{_N}{_NO_UNIT}|(?:total|number) (?:of )?{_ADJECTIVES}@ (?:: |is )?(\d+) {_NO_UNIT}"
    r"|@ \( (?:total of (\d+)|(\d+) (?:in )?total) \)"
)
_POSITIVE = re.compile(
    r"(?:(?:@|number|,|\d \.) "
    r"(?:positive|involved|(?:with|containing) (?:macro)?(?:metasta\w+|tumor))"
    r"(?: by| for)?(?: metastatic)?"
    r"(?: tumor| carcinoma| disease| neoplasia| malignancy| metastasis)?"
    r"|(?:positive|involved|metastatic) @) "
    rf"(?:, (?:left|right) )?{_IS}{_N}{_NO_UNIT}(?!{_ADJECTIVES}@ (?!examined))"
)
_DIGIT = re.compile(r"\d")
_WERE_EXAMINED = ("examined ", "are examined ", "were examined ")
_OF_WHICH = re.compile(
    rf"(?:,|which|these|and) {_N}(?:of which |of them )?(?:are |were |is |was )?"
    r"(?:positive|involved|contain|show|with metasta)"
)


@dataclass(frozen=True, slots=True)
class _Count:
    positive: int | None
    examined: int | None
    span: Span


def count_nodes(
    reading: Reading, verdicts: Mapping[int, str]
) -> tuple[Finding | None, Finding | None]:
    """Positive and examined nodes over all parts. `verdicts` are by a node's first word."""
    parts: list[_Count] = []
    totals: list[_Count] = []
    nodes = [m for m in reading.all_of("lymph node") if not m.aside and m.section != "gross"]
    for passage in _passages(reading, nodes):
        parts += passage.parts(verdicts)
        totals += passage.totals()
    return _choose(parts, totals, "positive"), _choose(parts, totals, "examined")


def _choose(parts: Sequence[_Count], totals: Sequence[_Count], what: str) -> Finding | None:
    """A checklist's total, else the sum over the parts."""
    if any(part.positive and part.examined for part in parts):
        parts = [part for part in parts if part.examined]  # 'The two positive nodes' are those.
    sums = []
    for counts in (totals, _without_repeats(parts)):
        given = [count for count in counts if getattr(count, what) is not None]
        values = [getattr(count, what) for count in given]
        if given:
            largest = given[values.index(max(values))]
            sums.append((_total(values) if counts is totals else sum(values), largest.span))
    if not sums:
        return None
    value, span = sums[0] if sums[0][0] else sums[-1]
    return Finding(str(value), span) if value or what == "positive" else None


def _total(values: Sequence[int]) -> int:
    """The sum, unless one value is already the sum of the rest, or all are one value repeated."""
    largest = max(values)
    return largest if sum(values) == 2 * largest or len(set(values)) == 1 else sum(values)


def _without_repeats(parts: Sequence[_Count]) -> list[_Count]:
    """Reports give their counts again in a summary, and a total beside its parts."""
    kept: list[_Count] = []
    seen = set()
    for part in parts:
        key = part.positive, part.examined
        is_common = (part.examined or 0) < (3 if part.positive else 10)  # Alike by chance.
        is_common &= part.examined is not None
        if key not in seen or is_common:
            kept.append(part)
        seen.add(key)
    largest = max(kept, key=lambda part: part.examined or 0, default=None)
    if largest is None or not largest.examined:
        return kept
    rest = [part for part in kept if part is not largest]
    positive = sum(part.positive or 0 for part in rest)
    examined = sum(part.examined or 0 for part in rest)
    if positive == (largest.positive or 0) and (examined == largest.examined or positive > 2):
        return [largest]
    return kept


def _without_breakdown(fractions: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """'5 of 20 nodes (3/8 at level 2, 2/12 at level 3)'."""
    if len(fractions) > 2 and sum(positive for positive, _ in fractions[1:]) == fractions[0][0]:
        return fractions[:1] if sum(n for _, n in fractions[1:]) <= fractions[0][1] else fractions
    return fractions


class _Passage:
    """The words around some nodes, as one string for the patterns above."""

    def __init__(self, reading: Reading, first: int, stop: int, nodes: Sequence[Mention]) -> None:
        self._reading = reading
        self._places: list[int] = []  # In the reading, of each token.
        tokens: list[str] = []
        stops = {node.first: node.stop for node in nodes}
        resume = first
        for place, word in enumerate(reading.words[first:stop], start=first):
            if place < resume:
                continue
            if place in stops:
                word, resume = "@", stops[place]
            elif word in ("i", "l") and reading.words[place + 1 : place + 2] == ["of"]:
                word = "1"  # As OCR reads it.
            elif word in _VALUES:
                value = _VALUES[word]
                if value < 10 and tokens and reading.words[self._places[-1]] in _TENS:
                    tokens[-1] = str(int(tokens[-1]) + value)
                    continue
                word = str(value)
            elif word == "-" and reading.words[place - 1] in _TENS:
                continue
            elif word[0].isdecimal() and (len(word) > 3 or "." in word):
                word = "#"  # A size or a year.
            tokens.append(word)
            self._places.append(place)
        self._text = " ".join(tokens) + " "

    def parts(self, verdicts: Mapping[int, str]) -> Iterator[_Count]:
        """'Two of nine nodes', '(2/9)', 'nine benign nodes'."""
        for sentence in re.finditer(r"(?:[^.]+|\. (?=\( \+? ?\d+ /))+", self._text):
            start, end = sentence.span()
            if "@" not in sentence[0] or not _DIGIT.search(sentence[0]):
                continue
            fractions = {
                (int(found[1]), int(found[2])): found
                for found in _FRACTION.finditer(self._text, start, end)
                if int(found[1]) <= int(found[2]) <= _MOST_NODES and int(found[2])
            }
            for positive, examined in _without_breakdown(list(fractions)):
                found = fractions[positive, examined]
                node = self._text.find("@", found.start(), end)
                node = node if node >= 0 else self._text.rfind("@", start, end)
                # 'Five of five nodes are negative'.
                is_clear = positive == examined and verdicts.get(self._place(node)) == "negative"
                yield _Count(0 if is_clear else positive, examined, self._span(found))
            if not fractions:
                yield from self._counted(start, end, verdicts)

    def _counted(self, start: int, end: int, verdicts: Mapping[int, str]) -> Iterator[_Count]:
        for found in _COUNTED.finditer(self._text, start, end):
            number, span = int(found[1]), self._span(found)
            verdict = verdicts.get(self._place(found.end() - 2))
            if some := _OF_WHICH.search(self._text, found.end(), end):
                yield _Count(int(some[1]), number, span)
            elif verdict == "negative" and number:
                yield _Count(0, number, span)
            elif self._text.startswith(_WERE_EXAMINED, found.end()):
                yield _Count(None, number, span)
            elif verdict == "positive":
                is_all = self._text.endswith("all ", 0, found.start())
                yield _Count(number, number if is_all else None, span)

    def totals(self) -> Iterator[_Count]:
        """'Number of nodes examined: 9. Number involved: 2.'"""
        if not _DIGIT.search(self._text):
            return
        for found in _EXAMINED.finditer(self._text):
            yield _Count(None, int(next(filter(None, found.groups()))), self._span(found))
        for found in _POSITIVE.finditer(self._text):
            yield _Count(int(found[1]), None, self._span(found))

    def _place(self, offset: int) -> int:
        return self._places[self._text.count(" ", 0, offset)]

    def _span(self, found: re.Match[str]) -> Span:
        first, last = self._place(found.start()), self._place(found.end() - 1)
        return self._reading.starts[first], self._reading.ends[last]


def _passages(reading: Reading, nodes: Sequence[Mention]) -> Iterator[_Passage]:
    start = 0
    for at, node in enumerate(nodes, start=1):
        if at == len(nodes) or nodes[at].first - node.stop > _BEFORE_WORDS + _AFTER_WORDS:
            first = max(0, nodes[start].first - _BEFORE_WORDS)
            yield _Passage(reading, first, node.stop + _AFTER_WORDS, nodes[start:at])
            start = at
