"""Chooses a report's organ, main diagnosis and grade from the many that it mentions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical.finding import Finding, Span
from icl_eval.metrics.clinical.lexicon import Concept, Lexicon
from icl_eval.metrics.clinical.mentions import Mention, Reading

# A mention's vote depends on the heading that it stands under.
_VOTES = {"diagnosis": 3.0, "": 2.0, "description": 1.0, "gross": 0.5, "history": 0.5}
_HINT, _HEDGE, _BESIDE_DIAGNOSIS = 0.2, 0.5, 6.0
_UMBRELLA = "non-small cell carcinoma"
_GRAVITY = {"benign": 0, "uncertain": 1, "premalignant": 2, "in situ": 3, "malignant": 4}


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    type: Concept
    span: Span
    votes: float
    hedged: bool  # Never stated without a hedge.


def stated_types(reading: Reading) -> list[Mention]:
    """The diagnoses that are said of this specimen."""
    apart = _about_margins_or_nodes(reading)
    return [
        mention
        for mention in reading.mentions
        if mention.concept.kind == "type"
        and not (mention.negated or mention.aside)
        # 'Benign lymph node' and 'margins unremarkable' do not make the specimen benign.
        and not (mention.concept.name == "benign change" and mention.sentence in apart)
    ]


def denial_of_cancer(reading: Reading) -> Finding | None:
    """'No tumor present' and 'negative for malignancy' call a specimen benign."""
    apart = _about_margins_or_nodes(reading)
    for mention in reading.mentions:
        concept = mention.concept
        is_cancer = concept.behaviour == "malignant" or concept.name in ("tumor", "neoplasm")
        if is_cancer and mention.negated and not mention.aside and mention.sentence not in apart:
            return Finding("benign", reading.span(mention))
    return None


def choose_organ(reading: Reading, types: Sequence[Mention]) -> Finding | None:
    gravest = max((_GRAVITY[m.concept.behaviour] for m in types), default=0)
    main = [m for m in types if _GRAVITY[m.concept.behaviour] == gravest]
    beside = {mention.sentence for mention in main}
    votes: dict[str, float] = {}
    best: dict[str, tuple[float, Mention]] = {}

    def vote(organ: str, mention: Mention, weight: float) -> None:
        weight *= _VOTES[mention.section]
        votes[organ] = votes.get(organ, 0) + weight
        if organ not in best or weight > best[organ][0]:
            best[organ] = weight, mention

    for mention in reading.mentions:
        concept = mention.concept
        if concept.kind == "organ" or (concept.kind == "procedure" and concept.organ):
            if mention.aside and mention.section != "history":
                continue
            weight = _HINT if concept.is_hint or mention.negated else 1.0
            if mention.sentence in beside:
                weight *= _BESIDE_DIAGNOSIS
            vote(concept.organ or concept.name, mention, weight)
    for mention in main:
        if mention.concept.organ:  # An organ named beside the type outvotes the one it implies.
            vote(mention.concept.organ, mention, _BESIDE_DIAGNOSIS - 1)
    # Nodes come with most resections; they are the organ of a lymphoma, or when alone.
    if len(votes) > 1 and not any("lymphoma" in m.concept.lineage for m in main):
        votes.pop("lymph node", None)
    if not votes:
        return None
    organ = max(votes, key=votes.__getitem__)
    return Finding(organ, reading.span(best[organ][1]))


def tally_diagnoses(
    reading: Reading, types: Iterable[Mention], organ: str, lexicon: Lexicon
) -> list[Diagnosis]:
    """Each distinct diagnosis, under the name that it has in this organ, in order of mention."""
    mentions: dict[Concept, list[Mention]] = {}
    for mention in types:
        local = lexicon.local_types.get((organ, mention.concept.name), mention.concept)
        mentions.setdefault(local, []).append(mention)
    subsumed = _subsumed(mentions)
    return [
        Diagnosis(
            type=concept,
            span=reading.span(max(found, key=_vote)),
            votes=sum(map(_vote, found)),
            hedged=all(mention.hedged for mention in found),
        )
        for concept, found in mentions.items()
        if concept not in subsumed
    ]


def _subsumed(mentions: dict[Concept, list[Mention]]) -> set[Concept]:
    """Types that are part of another stated diagnosis, though the tree sets them beside it."""
    firm = [concept for concept, found in mentions.items() if not all(m.hedged for m in found)]
    components = {name for concept in firm for name in concept.components}
    # 'Non-small cell carcinoma, favor adenocarcinoma' is one diagnosis.
    carcinomas = [concept for concept in mentions if "carcinoma" in concept.lineage[:-1]]
    return {concept for concept in mentions if not components.isdisjoint(concept.lineage)} | {
        concept for concept in carcinomas if concept.name == _UMBRELLA and len(carcinomas) > 1
    }


def leading_diagnosis(diagnoses: Sequence[Diagnosis]) -> Diagnosis | None:
    """Of the gravest diagnoses, follow the votes from the general type to the specific."""
    if not diagnoses:
        return None
    behaviour = max(diagnoses, key=_gravity).type.behaviour
    candidates = [d for d in diagnoses if d.type.behaviour == behaviour]
    depth = 0
    while deeper := [d for d in candidates if len(d.type.lineage) > depth]:
        votes: dict[str, float] = {}
        for diagnosis in deeper:
            branch = diagnosis.type.lineage[depth]
            votes[branch] = votes.get(branch, 0) + diagnosis.votes
        chosen = max(votes, key=votes.__getitem__)
        candidates = [d for d in deeper if d.type.lineage[depth] == chosen]
        depth += 1
    return candidates[0]


def choose_grade(reading: Reading, behaviour: str) -> Finding | None:
    """The grade of the main lesion, not of a precursor beside it."""
    best: tuple[tuple[bool, float], Mention] | None = None
    for sentence in reading.sentences.values():
        for place, mention in enumerate(sentence):
            concept = mention.concept
            if not _is_stated_grade(mention) or _yields_to_number(reading, sentence, place):
                continue
            if concept.is_hint and mention.section == "gross":  # G2 is a cassette there.
                continue
            graded = _graded_type(sentence, place)
            if graded and (graded.negated or _is_precursor(graded.concept, behaviour)):
                continue
            rank = (not concept.is_hint, _VOTES[mention.section])
            if best is None or rank > best[0]:
                best = rank, mention
    if best is None:
        return None
    value = best[1].concept.name.removeprefix("grade ").removesuffix(" grade")
    return Finding(value, reading.span(best[1]))


def _is_stated_grade(mention: Mention) -> bool:
    is_stated = not (mention.negated or mention.aside or mention.hedged)
    return mention.concept.kind == "grade" and is_stated


def _yields_to_number(reading: Reading, sentence: Sequence[Mention], place: int) -> bool:
    """Differentiation only implies a grade: 'well-differentiated astrocytoma, WHO grade II'."""
    if reading.words[sentence[place].stop - 1] != "differentiated":
        return False
    return any(
        _is_stated_grade(later)
        and not later.concept.is_hint
        and later.concept.name[-1].isdecimal()
        and "grade" in reading.words[later.first : later.stop]
        and _graded_type(sentence, at) is _graded_type(sentence, place)
        for at, later in enumerate(sentence[place + 1 : place + 4], start=place + 1)
    )


def _graded_type(sentence: Sequence[Mention], place: int) -> Mention | None:
    """The diagnosis just after a grade, else the one before it."""
    for following in sentence[place + 1 : place + 2]:
        if following.concept.kind == "type" and following.first - sentence[place].stop <= 1:
            return following
    earlier = reversed(sentence[max(0, place - 8) : place])
    return next((m for m in earlier if m.concept.kind == "type"), None)


def _is_precursor(graded: Concept, main_behaviour: str) -> bool:
    is_milder = _GRAVITY[graded.behaviour] < _GRAVITY.get(main_behaviour, 0)
    return is_milder and graded.behaviour in ("premalignant", "in situ")


def _gravity(diagnosis: Diagnosis) -> float:
    """A suspected cancer outranks inflammation, and no tumour that is stated outright."""
    concept = diagnosis.type
    if diagnosis.hedged:
        return 0.9 + _GRAVITY[concept.behaviour] / 10 if concept.behaviour != "benign" else 0
    if "benign neoplasm" in concept.lineage:
        return 1.5
    return _GRAVITY[concept.behaviour]


def _vote(mention: Mention) -> float:
    return _VOTES[mention.section] * (_HEDGE if mention.hedged else 1)


def _about_margins_or_nodes(reading: Reading) -> set[int]:
    return {m.sentence for m in reading.mentions if m.concept.name in ("margin", "lymph node")}
