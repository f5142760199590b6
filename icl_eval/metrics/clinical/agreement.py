"""The `clinical` metric: how much of the reference's diagnosis a prediction states."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical.diagnosis import Diagnosis, leading_diagnosis
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.findings import FIELDS, Findings, extract_findings
from icl_eval.metrics.clinical.lexicon import Concept, load_lexicon
from icl_eval.metrics.clinical.staging import gleason_total
from icl_eval.metrics.clinical.words import split_words
from icl_eval.support.errors import InputError, count

WEIGHTS = {"organ": 0.15, "behaviour": 0.3, "histological_type": 0.3, "details": 0.25}
DETAILS = [name for name in FIELDS if name not in (*WEIGHTS, "subtype")]  # Subtype repeats type.
_NEAR = 0.5  # The credit for a near miss, such as pT2a for pT2b, or rectum for colon.
_HEDGED = 0.75  # What is left of a diagnosis that only the prediction hedges.
_WRONG_ORGAN = 0.5  # What is left of a diagnosis that is placed in an unrelated organ.
_COEXISTING = (
    0.5  # How much of a rival a condition is that is no tumour: these often come together.
)
_SEVERITY = {"benign": 0, "uncertain": 1.5, "premalignant": 1.5, "in situ": 2, "malignant": 3}
_GRADES = {"low": ("1", "2"), "high": ("3", "4")}
GRAVE_ERRORS = {  # By field.
    "organ": "wrong organ",
    "behaviour": "benign against malignant",
    "side": "wrong side",
    "margins": "margins",
    "nodes": "nodes",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Comparison:
    field: str  # One of findings.FIELDS, or 'other'.
    predicted: Finding | None
    reference: Finding | None
    credit: float  # In [0, 1].


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    score: float
    parts: Mapping[str, float]  # The credit for each of WEIGHTS that the reference speaks to.
    matched: tuple[Comparison, ...]  # Both state it, and they agree wholly or in part.
    missed: tuple[Comparison, ...]  # The reference states it; the prediction omits or denies it.
    invented: tuple[Comparison, ...]  # The prediction states it, and the reference does not.


def clinical_signature() -> str:
    return f"clinical|lexicon:{load_lexicon().version}"


def clinical_agreement(predictions: Sequence[str], references: Sequence[str]) -> list[float]:
    """A score in [0, 1] for each pair."""
    findings = _read_all(predictions, references)
    scores, unreadable = [], set()
    for prediction, reference in zip(predictions, references, strict=True):
        parts, _ = _compare(findings[prediction], findings[reference])
        scores.append(_score(parts, prediction, reference))
        if not parts:
            unreadable.add(reference)
    if unreadable:
        log.warning(
            "clinical: no finding was recognised in %s of %d. Such a case scores 0 unless its "
            "prediction has the same words. The lexicon is in English.",
            count(len(unreadable), "reference"),
            len(set(references)),
        )
    return scores


def grave_errors(predictions: Sequence[str], references: Sequence[str]) -> list[tuple[str, ...]]:
    """Each pair's kinds of grave error, of GRAVE_ERRORS. Silence is no error."""
    findings = _read_all(predictions, references)
    return [
        tuple(
            kind
            for comparison in _compare(findings[prediction], findings[reference])[1]
            if (kind := GRAVE_ERRORS.get(comparison.field))
            and comparison.predicted
            and comparison.reference
            and not comparison.credit
        )
        for prediction, reference in zip(predictions, references, strict=True)
    ]


def _read_all(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Findings]:
    if len(predictions) != len(references):
        raise InputError(
            f"There are {count(len(predictions), 'prediction')} for "
            f"{count(len(references), 'reference')}. Give one for each."
        )
    return {text: extract_findings(text) for text in {*predictions, *references}}


def explain(prediction: str, reference: str) -> Explanation:
    """The score of one pair, with the findings behind it. A contradiction is in two lists."""
    parts, comparisons = _compare(extract_findings(prediction), extract_findings(reference))
    return Explanation(
        score=_score(parts, prediction, reference),
        parts=parts,
        matched=tuple(c for c in comparisons if c.credit >= _NEAR),
        missed=tuple(c for c in comparisons if c.credit < _NEAR and c.reference),
        invented=tuple(c for c in comparisons if c.credit < _NEAR and c.predicted),
    )


def _score(parts: Mapping[str, float], prediction: str, reference: str) -> float:
    if not parts:  # Saying nothing as well would let any gibberish agree.
        words = split_words(reference).words
        return float(bool(words) and words == split_words(prediction).words)
    earned = sum(WEIGHTS[name] * credit for name, credit in parts.items())
    return earned / sum(WEIGHTS[name] for name in parts)


def _compare(said: Findings, truth: Findings) -> tuple[dict[str, float], list[Comparison]]:
    said_main, true_main = leading_diagnosis(said.diagnoses), leading_diagnosis(truth.diagnoses)
    organ = _field("organ", said.organ, truth.organ)
    behaviour = _field("behaviour", _behaviour(said, said_main), _behaviour(truth, true_main))
    kind = Comparison(
        "histological_type",
        _type(said_main),
        _type(true_main),
        _type_credit(said_main.type, true_main.type) if said_main and true_main else 0.0,
    )
    details = [_field(name, getattr(said, name), getattr(truth, name)) for name in DETAILS]
    others = list(_compare_others(_others(said, said_main), _others(truth, true_main)))

    trust = _commitment(said_main, said, truth) if said_main else 1.0
    if said_main and said_main.hedged and not (true_main and true_main.hedged):
        trust *= _HEDGED
    if organ.predicted and organ.reference and not organ.credit:
        trust *= _WRONG_ORGAN

    parts = {"organ": organ.credit} if organ.reference else {}
    parts |= {c.field: trust * c.credit for c in (behaviour, kind) if c.reference}
    credits = [detail.credit for detail in details if detail.reference]
    if any(other.reference for other in others):
        credits.append(_f1(others))
    if credits:
        # The grade and margins of a tumour are worth nothing in a report that denies the tumour.
        relevance = behaviour.credit if behaviour.reference else 1.0
        parts["details"] = trust * relevance * sum(credits) / len(credits)
    everything = (organ, behaviour, kind, *details, *others)
    return parts, [c for c in everything if c.predicted or c.reference]


def _behaviour(findings: Findings, main: Diagnosis | None) -> Finding | None:
    return Finding(main.type.behaviour, main.span, main.hedged) if main else findings.behaviour


def _type(main: Diagnosis | None) -> Finding | None:
    is_specific = main is not None and len(main.type.lineage) > 1
    return Finding(main.type.name, main.span, main.hedged) if main and is_specific else None


def _field(name: str, said: Finding | None, truth: Finding | None) -> Comparison:
    if not (said and truth):
        return Comparison(name, said, truth, 0.0)
    return Comparison(name, said, truth, _credit(name, said.value, truth.value))


def _credit(name: str, said: str, truth: str) -> float:
    if said == truth:
        return 1.0
    match name:
        case "organ":
            organs = load_lexicon().concepts["organ"]
            return _NEAR * (organs[said].group == organs[truth].group != "")
        case "behaviour":
            steps = max(1, abs(_SEVERITY[said] - _SEVERITY[truth]))
            return max(0.0, 1 - _NEAR * steps)
        case "grade":
            return float(said in _GRADES.get(truth, ()) or truth in _GRADES.get(said, ()))
        case "gleason":
            return _NEAR * (gleason_total(said) == gleason_total(truth))
        case "pt" | "pn":
            return _NEAR * (said[:3] == truth[:3])
    return 0.0


def _type_credit(said: Concept, truth: Concept) -> float:
    """The share of the way down the tree to the true type; halved on leaving that way."""
    shared = len(set(said.lineage) & set(truth.lineage))
    if shared == len(truth.lineage):
        return 1.0 if shared == len(said.lineage) else 0.9  # The right type, and a subtype of it.
    share = max(0, shared - 1) / max(1, len(truth.lineage) - 1)
    return share if shared == len(said.lineage) else _NEAR * share


def _commitment(main: Diagnosis, said: Findings, truth: Findings) -> float:
    """Share the credit among rival diagnoses, so that listing several gains nothing."""
    accepted = [main.type, *(diagnosis.type for diagnosis in truth.diagnoses)]
    rivals = sum(
        min(1.0, diagnosis.votes / main.votes)
        * (1.0 if _is_tumour(diagnosis.type) else _COEXISTING)
        for diagnosis in said.diagnoses
        if (diagnosis.type.behaviour == main.type.behaviour or diagnosis.hedged)
        and not any(diagnosis.type.name in other.lineage for other in accepted)
    )
    return 1 / (1 + rivals)


def _is_tumour(concept: Concept) -> bool:
    return concept.behaviour != "benign" or "benign neoplasm" in concept.lineage


def _others(findings: Findings, main: Diagnosis | None) -> dict[str, Finding]:
    """Features, and diagnoses besides the main one."""
    implied = main.type.lineage if main else ()
    incidental = (
        Finding(d.type.name, d.span)
        for d in findings.diagnoses
        if d.type.name not in implied and len(d.type.lineage) > 1 and not d.hedged
    )
    return {finding.value: finding for finding in (*incidental, *findings.features)}


def _compare_others(said: dict[str, Finding], truth: dict[str, Finding]) -> Iterator[Comparison]:
    for value in truth | said:
        yield Comparison(
            "other", said.get(value), truth.get(value), float(value in said and value in truth)
        )


def _f1(others: Sequence[Comparison]) -> float:
    stated = sum(bool(other.predicted) + bool(other.reference) for other in others)
    return 2 * sum(other.credit for other in others) / stated
