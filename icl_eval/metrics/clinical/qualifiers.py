"""Reads the words around a diagnosis that change it: 'carcinoma (6 cm), clear cell type'."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, takewhile

from icl_eval.metrics.clinical.diagnosis import is_tumour
from icl_eval.metrics.clinical.lexicon import Concept, Lexicon
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import split_words, word_set

_REACH_WORDS = 18
_LABEL_REACH_WORDS = 40
_LONGEST_QUALIFIER = 4
_SEPARATORS = word_set(", ( ) : of")
_ENDS = word_set("; with without no not")
SUBTYPE_NOUNS = word_set("type subtype variant")
_PADDING = SUBTYPE_NOUNS | word_set(
    "a an is pattern only entirely purely wholly predominantly mainly who histologic"
)
_BESIDE_IN_SITU = word_set("and carcinoma component focal foci extensive associated adjacent")
_INVASIVE = word_set("invasive infiltrating invades invading invade infiltrates microinvasive")
_DENIALS = word_set("no not non without for")
_FIRST_LAYER = "(?:lamina propria|stroma|basement membrane|dermis|dermal)"
_NOT_INVASIVE = re.compile(
    r"\b(?:(?:no|without|negative for) (?:(?:evidence|sign) of )?(?:definite |stromal )?"
    r"(?:invasion|invasive (?:component|growth))(?! (?:of|into|beyond|through|in|to)\b)"
    r"|(?<![a-z] )(?:stromal )?invasion (?:is |: )(?:absent|not (?:seen|identified|present))"
    rf"|(?:no|without|negative for) (?:evidence of )?"
    rf"(?:{_FIRST_LAYER} invasion|invasion (?:of|into) {_FIRST_LAYER})"
    rf"|{_FIRST_LAYER} (?:invasion (?:is |: )(?:absent|not)|is not (?:invaded|breached))"
    rf"|not invade {_FIRST_LAYER}|not invade(?! [a-z])|is not invasive"
    r"|non ?invasive(?! component)|(?:confined|limited) to (?:epidermis|epithelium))\b"
)
_ABOUT_INVASION = word_set(
    "invasion invasive noninvasive invade invaded breached epidermis epithelium"
)


def qualified(reading: Reading, types: Sequence[Mention], lexicon: Lexicon) -> list[Mention]:
    """The same mentions, each as the type that its qualifiers make of it."""
    found: list[Mention] = []
    for mention in types:
        concept = _with_subtype(reading, mention, lexicon)
        concept = _with_behaviour(reading, mention, concept)
        is_adjective = reading.words[mention.first : mention.stop] in (["benign"], ["malignant"])
        if (is_adjective and _qualifies_another(reading, mention)) or (
            found and _is_alias(reading, found[-1], mention)
        ):
            continue
        found.append(mention if concept is mention.concept else replace(mention, concept=concept))
    return found


def without_invasion(
    reading: Reading, types: Sequence[Mention], pt: str, lexicon: Lexicon
) -> Sequence[Mention]:
    """A carcinoma or melanoma that the report calls not invasive is in situ."""
    is_in_situ_stage = pt in ("pTa", "pTis")
    if (pt and not is_in_situ_stage) or _states_invasion(reading):
        return types
    if not (is_in_situ_stage or _denies_invasion(reading)):
        return types
    found = []
    for mention in types:
        name = _words(mention.concept.name.removeprefix("invasive "))
        prefixes = [["non", "invasive"], ["in", "situ"]][:: -1 if pt == "pTis" else 1]
        forms = (lexicon.type_called([*prefix, *name]) for prefix in prefixes)
        found.append(replace(mention, concept=next(filter(None, forms), mention.concept)))
    return found


def qualifiers_after(reading: Reading, mention: Mention) -> Iterator[list[str]]:
    """The phrases between commas and brackets that follow a diagnosis, or its 'Type:' label."""
    tail = reading.after(mention.stop, _REACH_WORDS)
    following = mention.stop + len(tail) + 1
    if reading.words[following : following + 2] in (["it", "is"], ["tumor", "is"]):
        tail = [*tail, ",", *reading.after(following + 2, _REACH_WORDS)]
    for is_separator, run in groupby(tail, _SEPARATORS.__contains__):
        if is_separator:
            continue
        phrase = list(run)
        if not _ENDS.isdisjoint(phrase) or ("in" in phrase and "situ" not in phrase):
            yield list(takewhile(lambda word: word != "in" and word not in _ENDS, phrase))
            break
        yield phrase
    ahead = reading.words[mention.stop : mention.stop + _LABEL_REACH_WORDS]
    for at, word in enumerate(ahead if ":" in ahead and "type" in ahead else ()):
        if word == "type" and ahead[at + 1 : at + 2] == [":"]:
            yield reading.after(mention.stop + at + 2, _LONGEST_QUALIFIER + 1)


def _with_subtype(reading: Reading, mention: Mention, lexicon: Lexicon) -> Concept:
    """Put each qualifier before the noun, and see whether the lexicon knows the result."""
    concept = mention.concept
    if not is_tumour(concept) and concept.name not in lexicon.families:
        return concept
    written = reading.words[mention.first : mention.stop]
    if written[-2:] == ["in", "situ"] and _is_also_invasive(reading, mention):
        return lexicon.type_called(word for word in written[:-2] if word != ",") or concept
    for phrase in qualifiers_after(reading, mention):
        if len(phrase) > 2 * _LONGEST_QUALIFIER:
            continue
        words = [word for word in phrase if word not in _PADDING]
        if "situ" in words and _BESIDE_IN_SITU.isdisjoint(words):
            words = ["in", "situ"]  # 'All of it in situ'.
        if not 0 < len(words) <= _LONGEST_QUALIFIER or words[0] not in lexicon.root.after:
            continue
        name = _words(concept.name)
        for noun in (written, name, name[-1:]):
            other = lexicon.type_called([*words, *noun])
            # With the last word alone, 'renal cell carcinoma, adrenal' would be the adrenal's.
            if other and (noun in (written, name) or concept.name in other.lineage):
                concept = concept if other.name in concept.lineage else other
                break
    return concept


def _is_also_invasive(reading: Reading, mention: Mention) -> bool:
    """'Ductal carcinoma, in situ and invasive.'"""
    following = reading.after(mention.stop, 3)
    is_last = following[2:] in ([], [","], ["("], [";"])
    return following[:1] == ["and"] and not _INVASIVE.isdisjoint(following[1:2]) and is_last


def _with_behaviour(reading: Reading, mention: Mention, concept: Concept) -> Concept:
    """'Malignant' or 'benign' beside the name of a tumour that can be either."""
    is_either = concept.behaviour == "uncertain" or concept.name.endswith(" tumor")
    if not is_either and "benign neoplasm" not in concept.lineage:
        return concept
    following = reading.after(mention.stop, 4)
    beside = reading.before(mention.first, 1)
    if following[:1] in ([","], ["("]) and following[2:3] in ([], [","], [")"], ["type"]):
        beside += following[1:2]
    if "malignant" in beside:
        return _behaving(concept, "malignant")
    return _behaving(concept, "benign") if "benign" in beside else concept


@cache
def _behaving(concept: Concept, behaviour: str) -> Concept:
    return concept if concept.behaviour == behaviour else replace(concept, behaviour=behaviour)


def _is_alias(reading: Reading, name: Mention, other: Mention) -> bool:
    """The old or short name of a benign lesion: 'Spitz nevus (juvenile melanoma)'."""
    is_next = other.first - name.stop in (1, 2) and reading.words[name.stop] == "("
    is_specific = name.concept.behaviour == "benign" and len(name.concept.lineage) > 2
    return is_specific and is_next and reading.after(other.stop, 1) == [")"]


def _qualifies_another(reading: Reading, adjective: Mention) -> bool:
    place = reading.last_mention(adjective.first)
    return any(
        noun.first == adjective.stop and noun.concept.behaviour == "uncertain"
        for noun in reading.mentions[place + 1 : place + 2]
    )


def _denies_invasion(reading: Reading) -> bool:
    if _ABOUT_INVASION.isdisjoint(reading.vocabulary):
        return False
    return _NOT_INVASIVE.search(" ".join(reading.words)) is not None


def _states_invasion(reading: Reading) -> bool:
    """By its own word, or by spread that only an invasive tumour has."""
    if any(_DENIALS.isdisjoint(reading.before(at, 4)) for at in reading.places_of(_INVASIVE)):
        return True
    spread = (*reading.all_of("metastasis"), *reading.all_of("lymphovascular invasion"))
    return any(mention.is_stated for mention in spread)


@cache
def _words(name: str) -> list[str]:
    return split_words(name).words
