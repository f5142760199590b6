"""Compares a summary's words with its source's: which are new, and which are turned round."""

import re
from collections import defaultdict
from itertools import groupby

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from icl_eval.curation.terms import STEM_LETTERS, Term, read_terms

# A summary that uses one word of a group where its source uses only another has changed a fact.
# Each word comes with looser ones, which support it in the source but claim nothing themselves.
_RIVALS = (
    {
        "left": r"lt|l\.? [a-z]+|l[ul]l|le[fi]t\w*|bilat\w*",
        "right": r"rt|r\.? [a-z]+|r[uml]l|right\w*|bilat\w*",
    },
    {"upper|[rl]ul": "superior|u[io]q", "lower|[rl]ll": "inferior|l[io]q|low"},
    {r"anterior\w*": r"antero\w*|ant", r"posterior\w*": r"postero\w*|post"},
    {r"proximal\w*": "prox", r"distal\w*": "dist"},
    {"ascending": "asc", "descending": "desc"},
    {"male|man": "m", "female|woman": "f"},
    {"ductal": r"\w*duct\w*|idc|dcis", "lobular": r"\w*lobul\w*|ilc|lcis"},
    {r"adeno\W{0,2}carcinoma": r"\w*adeno\W{0,2}ca\w*", "squamous": r"\w*squam\w*|scc"},
    {"unifocal|solitary": "single|one", "multifocal|multicentric": r"multi\w*|foci|two|bilat\w*"},
    {
        r"[cy]?p?(?:t\d[a-d]?)?n0": r"\w*n\W?[0o]\w*",
        r"[cy]?p?(?:t\d[a-d]?)?n[1-3][a-c]?": r"\w*n\W?[1-3il]|\w*n[1-3]\w*",
    },
    {
        r"well\W{1,3}diff\w*": r"well\W{1,3}to|g1|grade\W{1,3}[1i]",
        r"moderately\W{1,3}diff\w*": r"mod|moderate\w*|g2|grade\W{1,3}(?:2|ii)",
        r"poorly\W{1,3}diff\w*": r"poor\w*|g3|grade\W{1,3}(?:3|iii)",
    },
    {
        r"low\W{1,3}grade": r"low|g[12]|grade\W{1,3}(?:[12]|ii?)",
        r"high\W{1,3}grade": r"high|hg\w*|g[34]|grade\W{1,3}(?:[34]|iii|iv)|glioblastoma",
    },
)
# Stems that a long report may use both of, for different parts.
_PAIRS = (("left", "right"), ("benign", "malign"), ("adenoc", "squamo"), ("ductal", "lobula"))
_OPPOSITES = {a: b for pair in _PAIRS for a, b in (pair, pair[::-1])}
_CLASHES = ({"denied", "affirmed"}, {"denied", "named"}, {"healthy", "affirmed"})
_NEAR = 3  # Terms on each side that make a term's context.
_FADE = 0.8  # A verdict is less surely about a term for each term between the two.
_UNSAID = 0.25  # The weight of a term that is merely named, beside one with a verdict.
_MOST_PLACES = 50  # Of one term in the source, so that the work stays in step with the length.


class WordChanges:
    def __init__(self, source: str, summary: str) -> None:
        self._source, self._summary = source, summary
        self._given, self._said = read_terms(source), read_terms(summary)
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, term in enumerate(self._given):
            self._places[term.stem].append(place)

    def new_words(self) -> tuple[float, list[str]]:
        """The share of the summary's terms that the source lacks, OCR's slips aside; and those."""
        terms = {term.stem: term.text for term in self._said}
        known = list(self._places)
        new = [text for stem, text in terms.items() if not _is_among(stem, known)]
        return len(new) / max(1, len(terms)), new

    def rival_words(self) -> list[str]:
        found = []
        for group in _RIVALS:
            rival = _find("|".join(group), self._source)
            for word, support in group.items():
                said = _find(word, self._summary)
                if said and rival and not _find(f"{word}|{support}", self._source):
                    found.append(f"'{said}' for '{rival}'")
        return found

    def wrong_part(self) -> tuple[float, str]:
        """How much better the worst phrase fits the source with 'left' for 'right', or the like."""
        worst = 0.0, ""
        for place, term in enumerate(self._said):
            other = _OPPOSITES.get(term.stem)
            if other is None or (term.polarity == "denied" and term.stem not in _PAIRS[0]):
                continue  # 'No malignancy' is how a summary says 'benign'.
            phrase = [
                t for t in self._said[max(0, place - 1) : place + 3] if t.clause == term.clause
            ]
            context = {t.stem for t in phrase} - {term.stem}
            if other in context:
                continue  # 'Right and left ovaries'.
            own, rival = (
                max((self._fit(context, at, _NEAR) for at in self._where(stem)), default=0)
                for stem in (term.stem, other)
            )
            worst = max(worst, (rival - own, " ".join(t.text for t in phrase)))
        return worst

    def reversal(self) -> tuple[float, str]:
        """How much better the worst phrase fits a passage of the source that says the opposite."""
        worst = 0.0, ""
        for _, group in groupby(enumerate(self._said), lambda t: (t[1].clause, t[1].polarity)):
            phrase = list(group)
            strength = sum(self._opposition(place) for place, _ in phrase) / len(phrase) ** 0.5
            worst = max(worst, (strength, " ".join(term.text for _, term in phrase)))
        return worst

    def _opposition(self, place: int) -> float:
        """From -1, where the source plainly agrees on this term, to 1."""
        term, context = self._said[place], _stems_near(self._said, place, _NEAR)
        agrees = opposes = 0.0
        for at in self._where(term.stem):
            other, fit = self._given[at], self._fit(context, at, _NEAR + 1)
            if {term.polarity, other.polarity} in _CLASHES:
                opposes = max(opposes, fit * _sureness(other))
            else:
                is_full = other.polarity != "named" or term.polarity in ("named", "healthy")
                agrees = max(agrees, fit if is_full else fit * _UNSAID)
        return _sureness(term) * (opposes - agrees) / max(opposes, agrees, 1)

    def _where(self, stem: str) -> list[int]:
        return self._places.get(stem, [])[:_MOST_PLACES]

    def _fit(self, context: set[str], place: int, reach: int) -> float:
        """How much of the context is at this place. A term common in the source counts for less."""
        shared = sorted(context & _stems_near(self._given, place, reach))
        return float(sum(len(self._places[stem]) ** -0.5 for stem in shared))


def _find(pattern: str, text: str) -> str:
    found = re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE)
    return found[0] if found else ""


def _sureness(term: Term) -> float:
    return _UNSAID if term.polarity == "named" else _FADE**term.distance


def _stems_near(terms: list[Term], place: int, reach: int) -> set[str]:
    return {term.stem for term in terms[max(0, place - reach) : place + reach + 1]}


def _is_among(stem: str, known: list[str]) -> bool:
    slips = int(len(stem) == STEM_LETTERS)
    return bool(process.extractOne(stem, known, scorer=Levenshtein.distance, score_cutoff=slips))
