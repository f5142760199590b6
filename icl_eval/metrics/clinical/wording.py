"""A diagnosis in the report's own words, for what the lexicon does not know."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from icl_eval.metrics.clinical.diagnosis import Diagnosis, is_tumour
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.qualifiers import SUBTYPE_NOUNS, qualifiers_after
from icl_eval.metrics.clinical.words import STOP, word_set

# Words that tell no diagnosis from another.
_COMMON = word_set("""
    abdomen about additional additionally adjacent all along also and ankle any appear appearance
    architecture are area arising arm around associated back background based been being between
    bilateral both but can case cell change characteristic characterized cheek chest classic
    classical classified clinical clinically columnar compatible component composed condition
    confirm confirmed confirming consistent conventional core correlate correlation crypt
    demonstrate demonstrated deposit described diagnosed diagnosis diagnostic disease disorder
    distal ear early elbow epithelial epithelium evidence examination examined exhibit extensive
    face feature final finding finger focal focally foci focus following foot for forearm forehead
    fragment from further gland glandular grade hand has have having histologic histologically
    histology identified include including indicate indicating indicative infiltrating infiltrative
    into invasive its keeping knee large left leg lesion level likely lining lobe located lower
    marked mass material may measuring microscopic mild mildly minimal moderate moderately more
    morphology most mucosa mucosal multiple neck needle nodule non nos nose noted observed one only
    origin other overall parenchyma part pathologic pathology patient pattern picture piece poorly
    predominantly presence present primary probable process proximal punch received recommended
    recurrent region report represent representing residual result right sample sampled secondary
    section seen severe shave shin shoulder show side significant single site small some
    specifically specimen squamous stage stain staining stroma submitted subtype such summary
    syndrome taken that their there these this those three tissue toe trephine trunk two type
    typical unifocal upper variant villi villous wall was well were where which while within wrist
""")
_NEW_CLAUSE = word_set(". ; : but with")
_DISEASE = re.compile(r"...(?:oma|osis|iasis|pathy|plasia|plakia)$")
_DISEASE_NOUNS = (["disease"], ["syndrome"], ["disorder"], ["tumor"])
_NO_DISEASE = word_set("diagnosis prognosis anastomosis lymphadenopathy stroma")
_ENDING = re.compile(r"(?<=....)(?:osis|otic|ous|ic|al|ar|ed|ing|um|us|[aeiy])$")
_MODIFIER_WORDS = 3


def own_words(
    reading: Reading, types: Sequence[Mention], main: Diagnosis | None
) -> dict[str, Finding]:
    """By stem. Beside a known tumour, only the words that describe it: 'pilomatrical carcinoma'."""
    if main and is_tumour(main.type) and main.type.lineage[1:]:
        named = next(m for m in types if reading.span(m) == main.span)
        places = list(_describing(reading, named))
        return {_stem(reading.words[place]): _finding(reading, place) for place in places}
    # Denied first, so that a word that is also affirmed ends up affirmed.
    words = {
        _stem(reading.words[place]): _finding(reading, place, denied=denied)
        for place, denied in sorted(_unknown(reading), key=lambda found: not found[1])
    }
    # With no tumour, a finding such as 'intestinal metaplasia' may be the whole diagnosis.
    return words | {
        m.concept.name: Finding(m.concept.name, reading.span(m))
        for m in reading.mentions
        if m.concept.kind in ("finding", "organism") and m.is_stated and m.section != "gross"
        if m.concept.name not in ("margin", "tumor")
    }


def names_a_disease(reading: Reading, words: Iterable[Finding]) -> bool:
    """Whether one of these words is a disease's name: 'peliosis', 'Sweet syndrome'."""
    places = (reading.word_at(word.span[0]) for word in words if not word.value.startswith("no "))
    return any(
        _is_unknown(reading, place)
        and (_is_disease(reading.words[place]) or reading.after(place + 1, 1) in _DISEASE_NOUNS)
        for place in places
    )


def unknown_diseases(reading: Reading) -> Iterator[Finding]:
    """Words that look like the name of a disease, such as 'malakoplakia'."""
    for word in sorted(filter(_is_disease, reading.vocabulary)):
        place = reading.words.index(word)
        if _is_unknown(reading, place) and not _is_aside(reading, place):
            yield _finding(reading, place, denied=_is_denied(reading, place))


@lru_cache(maxsize=2**16)
def _is_disease(word: str) -> bool:
    return word not in _NO_DISEASE and _DISEASE.search(word) is not None


def _describing(reading: Reading, tumour: Mention) -> Iterator[int]:
    if tumour.concept.is_hint:
        yield tumour.first
    before = reading.before(tumour.first, _MODIFIER_WORDS)
    for place in range(tumour.first - 1, tumour.first - 1 - len(before), -1):
        if len(reading.words[place]) < 3 or _term_at(reading, place, cues_only=True):
            break
        if _is_unknown(reading, place):
            yield place
    has_subtype = not SUBTYPE_NOUNS.isdisjoint(reading.vocabulary)
    for phrase in qualifiers_after(reading, tumour) if has_subtype else ():
        if phrase and phrase[-1] in SUBTYPE_NOUNS:
            places = (reading.words.index(word, tumour.stop) for word in phrase)
            yield from (place for place in places if _is_unknown(reading, place))


def _unknown(reading: Reading) -> Iterator[tuple[int, bool]]:
    method = {  # 'Ultrasound-guided core biopsy'.
        place
        for mention in reading.mentions
        if mention.concept.kind == "procedure"
        for place in range(mention.first - _MODIFIER_WORDS, mention.first)
        if all(
            word.isalpha() and word not in ("in", "on")
            for word in reading.words[place : mention.first]
        )
    }
    for place in range(len(reading.words)):
        if _is_unknown(reading, place) and not _is_aside(reading, place) and place not in method:
            yield place, _is_denied(reading, place)


def _is_unknown(reading: Reading, place: int) -> bool:
    word = reading.words[place]
    is_common = len(word) < 3 or word in _COMMON or word.endswith("ally")
    return not is_common and word.isalpha() and not _term_at(reading, place)


def _term_at(reading: Reading, word: int, *, cues_only: bool = False) -> bool:
    """Whether the lexicon accounts for this word. Of a type's ending, it knows only the family."""
    place = reading.last_mention(word)
    if place < 0 or (mention := reading.mentions[place]).stop <= word:
        return False
    if cues_only:
        return bool(mention.cue)
    return not (mention.concept.kind == "type" and mention.concept.is_hint)


def _is_aside(reading: Reading, place: int) -> bool:
    return reading.section_at(place) == "gross" or reading.is_history(reading.starts[place])


def _is_denied(reading: Reading, word: int) -> bool:
    """By the last cue before it in its clause, or the first after it."""
    place = reading.last_mention(word)
    for cue in reversed(reading.mentions[max(0, place - 5) : place + 1]):
        if cue.cue:
            gap = reading.words[cue.stop : min(word, cue.stop + 30)]
            if cue.cue in ("denies", "negative for") and _NEW_CLAUSE.isdisjoint(gap):
                return True
            break
    return any(
        cue.cue == "absent" and cue.first - word < 5 and STOP not in reading.words[word : cue.first]
        for cue in reading.mentions[place + 1 : place + 2]
    )


def _stem(word: str) -> str:
    return _ENDING.sub("", word)


def _finding(reading: Reading, place: int, *, denied: bool = False) -> Finding:
    span = reading.starts[place], reading.ends[place]
    return Finding(("no " if denied else "") + reading.words[place], span)
