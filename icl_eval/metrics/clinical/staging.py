"""Reads the coded findings: Gleason score, pT and pN."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Reading

_GLEASON = re.compile(r"gleason", re.IGNORECASE)
_PATTERNS = re.compile(r"(?<![\d.])([1-5])\s{0,2}\+\s{0,2}([1-5])(?!\d)")
_NAMED_PATTERNS = re.compile(
    r"primary\D{0,30}([1-5])\b\D{0,40}?secondary\D{0,30}([1-5])\b", re.IGNORECASE
)
_TOTAL = re.compile(r"[^\d.]{0,25}?\b(10|[6-9])\b(?!\s?%|\.\d)")
_GLEASON_CHARACTERS = 110

# OCR reads 1 as I or l, and 0 as O.
_T = re.compile(
    r"(?<![A-Za-z0-9])(?P<prefix>[yr]?[pP]|y|)\s?T\s?(?P<value>is|[0-4][a-dA-D]?[12]?(?:mic?)?|"
    r"(?<=pT)(?:a|[Il][a-c]?))(?=[pc]?N|[^A-Za-z0-9]|$)"
)
_N_VALUE = r"(?P<value>[0-3](?:mic?|[a-cA-C])?|[Oo]|[Il][a-c]?)(?=[pc]?M|sn|[^A-Za-z0-9]|$)"
_PN = re.compile(r"pN\s?" + _N_VALUE)
_N_AFTER_T = re.compile(
    r"(?:\s?\(\w{1,3}\))?[\s,;.:/]{0,3}"
    r"(?!N[Oo] (?![pc]?M[Xx01Oo]\b)[A-Za-z])"  # The word 'no'.
    r"[pP]?N\s?(?:[Xx]|" + _N_VALUE + ")"
)
_STAGE_WORD = re.compile(r"stag|tnm|ajcc|primary tumou?r|classif", re.IGNORECASE)
_LONE_N = re.compile(r"(?<![A-Za-z0-9])N(?=[0-3])" + _N_VALUE)
# The letters of codes in text that was put in lower case: pt2n1mx.
_LOWER_CASE = re.compile(
    r"\b(y?p?)t(?=is\b|[0-4])|(?:(?<=[0-4])|(?<=[0-4][a-d])|\b)(p?)n(?=[0-3x])|(?<=[0-3x])m(?=[01x])"
)
_MISREAD = str.maketrans("OoIl", "0011")


def gleason_scores(reading: Reading) -> Iterator[Finding]:
    """'3+4', or '7' where only the total is given."""
    text = reading.text
    for word in _GLEASON.finditer(text):
        if reading.is_history(word.start()):
            continue
        reach = word.end() + _GLEASON_CHARACTERS
        pair = _PATTERNS.search(text, word.end(), reach) or _NAMED_PATTERNS.search(
            text, max(0, word.start() - 10), reach
        )
        if pair:
            yield Finding(f"{pair[1]}+{pair[2]}", (min(word.start(), pair.start()), pair.end()))
        elif total := _TOTAL.match(text, word.end(), reach):
            yield Finding(total[1], (word.start(), total.end()))


def gleason_total(score: str) -> int:
    return sum(map(int, score.split("+")))


def choose_gleason(reading: Reading) -> Finding | None:
    """The highest score, which is the one that guides treatment."""
    scores = gleason_scores(reading)
    return max(
        scores, key=lambda s: (gleason_total(s.value), "+" in s.value, s.value), default=None
    )


def stage_codes(reading: Reading) -> tuple[list[Finding], list[Finding]]:
    """Every pT and every pN. A bare T2 counts only beside an N or a word about staging."""
    text = reading.text
    if text.islower():
        text = _LOWER_CASE.sub(lambda code: code[0][:-1] + code[0][-1].upper(), text)
    tumours, nodes = [], {}
    for t in _T.finditer(text):
        n = _N_AFTER_T.match(text, t.end())
        is_stage = t["prefix"] or n or _follows_stage_word(text, t.start())
        if is_stage and not reading.is_history(t.end() - 1):
            tumours.append(_code("pT", t, t.start() + t[0].startswith(" ")))
            if n and n["value"]:
                nodes[n.end()] = _code("pN", n, n.start() + n[0].index("N"))
    for n in (*_PN.finditer(text), *_LONE_N.finditer(text)):
        is_stage = n[0][0] == "p" or _follows_stage_word(text, n.start())
        if is_stage and not reading.is_history(n.start()):
            nodes[n.end()] = _code("pN", n, n.start())
    return tumours, [nodes[end] for end in sorted(nodes)]


def choose_code(codes: Sequence[Finding]) -> Finding | None:
    """The most repeated code, and none from a printed list of all the categories."""
    counts = Counter(code.value for code in codes)
    if not counts:
        return None
    value, times = counts.most_common(1)[0]
    if times == 1 and len({code[:3] for code in counts}) > 2:
        return None
    return max((c for c in codes if c.value.startswith(value)), key=lambda c: len(c.value))


def _follows_stage_word(text: str, offset: int) -> bool:
    return _STAGE_WORD.search(text, max(0, offset - 40), offset) is not None


def _code(letter: str, match: re.Match[str], start: int) -> Finding:
    value = match["value"]
    value = value[0].translate(_MISREAD) + value[1:].lower().replace("mic", "mi")
    return Finding(letter + value, (start, match.end()))
