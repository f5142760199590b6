"""The credit for the diagnosis itself: its organ, its behaviour and its type."""

import re
from collections.abc import Sequence

from icl_eval.metrics.clinical.details import FieldMatch, compare_named, is_denial
from icl_eval.metrics.clinical.diagnosis import Diagnosis, is_tumour, specific_type
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.findings import Findings
from icl_eval.metrics.clinical.lexicon import Concept, load_lexicon

NEAR = 0.5  # The credit for a near miss, such as rectum for colon.
_TYPE, _NORMAL = "histological_type", "normal tissue"
_SEVERITY = {"benign": 0, "uncertain": 1.5, "premalignant": 1.5, "in situ": 2, "malignant": 3}
_NOTHING_FOUND = 0.7  # The credit for 'benign' or 'no tumor' where the tissue is normal.
_OTHER_STAGE = 0.25  # The credit for a carcinoma's own in situ form, or the reverse.
_STAGE = re.compile("^(non-invasive papillary|invasive) | in situ$")
_COEXISTING = 0.5  # How much of a rival a condition is that is no tumour: these come together.
# What is left of the credit for behaviour and type
_HEDGED = 0.75  # where only the prediction hedges,
_MISPLACED = {"behaviour": 0.8, _TYPE: 0.4}  # where they are put in the wrong organ or in none,
_WRONG = 0.95  # and after a wrong organ or an unrelated type, since those are worse than none.
# How much of a family of diseases its own words are, by the length of its lineage.
_OWN_WORDS = {1: 0.7, 2: 0.5, 3: 0.1}
_FEW_OWN_WORDS = 0.04
_OWN_WORDS_OF_CONDITION = 0.3  # 'Stasis dermatitis' and 'perioral dermatitis' are two diseases.


def compare_diagnoses(said: Findings, truth: Findings) -> tuple[dict[str, float], list[FieldMatch]]:
    """The credit for each part that the reference speaks to, and the comparisons behind it."""
    organ = _field("organ", said.organ, truth.organ)
    behaviour = _field("behaviour", _behaviour(said), _behaviour(truth))
    kind = _kind(said.leading, truth.leading, behaviour)
    words = list(compare_named("wording", _affirmed(said), _affirmed(truth)))
    expected_words = [word for word in words if word.reference]

    parts = {each.field: each.credit for each in (behaviour, kind) if each.reference}
    if expected_words:
        share, overlap = _share_of_own_words(truth), _overlap(words)
        if kind.reference and not truth.has_unknown_disease:
            overlap *= max(kind.credit, NEAR)  # The right adjective on the wrong disease.
        known = kind.credit if kind.reference else behaviour.credit
        parts[_TYPE] = (1 - share) * known + share * overlap
        if behaviour.reference and not behaviour.predicted:  # The same disease behaves the same.
            parts["behaviour"] = share * overlap
    elif behaviour.reference and behaviour.reference.value == "benign" and not kind.reference:
        # The reference found nothing, so any disease is an invention.
        is_invented = kind.predicted and kind.predicted.value != _NORMAL
        parts[_TYPE] = (behaviour.credit == 1) * (NEAR if is_invented else 1.0)

    trust = _trust(said, truth) * _WRONG ** (organ.is_contradiction + kind.is_contradiction)
    # 'Adenocarcinoma' could be anywhere. The very disease, such as 'chordoma', needs no organ.
    is_exact = parts.get(_TYPE, 0) >= 0.95 and not _is_family(said.leading)
    is_misplaced = organ.reference and not organ.credit and (organ.predicted or not is_exact)
    for name in parts:
        parts[name] *= trust * (_MISPLACED[name] if is_misplaced else 1)
    if organ.reference:
        parts["organ"] = organ.credit
    return parts, [organ, behaviour, kind, *expected_words]


def _kind(said: Diagnosis | None, truth: Diagnosis | None, behaviour: FieldMatch) -> FieldMatch:
    credit = _type_credit(said.type, truth.type) if said and truth else 0.0
    if truth and truth.type.name == _NORMAL and not specific_type(said):
        credit = _NOTHING_FOUND * (behaviour.credit == 1)
    return FieldMatch(_TYPE, specific_type(said), specific_type(truth), credit)


def _affirmed(findings: Findings) -> dict[str, Finding]:
    return {stem: word for stem, word in findings.own_words.items() if not is_denial(word)}


def _share_of_own_words(truth: Findings) -> float:
    """The less the lexicon knows of a diagnosis, the more its own words are the type."""
    main = truth.leading
    if main is None:
        return 1.0
    if truth.has_unknown_disease:
        return _OWN_WORDS[1]
    if main.type.name == _NORMAL:
        return _OWN_WORDS[2]
    if not _is_family(main):
        return _FEW_OWN_WORDS
    least = _FEW_OWN_WORDS if is_tumour(main.type) else _OWN_WORDS_OF_CONDITION
    return max(least, _OWN_WORDS.get(len(main.type.lineage), 0))


def _is_family(main: Diagnosis | None) -> bool:
    return main is not None and main.type.name in load_lexicon().families


def _overlap(words: Sequence[FieldMatch]) -> float:
    """The F-measure in which a missing word counts four times as much as a spare one."""
    shared = sum(each.credit for each in words)
    expected = sum(bool(each.reference) for each in words)
    given = sum(bool(each.predicted) for each in words)
    return 5 * shared / (4 * expected + given)


def _behaviour(findings: Findings) -> Finding | None:
    main = findings.leading
    return Finding(main.type.behaviour, main.span, main.hedged) if main else findings.behaviour


def _field(name: str, said: Finding | None, truth: Finding | None) -> FieldMatch:
    if not (said and truth):
        credit = 0.0
    elif said.value == truth.value:
        credit = 1.0
    elif name == "organ":
        organs = load_lexicon().concepts["organ"]
        credit = NEAR * (organs[said.value].group == organs[truth.value].group != "")
    else:
        steps = max(1, abs(_SEVERITY[said.value] - _SEVERITY[truth.value]))
        credit = max(0.0, 1 - NEAR * steps)
    return FieldMatch(name, said, truth, credit)


def _type_credit(said: Concept, truth: Concept) -> float:
    """The share of the way down the tree to the true type; halved on leaving that way."""
    if {said.behaviour, truth.behaviour} == {"in situ", "malignant"}:
        return _OTHER_STAGE * (_STAGE.sub("", said.name) == _STAGE.sub("", truth.name))
    shared = len(set(said.lineage) & set(truth.lineage))
    if shared == len(truth.lineage):
        return 1.0 if shared == len(said.lineage) else 0.9  # The right type, and a subtype of it.
    # The first steps, to 'malignant' and to 'carcinoma', are the easy ones.
    share = (max(0, shared - 1) / max(1, len(truth.lineage) - 1)) ** 2
    return share if shared == len(said.lineage) else NEAR * share


def _trust(said: Findings, truth: Findings) -> float:
    """Share the credit among rival diagnoses, so that listing several gains nothing."""
    if (main := said.leading) is None:
        return 1.0
    accepted = [main.type, *(diagnosis.type for diagnosis in truth.diagnoses)]
    rivals = sum(
        min(1.0, diagnosis.votes / main.votes) * (1.0 if is_tumour(diagnosis.type) else _COEXISTING)
        for diagnosis in said.diagnoses
        if (diagnosis.type.behaviour == main.type.behaviour or diagnosis.hedged)
        and diagnosis.type.name != _NORMAL
        and not any(diagnosis.type.name in other.lineage for other in accepted)
    )
    is_hedged = main.hedged and not (truth.leading and truth.leading.hedged)
    return (_HEDGED if is_hedged else 1) / (1 + rivals)
