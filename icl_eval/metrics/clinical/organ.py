"""Reads which organ was sampled."""

from collections.abc import Sequence

from icl_eval.metrics.clinical.diagnosis import VOTES, gravest, leading_diagnosis, tally_diagnoses
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.lexicon import Lexicon
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.metastasis import is_deposit, opening_specimen, origins_named
from icl_eval.metrics.clinical.words import word_set

# How much a mention of an organ counts, by its part in the sentence.
_HINT, _OPERATION, _NAMED, _LABEL, _SEAT = 0.2, 0.9, 1.0, 1.5, 3.0
_BESIDE_DIAGNOSIS = 6.0
_IMPLIED_BY_TYPE = 5.0
_REACHING = word_set(
    "invade invaded invading invasion infiltrate infiltrated into extend extending extension "
    "adherent adjacent close abut abutting near spread reaches reach involves growing"
)
_SEAT_WORDS = word_set("of in arising located originating left right distal proximal upper lower")


def choose_organ(reading: Reading, types: Sequence[Mention], lexicon: Lexicon) -> Finding | None:
    """The organ that was sampled: of two tumours, that of the leading one."""
    main = gravest(types)
    if len({mention.concept.organ for mention in main} - {""}) > 1:
        leading = leading_diagnosis(tally_diagnoses(reading, main, "", lexicon))
        if leading and leading.type.organ:
            main = [m for m in main if m.concept.organ in ("", leading.type.organ)]
    # A report that gives the tumour first and its deposits later is about the tumour's own organ.
    is_primary = bool(main) and not is_deposit(reading, main[0])
    beside = {m.sentence for m in main if not (is_primary and is_deposit(reading, m))}
    specimen = opening_specimen(reading)
    origins = {mention.first for mention in origins_named(reading)}
    votes: dict[str, float] = {}
    best: dict[str, tuple[float, Mention]] = {}

    def vote(organ: str, mention: Mention, weight: float) -> None:
        weight *= VOTES[mention.section]
        votes[organ] = votes.get(organ, 0) + weight
        if organ not in best or weight > best[organ][0]:
            best[organ] = weight, mention

    for place, mention in enumerate(reading.mentions):
        concept = mention.concept
        organ = concept.name if concept.kind == "organ" else concept.organ
        if not organ or concept.kind == "type" or (mention.aside and mention.section != "history"):
            continue
        if mention is specimen:
            vote(organ, mention, _LABEL * _BESIDE_DIAGNOSIS)
        elif mention.first in origins:
            vote(organ, mention, _HINT / 2)
        elif organ != "lymph node" or _is_node_specimen(reading, mention, main):
            emphasis = _BESIDE_DIAGNOSIS if mention.sentence in beside else 1
            vote(organ, mention, _weight(reading, place) * emphasis)
    for mention in main:
        if mention.concept.organ:
            vote(
                mention.concept.organ,
                mention,
                _HINT if is_deposit(reading, mention) else _IMPLIED_BY_TYPE,
            )
    # Nodes come with most resections; they are the organ of a lymphoma, or when alone.
    if not any("lymphoma" in m.concept.lineage for m in main):
        rivals = (weight for organ, weight in votes.items() if organ != "lymph node")
        if max(rivals, default=0) > _HINT * VOTES["diagnosis"]:
            votes.pop("lymph node", None)
    if not votes:
        return None
    organ = max(votes, key=votes.__getitem__)
    is_squamous = 2 * sum("squamous" in m.concept.name for m in main) >= len(main) > 0
    if organ == "uterus" and "cervix" in votes and is_squamous:
        organ = "cervix"  # The only part of the uterus with that epithelium.
    return Finding(organ, reading.span(best[organ][1]))


def _weight(reading: Reading, place: int) -> float:
    mention, previous = reading.mentions[place], reading.mentions[place - 1]
    kind = mention.concept.kind
    if mention.negated or kind == "layer":
        return _HINT
    if kind == "procedure":
        return _OPERATION
    if place and previous.concept.kind == "type":
        gap = reading.between(previous, mention)
        # 'Carcinoma of the cervix'. A hint, such as the ureter, names an organ only so.
        if gap == ["of"] or (gap and _SEAT_WORDS.issuperset(gap) and not mention.concept.is_hint):
            return _SEAT
    if mention.concept.is_hint or not _REACHING.isdisjoint(reading.before(mention.first, 5)):
        return _HINT
    return _LABEL if _is_label(reading, mention) else _NAMED


def _is_label(reading: Reading, mention: Mention) -> bool:
    """Whether it opens a sentence that names a specimen: 'Left kidney, excision:'."""
    return len(reading.before(mention.first, 3)) < 3 and ":" in reading.after(mention.stop, 6)


def _is_node_specimen(reading: Reading, node: Mention, main: Sequence[Mention]) -> bool:
    """In 'Carcinoma. Nodes negative.' the nodes only stage a tumour of some other organ."""
    if not main or "lymphoma" in main[0].concept.lineage or node.first < main[0].first:
        return True
    return node.sentence == main[0].sentence and "metastatic" in reading.before(main[0].first, 4)
