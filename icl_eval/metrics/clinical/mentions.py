"""Finds the lexicon's terms in one pass, and works out how the report means each."""

from bisect import bisect_right
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import compress, count, groupby
from operator import attrgetter

from icl_eval.metrics.clinical.lexicon import Concept, Lexicon, Node
from icl_eval.metrics.clinical.scope import SCOPE_WORDS, apply_cues
from icl_eval.metrics.clinical.words import STOP, Words, split_words

# A term may be interrupted by these: 'carcinoma, lobular', or OCR's 'DUCTAL. CARCINOMA'.
_WITHIN_TERM = frozenset({",", "(", ")", "-", STOP})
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

    @property
    def is_stated(self) -> bool:
        return not (self.negated or self.hedged or self.aside)


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    words: list[str]
    starts: list[int]
    ends: list[int]
    mentions: list[Mention]
    sentences: dict[int, list[Mention]]
    named: dict[str, list[int]]  # The places in `mentions` of each concept's name.
    vocabulary: set[str]

    def all_of(self, name: str) -> list[Mention]:
        return [self.mentions[place] for place in self.named.get(name, ())]

    def places_of(self, words: Set[str]) -> Iterator[int]:
        if words.isdisjoint(self.vocabulary):
            return iter(())
        return compress(count(), map(words.__contains__, self.words))

    def before(self, word: int, most: int) -> list[str]:
        """Up to `most` words before this one, in its sentence."""
        found = self.words[word - most if word > most else 0 : word]
        return found[len(found) - found[::-1].index(STOP) :] if STOP in found else found

    def after(self, word: int, most: int) -> list[str]:
        """Up to `most` words from this one on, in its sentence."""
        found = self.words[word : word + most]
        return found[: found.index(STOP)] if STOP in found else found

    def word_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def last_mention(self, word: int) -> int:
        """The place of the last mention that starts at or before this word; -1 if none does."""
        return bisect_right(self.mentions, word, key=attrgetter("first")) - 1

    def section_at(self, word: int) -> str:
        place = self.last_mention(word)
        return self.mentions[place].section if place >= 0 else ""

    def span(self, *mentions: Mention) -> tuple[int, int]:
        first, stop = min(m.first for m in mentions), max(m.stop for m in mentions)
        return self.starts[first], self.ends[stop - 1]

    def between(self, left: Mention, right: Mention) -> list[str]:
        return self.words[left.stop : right.first]

    def is_history(self, offset: int) -> bool:
        """Whether this character of the text lies in a section or a clause about the past."""
        word = self.word_at(offset)
        place = self.last_mention(word)
        if place < 0:
            return False
        last = self.mentions[place]
        is_near = word - last.stop < SCOPE_WORDS and STOP not in self.words[last.stop : word]
        return is_near and (last.aside or last.cue == "recalls")


def read(text: str, lexicon: Lexicon) -> Reading:
    split = split_words(text, lexicon.spell, lexicon.words)
    mentions = find_terms(split.words, lexicon)
    sentences = {key: list(found) for key, found in groupby(mentions, attrgetter("sentence"))}
    _mark_sections(mentions, split, text)
    for sentence in sentences.values():
        apply_cues(sentence, split.words)
    named: dict[str, list[int]] = {}
    for place, mention in enumerate(mentions):
        named.setdefault(mention.concept.name, []).append(place)
    return Reading(
        text, split.words, split.starts, split.ends, mentions, sentences, named, set(split.words)
    )


def find_terms(words: list[str], lexicon: Lexicon) -> list[Mention]:
    """The longest term at each place, from left to right."""
    mentions = []
    sentence = resume = 0
    openings = lexicon.root.after
    for first in compress(count(), map(lexicon.may_open, words)):
        word = words[first]
        if first < resume:
            continue
        if word not in openings:
            if word == STOP:
                sentence += 1
            else:
                family = lexicon.endings[max(filter(word.endswith, lexicon.endings), key=len)]
                mentions.append(Mention(family, first, first + 1, sentence, ""))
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
