"""Reads any text as the words that carry its meaning, each denied, affirmed or merely named.

The clinical lexicon knows a few hundred findings; a summary can turn any phrase round.
"""

import re
from dataclasses import dataclass
from typing import Literal

STEM_LETTERS = 6
# What any summary says, whatever its source.
_FILLER = frozenset(
    [
        "a",
        "about",
        "regarding",
        "according",
        "across",
        "additional",
        "additionally",
        "all",
        "along",
        "also",
        "although",
        "among",
        "an",
        "analysis",
        "and",
        "any",
        "appear",
        "appears",
        "approximately",
        "are",
        "area",
        "areas",
        "as",
        "assessed",
        "assessment",
        "associated",
        "at",
        "based",
        "be",
        "been",
        "being",
        "between",
        "both",
        "but",
        "by",
        "can",
        "case",
        "characteristics",
        "characterized",
        "classification",
        "classified",
        "clinical",
        "concerning",
        "conducted",
        "confirm",
        "confirmed",
        "confirming",
        "confirms",
        "consistent",
        "could",
        "demonstrate",
        "demonstrated",
        "described",
        "despite",
        "details",
        "diagnosed",
        "diagnoses",
        "diagnosis",
        "did",
        "diameter",
        "dimension",
        "disease",
        "do",
        "does",
        "due",
        "during",
        "each",
        "either",
        "evaluated",
        "evaluation",
        "examination",
        "examined",
        "exhibit",
        "exhibited",
        "exhibiting",
        "exhibits",
        "features",
        "final",
        "finding",
        "findings",
        "following",
        "for",
        "from",
        "further",
        "furthermore",
        "greatest",
        "had",
        "has",
        "have",
        "having",
        "highlights",
        "histological",
        "however",
        "in",
        "include",
        "included",
        "includes",
        "including",
        "indicate",
        "indicated",
        "indicates",
        "indicating",
        "indicative",
        "into",
        "is",
        "it",
        "its",
        "largest",
        "located",
        "may",
        "measure",
        "measured",
        "measures",
        "measuring",
        "more",
        "most",
        "multiple",
        "notable",
        "notably",
        "noting",
        "of",
        "on",
        "one",
        "or",
        "other",
        "out",
        "overall",
        "pathologic",
        "pathological",
        "pathology",
        "patient",
        "performed",
        "potential",
        "remain",
        "remains",
        "report",
        "reported",
        "results",
        "reveal",
        "revealed",
        "revealing",
        "reveals",
        "sample",
        "sampled",
        "samples",
        "several",
        "show",
        "showed",
        "showing",
        "shows",
        "significant",
        "signs",
        "size",
        "some",
        "specific",
        "specifically",
        "specimen",
        "specimens",
        "staged",
        "staging",
        "status",
        "such",
        "suggest",
        "suggesting",
        "suggests",
        "summary",
        "surgical",
        "surrounding",
        "taken",
        "tested",
        "testing",
        "tests",
        "that",
        "the",
        "their",
        "there",
        "these",
        "they",
        "this",
        "those",
        "tissue",
        "tissues",
        "to",
        "total",
        "type",
        "underwent",
        "up",
        "various",
        "was",
        "were",
        "when",
        "where",
        "which",
        "while",
        "with",
        "within",
    ]
)
_TOKEN = re.compile(r"[^\W\d_][^\W_]*|(?<![\d/.])\d\d?(?= ?(?:/|of |out of ) ?\d)|[.;:,](?!\d)")
# OCR puts a full stop at the end of each line, and a PDF a line break in place of one.
_FALSE_STOP = re.compile(r"\.(?=\s+[a-z])|(?<=:)\.")
_NEW_ITEM = re.compile(r"(?<!:)\n(?=[A-Z][a-z]|- )")
_LEADING_NO = frozenset(
    ["no", "without", "neither", "nor", "absence", "lack", "lacks", "lacking", "rather"]
)
_LEADING_YES = frozenset(["evidence", "presence", "involving", "involves"])
_NO = _LEADING_NO | frozenset(
    [
        "not",
        "none",
        "0",
        "00",
        "negative",
        "negativity",
        "immunonegative",
        "absent",
        "free",
        "uninvolved",
        "unremarkable",
        "clear",
    ]
)
_YES = _LEADING_YES | frozenset(
    [
        "positive",
        "positivity",
        "immunopositive",
        "present",
        "involved",
        "involvement",
        "identified",
        "seen",
        "noted",
        "observed",
        "detected",
        "found",
        "yes",
    ]
)
_ANSWERS = frozenset(
    ["absent", "present", "not", "none", "negative", "positive", "uninvolved", "free"]
)
_LINKS = frozenset(["is", "are", "was", "were", "be", "as", ":"])
_TURNS = frozenset(
    [
        ".",
        ";",
        "but",
        "however",
        "while",
        "although",
        "whereas",
        "though",
        "with",
        "which",
        "except",
    ]
)
_REACH_AHEAD, _REACH_BACK = 8, 5

Polarity = Literal["denied", "affirmed", "named"]


@dataclass(slots=True)
class Term:
    text: str
    stem: str
    clause: int
    polarity: Polarity = "named"
    distance: int = 0  # In terms, from the word that gave it its polarity.


def read_terms(text: str) -> list[Term]:
    text = _NEW_ITEM.sub(". ", _FALSE_STOP.sub("", text))
    text = text.replace("(+)", " positive,").replace("(-)", " negative,")
    tokens = _TOKEN.findall(text.lower().replace("tumour", "tumor").replace("?", ":"))
    terms: list[Term] = []
    clause = unjudged = distance = 0  # Terms from `unjudged` on still wait for a verdict.
    ahead: Polarity = "named"
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token in _TURNS or (token, after) == (",", "and"):
            clause, ahead = clause + 1, "named"
            if not (token == "." and after in _ANSWERS):
                unjudged = len(terms)
        elif token == ":":
            ahead = "named"
        elif token == "benign":  # Both a term, and a verdict on what it follows.
            _judge(terms[unjudged:] if before in _LINKS else [], "denied")
            terms.append(Term(token, token, clause))
            unjudged = len(terms)
        elif polarity := _verdict(before, token, after):
            if ahead == "denied" and token in _YES and not token.startswith("positiv"):
                continue  # 'No necrosis is seen', 'not identified'.
            if token not in _LEADING_NO | _LEADING_YES or before == ":":  # 'Margins are free'.
                _judge(terms[unjudged:], polarity)
            is_answer = after in (",", "and") or (
                before == ":" and token in _ANSWERS and after not in ("for", "of", "by")
            )
            ahead, distance, unjudged = "named" if is_answer else polarity, 0, len(terms)
        elif len(token) > 1 and token not in _FILLER:
            stem = token.removesuffix("s")[:STEM_LETTERS]
            terms.append(Term(token, re.sub("^invad.*", "invasi", stem), clause, ahead, distance))
            distance += 1
            if distance >= _REACH_AHEAD:
                ahead = "named"
    return terms


def _judge(terms: list[Term], polarity: Polarity) -> None:
    for steps, term in enumerate(reversed(terms[-_REACH_BACK:])):
        term.polarity, term.distance = polarity, steps


def _verdict(before: str, token: str, after: str) -> Polarity | None:
    if (token == "clear" and after.startswith("cell")) or (token, after) == ("not", "otherwise"):
        return None
    if after == ":" and token in _YES:
        return None  # A form's question, such as 'Capsule involved:'.
    if token in _NO:
        return "affirmed" if before == "not" else "denied"
    return "affirmed" if token in _YES or token.isdigit() else None
