"""Reads the TNM stage, and the codes R, L and V that go with it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Reading

# OCR reads 1 as I or l, and 0 as O. A letter after a space is no article: 'pT2 a small tumour'.
_LETTER = r"(?:[a-dA-D]| [a-cA-C](?![A-Z]| [A-Z]{2}| ?[a-z]{2}|[.)] ?\w)| [bc](?= )| ?\([a-c]\))?"
_T = re.compile(
    r"T\s?(?:[Ss]tage(?::| of) )?"
    rf"(?P<value>is|[0-4]{_LETTER}[12]?(?:mic?)?|a|(?<=pT)[Il][a-c]?)"
    r"(?=[pc]?N|[LVR][0-2O]|[^A-Za-z0-9]|$)"
)
# Apart from _T, since a pattern that opens with a letter is found ten times faster.
_BEFORE_T = re.compile(r"(?<![A-Za-z0-9])([yr]?[pP]|y|)\s?$")
_N_VALUE = (
    rf"(?P<value>[0-3](?:mic?|{_LETTER})|[Oo]|[Il][a-c]?)(?=[pc]?M|sn|[LVR][0-2O]|[^A-Za-z0-9]|$)"
)
_PN = re.compile(r"p(?:(?<!\wp) )?N\s?" + _N_VALUE)
_N_AFTER_T = re.compile(
    r"(?:\s?\(\w{1,4}\))?[\s,;.:/]{0,3}"
    r"(?!N[Oo] (?![pc]?M[Xx01Oo]\b)[A-Za-z])"  # The word 'no'.
    r"[pP]?N\s?(?:[Ss]tage(?::| of) )?(?:[Xx]|" + _N_VALUE + ")"
)
_M = re.compile(
    r"(?:p|(?P<n>N ?[0-3xXO][a-c]?[\s,;/]{0,2}))M\s?(?P<value>[0O]|1[a-d]?)(?![a-z0-9])"
)
_STAGE_WORD = re.compile(
    r"stag|tnm|ajcc|primary tumou?r|classif|pathological [tn]\b", re.IGNORECASE
)
_LONE_N = re.compile(r"N(?<![A-Za-z0-9]N)(?=[0-3])" + _N_VALUE)
_BY_IMAGING = (
    r"clinical(?:ly)?|imaging|radiolog\w+|mri?|ct|pet|eus|ultrasound|scan|palpation|"
    r"(?:rectal|physical) exam\w*"
)
_CLINICAL_BEFORE = re.compile(rf"(?i:\b(?:{_BY_IMAGING})\b(?:(?!patholog)[^.;])*)$|\bcT\w+\W*$")
_CLINICAL_AFTER = re.compile(
    rf"(?: ?[NM][0-3x]\w?){{0,2}}\W+(?:(?:on|by|at|per) (?:\w+ )?)?"
    rf"(?:{_BY_IMAGING})\b(?! ?[:.]? ?M)",
    re.IGNORECASE,
)
_RESIDUAL = re.compile(
    r"([RLVrlv])(?:(?<=[RLV])(?<![A-NP-WYZe-z].)|(?<!\w.)(?=\d))"
    r"-? ?([0-2O])(?=[RLV][0-2OX]|[^A-Za-z0-9]|$)"
)
_BEFORE_RESIDUAL = re.compile(
    r"(?:(?:p[TN]|\b[TN]) ?[0-4OX]|\bp[tn][0-4])(?:(?![a-z]{5})[^:])*$"
    r"|(?i:residual tumou?r|r.classification|resection(?: status)?|margins?)"
    r"(?: is)?\W{1,4}(?:\(R\)\W*)?$"
)
# Elsewhere, R1 and L2 are cassettes, stations of nodes and vertebrae.
_ITEM_BEFORE = re.compile(r"(?:oma|G[1-4]|grade [1-4]|[LVR][0-2])[.,;] $", re.IGNORECASE)
_AFTER_RESIDUAL = re.compile(r"\)?[ -](?:resection|excision)", re.IGNORECASE)
# The letters of codes in text that was put in lower case: pt2n1mx.
_LOWER_CASE = re.compile(
    r"\b(y?p?)t(?=is\b|[0-4])|(?:(?<=[0-4])|(?<=[0-4][a-d])|\b)(p?)n(?=[0-3x])|(?<=[0-3x])m(?=[01x])"
)
_SPACING = str.maketrans("", "", " ()")
_MISREAD = str.maketrans("OoIl", "0011")


def stage_codes(reading: Reading) -> tuple[list[Finding], list[Finding]]:
    """Every pT and every pN. A bare T2 counts only beside an N or a word about staging."""
    text = _with_capitals(reading.text)
    tumours, nodes = [], {}
    for t in _T.finditer(text):
        if not (prefix := _BEFORE_T.search(text, max(0, t.start() - 3), t.start())):
            continue
        n = _N_AFTER_T.match(text, t.end())
        start = prefix.start() if prefix[1] else t.start()
        is_stage = prefix[1] or n or _follows_stage_word(text, start)
        if is_stage and _is_pathological(reading, start, (n or t).end()):
            tumours.append(_code("pT", t, start))
            if n and n["value"]:
                nodes[n.end()] = _code("pN", n, n.start() + n[0].index("N"))
    for n in (*_PN.finditer(text), *_LONE_N.finditer(text)):
        is_stage = n[0][0] == "p" or _follows_stage_word(text, n.start())
        if is_stage and _is_pathological(reading, *n.span()):
            nodes[n.end()] = _code("pN", n, n.start())
    return tumours, [nodes[end] for end in sorted(nodes)]


def metastasis_codes(reading: Reading) -> list[Finding]:
    """Every pM. A bare M1 counts only after an N."""
    if "pMX" in reading.text:  # Beside it, a pM1 is a line of a printed form.
        return []
    codes = _M.finditer(_with_capitals(reading.text))
    return [
        _code("pM", m, m.end("n") if m["n"] else m.start())
        for m in codes
        if _is_pathological(reading, *m.span())
    ]


def residual_codes(reading: Reading) -> Iterator[Finding]:
    """R (tumour left behind), L (in lymphatics) and V (in veins), as in 'pT3 pN1 L1 V0 R0'."""
    text = reading.text
    for code in _RESIDUAL.finditer(text):
        before = text[max(0, code.start() - 45) : code.start()]
        is_item = _ITEM_BEFORE.search(before) and text[code.end() : code.end() + 1] in ".,;)"
        if is_item or _BEFORE_RESIDUAL.search(before) or _AFTER_RESIDUAL.match(text, code.end()):
            yield Finding(code[1].upper() + code[2].translate(_MISREAD), code.span())


def _with_capitals(text: str) -> str:
    if not text.islower():
        return text
    return _LOWER_CASE.sub(lambda code: code[0][:-1] + code[0][-1].upper(), text)


def _is_pathological(reading: Reading, start: int, end: int) -> bool:
    """Not from the history, nor staged by examination or imaging."""
    if reading.is_history(start):
        return False
    if "p" in reading.text[start:end].lower():
        return True
    before = reading.text[max(0, start - 45) : start]
    return not (_CLINICAL_BEFORE.search(before) or _CLINICAL_AFTER.match(reading.text, end))


def choose_code(codes: Sequence[Finding]) -> Finding | None:
    """The most repeated code, else the higher pT. None from a printed list of all categories."""
    counts = Counter(code.value[:3] for code in codes)
    if not counts or (max(counts.values()) == 1 and len(counts) > 2):
        return None
    number = max(counts, key=lambda code: (counts[code], code if "pT0" <= code <= "pT4" else ""))
    found = [code for code in codes if code.value.startswith(number)]
    values = Counter(code.value for code in found)
    return max(found, key=lambda code: (len(code.value) > 3, values[code.value], len(code.value)))


def is_misread(reading: Reading, pt: Finding, organ: str) -> bool:
    """A removed prostate has no pT1, so there OCR's 'pTIb' is some other number."""
    return organ == "prostate" and pt.value[2] == "1" and "1" not in reading.text[slice(*pt.span)]


def _follows_stage_word(text: str, offset: int) -> bool:
    return _STAGE_WORD.search(text, max(0, offset - 40), offset) is not None


def _code(letter: str, match: re.Match[str], start: int) -> Finding:
    value = match["value"]
    value = value[0].translate(_MISREAD) + value[1:].lower().translate(_SPACING).replace(
        "mic", "mi"
    )
    return Finding(letter + value, (start, match.end()))
