"""Finds the lexicon's terms in one pass, and works out how the report means each."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

from icl_eval.metrics.clinical.lexicon import Concept, Lexicon, Node
from icl_eval.metrics.clinical.words import STOP, Words, split_words

# A term may be interrupted by these: 'carcinoma, lobular', or OCR's 'DUCTAL. CARCINOMA'.
_WITHIN_TERM = frozenset({",", "(", ")", "-", STOP})
_SCOPE_WORDS = 14  # How far a cue reaches past the last thing that it applied to.
_SCOPE_ENDS = frozenset({";", ":", "is", "are", "was", "were", "has", "have"})
_LINKS = frozenset({"is", "are", "was", "were", "has", "have", "been", ":", "(", ")", "-"})
_CONJUNCTIONS = frozenset({"and", "or", "nor", "/", ","})
_HISTORY_WORDS = 80


@dataclass(slots=True)
class Mention:
    """A term in a text. `read` fills in how it is meant."""

    concept: Concept
    first: int  # Its first word, and the one after its last.
    stop: int
    sentence: int
    cue: str  # The concept's name if it is a cue, else ''.
    section: str = ""  # 'diagnosis', 'history', 'gross', 'description', or '' under no heading.
    negated: bool = False
    hedged: bool = False
    aside: bool = False  # History, an example or a supposition: not said of this specimen.


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    words: list[str]
    starts: list[int]
    ends: list[int]
    mentions: list[Mention]
    sentences: dict[int, list[Mention]]

    def span(self, *mentions: Mention) -> tuple[int, int]:
        first, stop = min(m.first for m in mentions), max(m.stop for m in mentions)
        return self.starts[first], self.ends[stop - 1]

    def between(self, left: Mention, right: Mention) -> list[str]:
        return self.words[left.stop : right.first]

    def is_history(self, offset: int) -> bool:
        """Whether this character of the text lies in a section or a clause about the past."""
        word = bisect_right(self.starts, offset) - 1
        place = bisect_right(self.mentions, word, key=attrgetter("first")) - 1
        if place < 0:
            return False
        last = self.mentions[place]
        is_near = word - last.stop < _SCOPE_WORDS and STOP not in self.words[last.stop : word]
        return is_near and (last.aside or last.cue == "recalls")


def read(text: str, lexicon: Lexicon) -> Reading:
    split = split_words(text, lexicon.spell)
    mentions = find_terms(split.words, lexicon)
    sentences = {key: list(found) for key, found in groupby(mentions, attrgetter("sentence"))}
    _mark_sections(mentions, split, text)
    for sentence in sentences.values():
        if any(mention.cue for mention in sentence):
            _apply_leading_cues(sentence, split.words)
            _apply_trailing_cues(sentence, split.words)
        _hedge_alternatives(sentence, split.words)
    return Reading(text, split.words, split.starts, split.ends, mentions, sentences)


def find_terms(words: list[str], lexicon: Lexicon) -> list[Mention]:
    """The longest term at each place, from left to right."""
    mentions = []
    sentence = resume = 0
    openings = lexicon.root.after
    for first, word in enumerate(words):
        if first < resume:
            continue
        if word not in openings:
            sentence += word == STOP
            continue
        concept, stop = _longest_term(openings[word], words, first + 1)
        if concept is not None:
            resume = stop
            cue = concept.name if concept.kind == "cue" else ""
            if cue != "neutral":
                mentions.append(Mention(concept, first, stop, sentence, cue))
            if concept.kind == "type" and "grade" in words[first + 2 : stop]:
                # 'Non-invasive low-grade urothelial carcinoma' holds a second term.
                inner = words.index("grade", first + 2) - 1
                mentions += [
                    Mention(grade.concept, inner, inner + 2, sentence, grade.cue)
                    for grade in find_terms(words[inner : inner + 2], lexicon)
                ]
    return mentions


def _longest_term(node: Node, words: list[str], place: int) -> tuple[Concept | None, int]:
    concept, stop = node.concept, place
    skipped, has_comma = 0, False
    while node.after and place < len(words) and skipped < 3:
        word = words[place]
        place += 1
        if word in node.after:
            node, skipped = node.after[word], 0
            # Diagnoses are often written inside out: 'carcinoma, lobular type'.
            if node.concept and (not has_comma or node.concept.kind == "type"):
                concept, stop = node.concept, place
        elif word in _WITHIN_TERM and (word != STOP or _goes_on(concept, words[place : place + 1])):
            skipped += 1
            has_comma |= word == ","
        else:
            break
    return concept, stop


def _goes_on(so_far: Concept | None, following: list[str]) -> bool:
    """Whether a term may grow past a stop. 'No. Staining' is not 'no staining'."""
    if so_far is None:
        return True
    if so_far.kind == "type":
        return following in (["carcinoma"], ["in"])
    return so_far.kind != "cue"


def _mark_sections(mentions: list[Mention], split: Words, text: str) -> None:
    headings = [m for m in mentions if m.cue.endswith("heading") and _is_heading(m, split, text)]
    starts = {heading.first for heading in headings}
    last_heading = headings[-1].first if headings else -1
    section, until = "", len(split.words)
    for mention in mentions:
        if mention.first in starts:
            section, until = mention.cue.removesuffix(" heading"), len(split.words)
            if section == "history":
                until = _end_of_history(mention, split.words, mention.first < last_heading)
        elif mention.first >= until:
            section = ""
        mention.section = section
        mention.aside = section == "history"


def _is_heading(mention: Mention, split: Words, text: str) -> bool:
    before = split.words[mention.first - 1] if mention.first else STOP
    after = split.words[mention.stop] if mention.stop < len(split.words) else STOP
    if after == ":" or (after == STOP and before in (STOP, ":")):
        return True
    written = text[split.starts[mention.first] : split.ends[mention.stop - 1]]
    return mention.stop - mention.first > 1 and written.isupper()


def _end_of_history(heading: Mention, words: list[str], another_follows: bool) -> int:
    """A history runs to the next heading; with none to end it, it is one sentence."""
    limit = min(len(words), heading.stop + _HISTORY_WORDS)
    if another_follows:
        return limit
    return next((p for p in range(heading.stop + 1, limit) if words[p] == STOP), limit)


def _apply_leading_cues(sentence: list[Mention], words: list[str]) -> None:
    """'No', 'suspicious for' and 'history of' cover what follows, to the end of the clause."""
    scope, supposed, reached = "", False, 0
    for place, mention in enumerate(sentence):
        if scope and not _in_scope(words, reached, mention):
            scope = ""
        reached = mention.stop
        if mention.cue in ("denies", "negative for"):
            scope = "" if _is_the_answer_no(mention, words) else "negated"
        elif mention.cue == "hedges":
            scope = scope or "hedged"
        elif mention.cue == "recalls":
            scope = "aside"
        elif mention.cue == "earlier":
            # Only of a diagnosis that it leads to: 'the prior biopsy was ER positive' still holds.
            scope = "aside" if _leads_to_type(sentence[place : place + 3]) else scope
        elif mention.cue == "supposes":
            supposed = True
        elif mention.cue in ("ends", "contrasts", "positive for", "absent"):
            scope = ""
        else:
            mention.negated = scope == "negated"
            mention.hedged = scope == "hedged"
            mention.aside |= supposed or scope == "aside"
            # 'Seen' closes 'no necrosis seen', but not 'no identified necrosis'.
            if mention.cue == "present" and words[mention.first - 1] != "no":
                scope = ""


def _leads_to_type(mentions: list[Mention]) -> bool:
    """'Prior carcinoma', 'previous left breast carcinoma'."""
    for left, right in pairwise(mentions):
        if right.first - left.stop > 1 or right.concept.kind != "organ":
            return right.first - left.stop <= 1 and right.concept.kind == "type"
    return False


def _is_the_answer_no(mention: Mention, words: list[str]) -> bool:
    """As in 'Necrosis: no.'"""
    is_last = words[mention.stop : mention.stop + 1] in ([], [STOP], [","], [";"])
    return is_last and words[mention.first - 1 : mention.stop] == [":", "no"]


def _in_scope(words: list[str], reached: int, mention: Mention) -> bool:
    if mention.first - reached > _SCOPE_WORDS:
        return False
    gap = words[reached : mention.first]
    if mention.cue == "involved" and _LINKS.issuperset(gap):  # 'No tumor is present at'.
        return True
    if not _SCOPE_ENDS.isdisjoint(gap) or (")" in gap and "(" not in gap):
        return False
    following = words[mention.stop : mention.stop + 1]
    if gap[-1:] == ["and"] and (mention.cue or following in (["is"], ["are"], ["was"], ["were"])):
        return words[mention.stop + 1 : mention.stop + 2] in (["seen"], ["identified"])
    if "," not in gap:
        return True
    # A comma ends the clause unless it is part of a list: 'no atypia, necrosis or carcinoma'.
    for word in words[reached : mention.stop + _SCOPE_WORDS]:
        if word in ("or", "nor"):
            return True
        if word in (STOP, ";", "with", "no"):
            break
    is_listed = gap in ([","], [",", "and"]) and following in ([], [STOP], [","], ["and"])
    return is_listed and len(mention.concept.lineage) == 1 and not mention.cue


def _apply_trailing_cues(sentence: list[Mention], words: list[str]) -> None:
    """'Not identified' and 'cannot be excluded' cover the things before them."""
    for place, mention in enumerate(sentence):
        if not mention.cue or not place:
            continue
        following = sentence[place + 1] if place + 1 < len(sentence) else None
        leads = following is not None and not following.cue and following.first == mention.stop
        denies = mention.cue == "absent" or (mention.cue == "negative" and not leads)
        if denies or _is_the_answer_no(mention, words):
            for subject in _subjects(sentence, place, words):
                subject.negated = True
        elif mention.cue in ("hedged", "either"):
            for subject in _subjects(sentence, place, words):
                subject.hedged = True
            if mention.cue == "either" and following:
                following.hedged = True
        elif mention.cue == "unknown":
            for subject in _subjects(sentence, place, words):
                subject.aside |= subject.concept.kind != "type"


def _hedge_alternatives(sentence: list[Mention], words: list[str]) -> None:
    """'Lymphoma or carcinoma' states neither."""
    for left, right in pairwise(sentence):
        are_types = left.concept.kind == right.concept.kind == "type"
        if are_types and words[left.stop : right.first] in (["or"], [",", "or"]):
            left.hedged = right.hedged = True


def _subjects(sentence: list[Mention], place: int, words: list[str]) -> list[Mention]:
    """The terms that the cue at `place` is the predicate of, nearest first."""
    subjects: list[Mention] = []
    right = sentence[place]
    is_plural = False
    for left in reversed(sentence[max(0, place - _SCOPE_WORDS) : place]):
        gap = words[left.stop : right.first]
        is_feature = left.concept.kind == "finding"
        if not subjects:
            # A label may run on before its colon: 'Vascular invasion (large vessels): absent'.
            belongs = _LINKS.issuperset(gap) or (is_feature and gap[-1:] == [":"] and len(gap) <= 5)
            is_plural = "are" in gap or "were" in gap
        elif gap in (["by"], ["of"]):  # 'Vascular invasion by carcinoma: absent'.
            belongs = is_feature
            if belongs:
                subjects.pop()
        else:
            is_list = bool(gap) and _CONJUNCTIONS.issuperset(gap)
            belongs = is_list and (is_plural or gap == ["or"])
        if left.cue or not belongs:
            break
        subjects.append(left)
        right = left
    return subjects
