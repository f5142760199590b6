"""Chooses a report's main diagnosis from the many that it mentions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical.finding import Finding, Span
from icl_eval.metrics.clinical.lexicon import Concept, Lexicon
from icl_eval.metrics.clinical.mentions import Mention, Reading

# A mention's vote depends on the heading that it stands under.
VOTES = {"diagnosis": 3.0, "": 2.0, "description": 1.0, "gross": 0.5, "history": 0.5}
_HEDGE = 0.5
_NOTHING_WRONG = ("benign change", "normal tissue")
_NAMED_AS_IN = {  # Lesions that go by the name that they have in another organ.
    **{("adenoma", gut): "colon" for gut in ("rectum", "appendix", "small intestine", "stomach")},
    **{("dysplasia", organ): "cervix" for organ in ("vagina", "vulva", "anus")},
}
_PERSONS = ("he", "she", "patient")
_UMBRELLA = "non-small cell carcinoma"
GRAVITY = {"benign": 0, "uncertain": 1, "premalignant": 2, "in situ": 3, "malignant": 4}


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    type: Concept
    span: Span
    votes: float
    hedged: bool  # Never stated without a hedge.


def stated_types(reading: Reading) -> list[Mention]:
    """The diagnoses that are said of this specimen."""
    apart = _about_margins_or_nodes(reading)
    types = [
        mention
        for mention in reading.mentions
        if mention.concept.kind == "type"
        and not (mention.negated or mention.aside)
        # 'Benign lymph node' and 'margins unremarkable' do not make the specimen benign.
        and not (mention.concept.name in _NOTHING_WRONG and mention.sentence in apart)
    ]
    # Beside a specimen's diagnosis, 'She has a lymphoma' tells of another illness.
    if len(types) < 2:
        return types
    own = [m for m in types if not _is_about_the_patient(reading, m)]
    if (
        own
        and own[0].concept.lineage[1:]
        and (own[0] is types[0] or ":" in reading.before(own[0].first, 6))
    ):
        return own
    return types


def _is_about_the_patient(reading: Reading, mention: Mention) -> bool:
    before = reading.before(mention.first, 12)
    return (
        0 < len(before) < 12
        and before[0] in _PERSONS
        and {":", "diagnosis", "diagnosed"}.isdisjoint(before)
    )


def denial_of_cancer(reading: Reading) -> Finding | None:
    """'No tumor present' and 'negative for malignancy' call a specimen benign."""
    apart = _about_margins_or_nodes(reading)
    for mention in reading.mentions:
        concept = mention.concept
        is_cancer = concept.behaviour == "malignant" or concept.name in ("tumor", "neoplasm")
        if is_cancer and mention.negated and not mention.aside and mention.sentence not in apart:
            return Finding("benign", reading.span(mention))
    return None


def is_tumour(concept: Concept) -> bool:
    return concept.behaviour != "benign" or "benign neoplasm" in concept.lineage


def specific_type(main: Diagnosis | None) -> Finding | None:
    """The most general types, such as 'malignant neoplasm', say no more than the behaviour."""
    if main is None or len(main.type.lineage) == 1:
        return None
    return Finding(main.type.name, main.span, main.hedged)


def gravest(types: Sequence[Mention]) -> list[Mention]:
    """The mentions of the gravest behaviour."""
    top = max((GRAVITY[mention.concept.behaviour] for mention in types), default=0)
    return [mention for mention in types if GRAVITY[mention.concept.behaviour] == top]


def tally_diagnoses(
    reading: Reading, types: Iterable[Mention], organ: str, lexicon: Lexicon
) -> list[Diagnosis]:
    """Each distinct diagnosis, under the name that it has in this organ, in order of mention."""
    mentions: dict[Concept, list[Mention]] = {}
    for mention in types:
        concept = mention.concept
        if not concept.is_hint:  # An unknown '-itis' of the colon need not be colitis.
            place = _NAMED_AS_IN.get((concept.name, organ), organ)
            concept = lexicon.local_types.get((place, concept.name), concept)
        mentions.setdefault(concept, []).append(mention)
    subsumed = _subsumed(mentions) if len(mentions) > 1 else set()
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
    if len(diagnoses) < 2:
        return diagnoses[0] if diagnoses else None
    behaviour = max(diagnoses, key=_gravity).type.behaviour
    candidates = [d for d in diagnoses if d.type.behaviour == behaviour]
    # Normal tissue lies beside most lesions.
    if any(d.type.name not in _NOTHING_WRONG for d in candidates):
        candidates = [d for d in candidates if d.type.name != "normal tissue"]
    depth = 0
    while candidates[1:] and (deeper := [d for d in candidates if len(d.type.lineage) > depth]):
        votes: dict[str, float] = {}
        for diagnosis in deeper:
            branch = diagnosis.type.lineage[depth]
            votes[branch] = votes.get(branch, 0) + diagnosis.votes
        chosen = max(votes, key=votes.__getitem__)
        candidates = [d for d in deeper if d.type.lineage[depth] == chosen]
        depth += 1
    return candidates[0]


def _gravity(diagnosis: Diagnosis) -> float:
    """A suspected cancer outranks inflammation, and no tumour that is stated outright."""
    concept = diagnosis.type
    if diagnosis.hedged:
        return 0.9 + GRAVITY[concept.behaviour] / 10 if concept.behaviour != "benign" else 0
    if "benign neoplasm" in concept.lineage:
        return 1.5
    return GRAVITY[concept.behaviour]


def _vote(mention: Mention) -> float:
    return VOTES[mention.section] * (_HEDGE if mention.hedged else 1)


def _about_margins_or_nodes(reading: Reading) -> set[int]:
    """Unless a node is the first organ named and the only one, and so the specimen itself."""
    nodes = reading.all_of("lymph node")
    if nodes and ":" in reading.after(nodes[0].stop, 6):
        organs = {m.concept.name for m in reading.mentions if m.concept.kind == "organ"}
        nodes = nodes if len(organs) > 1 else []
    return {mention.sentence for mention in (*reading.all_of("margin"), *nodes)}
