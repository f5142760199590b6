"""Reads any text as the words that carry its meaning, each with the verdict passed on it.

The clinical lexicon knows a few hundred findings; a summary can turn any phrase round.
"""

import re
from dataclasses import dataclass
from typing import Literal


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STEM_LETTERS = 6
# What any summary says, whatever its source.
_FILLER = _words("""
    a about according across additional additionally all along also although among an analysis
    and any appear appears approximately are area areas as assessed assessment associated at
    based be been being between both but by can case characteristics characterized
    classification classified clinical concerning conducted confirm confirmed confirming
    confirms considered consistent containing contains could definitive demonstrate demonstrated
    described despite details diagnosed diagnoses diagnosis diameter did dimension disease do
    does due during each either evaluated evaluation examination examined exhibit exhibited
    exhibiting exhibits features final finding findings following for from further furthermore
    grams greatest had has have having highlights highly histological however in include
    included includes including indicate indicated indicates indicating indicative into is it
    its largest located may measure measured measures measuring more most multiple notable
    notably noting of old on one or other out overall pathologic pathological pathology patient
    performed potential presented presents regarding region regions remain remains report
    reported results reveal revealed revealing reveals sample sampled samples several show
    showcasing showed showing shows sides significant signs size some specific specifically
    specimen specimens staged staging status such suggest suggesting suggests summary surgical
    surrounding taken tested testing tests that the their there these they this those tissue
    tissues to total type underwent up various was weighing weighs were when where which while
    with within year
""")
_TOKEN = re.compile(
    r"[^\W\d_][^\W_]*|[.;:,](?!\d)|"
    r"(?<![\d/.])\d\d?(?= ?(?:/|of |out of ) ?\d)|(?<=: )0\b(?![.,]\d)"  # Counts of nodes.
)
# OCR puts a full stop at the end of each line, and a PDF a line break in place of one.
_FALSE_STOP = re.compile(
    r"\.(?=\s+[a-z](?!/))|(?<=:)\.|(?i:\b(for|of|and|or|with|without|by|the|to|in|into|is|are|not))\."
)
_NEW_ITEM = re.compile(r"(?<!:)\n(?=[A-Z][a-z]|- )")
_LEADING_NO = _words("no without neither nor absence lack lacks lacking rather")
_LEADING_YES = _words("evidence presence involving involves")
_NO = _LEADING_NO | _words("""
    not none 0 00 negative negativity immunonegative absent free uninvolved clear
""")
_YES = _LEADING_YES | _words("""
    positive positivity immunopositive present involved involvement identified seen noted observed
    detected found yes
""")
_HEALTHY = _words("benign unremarkable")
_UNKNOWN = _words("""
    assessed assessable applicable available determined evaluated mentioned performed provided
    reported resected sampled specified submitted
""")
# To name one of these is to say that it is there.
_LESION = re.compile("invasion|invad|necros|metasta|extension|dysplas|ulcerat|malignancy|permeat")
_ANSWERS = _words("absent present not none negative positive uninvolved free")
_LINKS = _words("is are was were be as :")
_HAS = re.compile(r"ha[sd]|have|(?:show|reveal|exhibit|demonstrat)\w*")
_TURNS = _words(". ; but however while although whereas though with which except")
_REACH_AHEAD, _REACH_BACK = 8, 5

# A 'healthy' node is there, but has no tumour. An 'unknown' one was not assessed.
Polarity = Literal["denied", "affirmed", "named", "healthy", "unknown"]


@dataclass(slots=True)
class Term:
    text: str
    stem: str
    clause: int
    polarity: Polarity = "named"
    distance: int = 0  # In terms, from the word that gave it its polarity.


def read_terms(text: str) -> list[Term]:
    text = _NEW_ITEM.sub(". ", _FALSE_STOP.sub(r"\1", text))
    text = text.replace("(+)", " positive,").replace("(-)", " negative,")
    text = text.lower().replace("tumour", "tumor").replace("adeno carc", "adenocarc")
    tokens = _TOKEN.findall(text.replace("?", ":"))
    terms: list[Term] = []
    clause = unjudged = distance = 0  # Terms from `unjudged` on still wait for a verdict.
    ahead: Polarity = "named"
    for place, token in enumerate(tokens):
        before, following = tokens[place - 1] if place else "", tokens[place + 1 : place + 4]
        after = "".join(following[:1])
        if token in _TURNS or (token, after) == (",", "and"):
            clause, ahead = clause + 1, "named"
            if not (token == "." and after in _ANSWERS):
                unjudged = len(terms)
        elif token == ":":
            ahead = "named"
        elif token in _HEALTHY or (token == "malignant" and before in _LINKS - {":"}):
            # Both a term, and a verdict on its neighbours.
            ahead, distance = "healthy" if token in _HEALTHY else "affirmed", 0
            _judge(terms[unjudged:] if before in _LINKS else [], ahead)
            terms.append(Term(token, token[:STEM_LETTERS], clause))
            unjudged = len(terms)
        elif polarity := _verdict(before, token, following):
            if ahead in ("denied", "unknown") and token in _YES and "positiv" not in token:
                continue  # 'No necrosis is seen', 'not identified'.
            leads = token in _LEADING_NO | _LEADING_YES or _HAS.fullmatch(before)
            if before == ":" or not leads:  # 'Margins are free', but 'it has free margins'.
                _judge(terms[unjudged:], polarity)
            is_answer = after in (",", "and") or (
                before == ":" and token in _ANSWERS and after not in ("for", "of", "by")
            )
            ahead, distance, unjudged = "named" if is_answer else polarity, 0, len(terms)
        elif len(token) > 1 and token not in _FILLER:
            stem = token.removesuffix("s")[:STEM_LETTERS]
            terms.append(Term(token, re.sub("^invad.*", "invasi", stem), clause, ahead, distance))
            if ahead == "named" and _LESION.match(token) and ":" not in following:
                _judge(terms[max(unjudged, len(terms) - 2) :], "affirmed")
            distance += 1
            if distance >= _REACH_AHEAD:
                ahead = "named"
    return terms


def _judge(terms: list[Term], polarity: Polarity) -> None:
    for steps, term in enumerate(reversed(terms[-_REACH_BACK:])):
        term.polarity, term.distance = polarity, steps


def _verdict(before: str, token: str, following: list[str]) -> Polarity | None:
    after = "".join(following[:1])
    if (token == "clear" and after.startswith("cell")) or (token, after) == ("not", "otherwise"):
        return None
    if after == ":" and token in _YES:
        return None  # A form's question, such as 'Capsule involved:'.
    if token in ("not", "cannot", "none") and not _UNKNOWN.isdisjoint(following[:2]):
        return "unknown"
    if token in _NO:
        return "affirmed" if before in ("not", "without") else "denied"
    return "affirmed" if token in _YES or token.isdigit() else None
