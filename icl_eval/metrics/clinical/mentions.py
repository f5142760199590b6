"""Finds the lexicon's terms in one pass, and works out how the report means each."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

from icl_eval.metrics.clinical.lexicon import Concept, Lexicon
from icl_eval.metrics.clinical.words import STOP, Words, split_words

# A term may be interrupted by these: 'carcinoma, lobular', or OCR's 'DUCTAL. CARCINOMA'.
_WITHIN_TERM = frozenset({",", "(", ")", "-", STOP})
_SCOPE_WORDS = 14  # How far a cue reaches past the last thing that it applied to.
_SCOPE_ENDS = frozenset({";", ":", "is", "are", "was", "were", "has", "have"})
_LINKS = frozenset({"is", "are", "was", "were", "has", "have", "been", ":", "(", ")", "-"})
_CONJUNCTIONS = frozenset({"and", "or", "nor", "/"})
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
        if last.section == "history" and word - last.stop < _SCOPE_WORDS:
            return STOP not in self.words[last.stop : word]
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
    return Reading(text, split.words, split.starts, split.ends, mentions, sentences)


def find_terms(words: list[str], lexicon: Lexicon) -> list[Mention]:
    """The longest term at each place, from left to right."""
    mentions = []
    sentence = resume = 0
    openings, length = lexicon.root.after, len(words)
    for first, word in enumerate(words):
        if first < resume:
            continue
        node = openings.get(word)
        if node is None:
            sentence += word == STOP
            continue
        concept, stop, place, gap = node.concept, first + 1, first + 1, 0
        interrupted = False
        while node.after and place < length and gap < 3:
            following = node.after.get(words[place])
            place += 1
            if following is not None:
                node, gap = following, 0
                # Only diagnoses are safe to join up: 'No. Staining' is not 'no staining'.
                if node.concept and (not interrupted or node.concept.kind == "type"):
                    concept, stop = node.concept, place
            elif words[place - 1] in _WITHIN_TERM:
                gap += 1
                interrupted |= words[place - 1] == ","
                if words[place - 1] == STOP and concept and concept.kind in ("cue", "type"):
                    if not _completes(node.after, words[place : place + 1], concept):
                        break
            else:
                break
        if concept is not None:
            resume = stop
            cue = concept.name if concept.kind == "cue" else ""
            if cue != "neutral":
                mentions.append(Mention(concept, first, stop, sentence, cue))
    return mentions


def _completes(after: object, following: list[str], so_far: Concept) -> bool:
    """Whether a term that is already whole may still go on past a stop."""
    return so_far.kind == "type" and following in (["carcinoma"], ["in"], ["situ"])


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
    for mention in sentence:
        if scope and not _in_scope(words, reached, mention):
            scope = ""
        reached = mention.stop
        if mention.cue in ("denies", "negative for"):
            # In 'Necrosis: no' the word is an answer, and in 'no history of' it is spent.
            is_answer = words[mention.first - 1 : mention.stop + 1] == [":", "no", ","]
            scope = "" if is_answer else "negated"
        elif mention.cue == "hedges":
            scope = scope or "hedged"
        elif mention.cue == "recalls":
            scope = "aside"
        elif mention.cue == "supposes":
            supposed = True
        elif mention.cue in ("ends", "positive for", "absent"):
            scope = ""
        else:
            mention.negated = scope == "negated"
            mention.hedged = scope == "hedged"
            mention.aside |= supposed or scope == "aside"
            if (
                mention.cue == "present"
                and scope == "negated"
                and words[reached : reached + 1] != ["in"]
            ):
                scope = ""


def _in_scope(words: list[str], reached: int, mention: Mention) -> bool:
    if mention.first - reached > _SCOPE_WORDS:
        return False
    gap = words[reached : mention.first]
    if not _SCOPE_ENDS.isdisjoint(gap) or (")" in gap and "(" not in gap):
        return False
    if "," not in gap:
        return True
    # A comma ends the clause unless it is part of a list: 'no atypia, necrosis or carcinoma'.
    for word in words[reached : mention.stop + _SCOPE_WORDS]:
        if word in ("or", "nor"):
            return True
        if word in (STOP, ";", "with", "no"):
            break
    return mention.concept.kind in ("marker", "finding") and mention.first - reached <= 2


def _apply_trailing_cues(sentence: list[Mention], words: list[str]) -> None:
    """'Not identified' and 'cannot be excluded' cover the list of things before them."""
    for place, mention in enumerate(sentence):
        if not mention.cue or not place:
            continue
        following = sentence[place + 1] if place + 1 < len(sentence) else None
        leads = following is not None and not following.cue and following.first == mention.stop
        is_answer = mention.cue == "denies" and words[mention.first - 1 : mention.stop] == [
            ":",
            "no",
        ]
        ends_clause = words[mention.stop : mention.stop + 1] in ([], [STOP], [","], [";"])
        if mention.cue == "absent" or (mention.cue == "negative" and not leads):
            for subject in _subjects(sentence, place, words):
                subject.negated = True
        elif is_answer and ends_clause:
            for subject in _subjects(sentence, place, words):
                subject.negated = True
        elif mention.cue in ("hedged", "either"):
            for subject in _subjects(sentence, place, words):
                subject.hedged = True
            if mention.cue == "either" and following:
                following.hedged = True
        elif mention.cue == "unknown":
            for subject in _subjects(sentence, place, words):
                subject.aside |= (
                    subject.concept.kind != "type"
                    or ":" not in words[subject.stop : mention.first]
                    or True
                )
    for left, right in pairwise(sentence):
        if left.concept.kind == right.concept.kind == "type" and right.first == left.stop + 1:
            if words[left.stop] == "or":
                left.hedged = right.hedged = True


def _subjects(sentence: list[Mention], place: int, words: list[str]) -> list[Mention]:
    """The terms that the cue at `place` is the predicate of, nearest first."""
    subjects: list[Mention] = []
    right = sentence[place]
    is_plural = False
    for left in reversed(sentence[max(0, place - _SCOPE_WORDS) : place]):
        gap = words[left.stop : right.first]
        if left.cue:
            break
        if not subjects:
            # A label may run on before its colon: 'Vascular invasion by tumor cells: absent'.
            is_label = gap[-1:] == [":"] and len(gap) <= 5 and left.concept.kind == "finding"
            if not (is_label or _LINKS.issuperset(gap)):
                break
            is_plural = "are" in gap or "were" in gap
        elif gap in (["by"], ["of"]) and left.concept.kind == "finding":
            pass
        elif not (gap and set(gap) <= _CONJUNCTIONS | {","}) or not (is_plural or gap == ["or"]):
            break
        subjects.append(left)
        right = left
    return subjects
