"""Works out which terms of a sentence its cues deny, hedge or set aside."""

from __future__ import annotations

from itertools import pairwise, takewhile
from typing import TYPE_CHECKING

from icl_eval.metrics.clinical.words import STOP, word_set

if TYPE_CHECKING:
    from icl_eval.metrics.clinical.mentions import Mention

SCOPE_WORDS = 14  # How far a cue reaches past the last thing that it applied to.
_VERBS = word_set("is are was were has have")
_SCOPE_ENDS = _VERBS | {";", ":"}
_LINKS = _VERBS | word_set("been all both status : ( ) -")
_CONJUNCTIONS = word_set("and or nor / ,")
_CLAUSE_ENDS: tuple[list[str], ...] = ([], [STOP], [","], [";"])
_LIST_ENDS = word_set(". ; with no but which")
# A list of things that are absent gives no details of them.
_DETAILS = word_set(
    "a an 1 2 3 ii iii differentiated measuring cm mm % : negative positive present free"
)


def apply_cues(sentence: list[Mention], words: list[str]) -> None:
    if any(mention.cue or mention.concept.name == "normal tissue" for mention in sentence):
        _apply_leading_cues(sentence, words)
        _apply_trailing_cues(sentence, words)
    _hedge_alternatives(sentence, words)
    if sentence[-1].cue == "recalled" or _ends_with_a_year(sentence[-1], words):
        for mention in sentence[-SCOPE_WORDS // 2 :]:
            mention.aside = True


def _apply_leading_cues(sentence: list[Mention], words: list[str]) -> None:
    """'No', 'suspicious for' and 'history of' cover what follows, to the end of the clause."""
    scope, supposed_until, opened, reached = "", 0, 0, 0
    for place, mention in enumerate(sentence):
        if scope and not _in_scope(words, opened, reached, mention):
            scope = ""
        reached = mention.stop
        if not scope:
            opened = reached
        if mention.cue in ("denies", "negative for"):
            scope = "" if _denies_backwards(mention, words) else "negated"
            if words[reached - 1 : reached + 1] in (["for", ":"], ["of", ":"]):
                reached += 1
        elif mention.cue == "hedges":
            scope = scope or "hedged"
        elif mention.cue in ("recalls", "omits"):
            scope = "aside"
        elif mention.cue == "earlier":
            # Only of a diagnosis that it leads to: 'the prior biopsy was ER positive' still holds.
            scope = "aside" if _leads_to_type(sentence[place : place + 4]) else scope
        elif mention.cue == "supposes":
            supposed_until = reached + 2 * SCOPE_WORDS  # OCR can lose every stop of a page.
        elif mention.cue in ("ends", "contrasts", "positive for", "absent"):
            scope = ""
        else:
            mention.negated = scope == "negated"
            mention.hedged = scope == "hedged"
            if words[mention.first] in ("no", "without"):  # 'No abnormality or carcinoma'.
                mention.negated, scope = False, "negated"
            mention.aside |= mention.first < supposed_until or scope == "aside"
            # 'Seen' closes 'no necrosis seen', but not 'no identified necrosis'.
            if mention.cue == "present" and words[mention.first - 1] != "no":
                scope = ""


def _leads_to_type(mentions: list[Mention]) -> bool:
    """'Prior carcinoma', 'previous left breast carcinoma'."""
    for left, right in pairwise(mentions):
        describes = right.concept.kind in ("organ", "grade") or right.concept.name == "metastasis"
        if right.first - left.stop > 1 or not describes:
            return right.first - left.stop <= 1 and right.concept.kind == "type"
    return False


def _denies_backwards(mention: Mention, words: list[str]) -> bool:
    """As in 'Necrosis: no.' and 'Carcinoma ruled out.'"""
    following = words[mention.stop : mention.stop + 1]
    if words[mention.stop - 1] in ("excluded", "out"):
        return following in (*_CLAUSE_ENDS, ["by"], ["on"])
    return following in _CLAUSE_ENDS and words[mention.first - 1 : mention.stop] == [":", "no"]


def _in_scope(words: list[str], opened: int, reached: int, mention: Mention) -> bool:
    if mention.first - reached > SCOPE_WORDS:
        return False
    gap = words[reached : mention.first]
    if mention.cue == "involved" and _LINKS.issuperset(gap):  # 'No tumor is present at'.
        return True
    if not _SCOPE_ENDS.isdisjoint(gap) or (")" in gap and "(" not in gap):
        return False
    following = words[mention.stop : mention.stop + 2]
    if gap[-1:] == ["and"] and (mention.cue or not _VERBS.isdisjoint(following[:1])):
        return following[1:] in (["seen"], ["identified"])
    return "," not in gap or _is_in_list(words, opened, reached, mention)


def _is_in_list(words: list[str], opened: int, reached: int, mention: Mention) -> bool:
    """A comma ends the clause unless it is part of a list: 'no atypia, necrosis or carcinoma'."""
    ahead = words[reached : mention.stop + SCOPE_WORDS]
    rest = list(takewhile(lambda word: word not in _LIST_ENDS, ahead))
    if "or" in rest or "nor" in rest:
        return True
    if mention.cue:
        return False
    if rest[-1:] in (["seen"], ["identified"]):
        rest = [word for word in rest[:-1] if word not in _VERBS]
    is_bare = _VERBS.isdisjoint(rest) and _DETAILS.isdisjoint(rest)
    items = [*words[max(opened, reached - SCOPE_WORDS) : reached], *rest]
    # 'No X, and Y' is two clauses, and 'no necrosis, ductal carcinoma' two statements.
    joints = sum(b in (",", "and") and a != "," for a, b in pairwise(items))
    if is_bare and joints > 1 and ahead[len(rest) : len(rest) + 1] != ["with"]:
        return True
    is_last = words[mention.stop : mention.stop + 1] in (*_CLAUSE_ENDS, ["and"])
    is_next = words[reached : mention.first] in ([","], [",", "and"])
    return is_next and is_last and len(mention.concept.lineage) == 1


def _apply_trailing_cues(sentence: list[Mention], words: list[str]) -> None:
    """'Not identified' and 'cannot be excluded' cover the things before them."""
    for place, mention in enumerate(sentence):
        if not mention.cue or not place:
            continue
        following = sentence[place + 1] if place + 1 < len(sentence) else None
        leads = following is not None and not following.cue and following.first == mention.stop
        leads &= sentence[place - 1].concept.kind != "organism"  # 'CMV-negative colitis'.
        denies = mention.cue == "absent" or (mention.cue == "negative" and not leads)
        if denies or (mention.cue == "denies" and _denies_backwards(mention, words)):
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


def _ends_with_a_year(last: Mention, words: list[str]) -> bool:
    """'Carcinoma was treated in 2011'."""
    rest = list(takewhile(STOP.__ne__, words[last.stop : last.stop + 6]))
    return rest[-2:-1] == ["in"] and len(rest[-1]) == 4 and rest[-1][:2] in ("19", "20")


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
    is_plural = has_conjunction = False
    for left in reversed(sentence[max(0, place - SCOPE_WORDS) : place]):
        gap = words[left.stop : right.first]
        is_feature = left.concept.kind in ("finding", "organism")
        if not subjects:
            # A label may run on before its colon: 'Vascular invasion (large vessels): absent'.
            is_label = gap[-1:] == [":"] or left.concept.kind == "organism"
            belongs = _LINKS.issuperset(gap) or (is_feature and is_label and len(gap) <= 5)
            is_plural = "are" in gap or "were" in gap or (is_label and is_feature)
        elif gap in (["by"], ["of"], ["("]):  # 'Vascular invasion by carcinoma: absent'.
            belongs = is_feature or left.concept is right.concept
            if belongs and gap != ["("]:
                subjects.pop()
        else:
            is_list = bool(gap) and _CONJUNCTIONS.issuperset(gap)
            has_conjunction |= gap != [","]
            # A label's list has no diagnosis in it: 'Carcinoma, LVI and necrosis: absent'.
            is_label = words[sentence[place].first - 1] == ":"
            fits = is_plural and (not is_label or (is_feature and has_conjunction))
            belongs = is_list and (fits or gap == ["or"])
        if left.cue or not belongs:
            break
        subjects.append(left)
        right = left
    return subjects
