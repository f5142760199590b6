"""The `clinical` metric: how much of the reference's diagnosis a prediction states, and no more."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from icl_eval.metrics.clinical import details
from icl_eval.metrics.clinical.details import Comparison, compare_named, is_denial
from icl_eval.metrics.clinical.diagnosis import (
    Diagnosis,
    is_tumour,
    specific_type,
)
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.findings import Findings, extract_findings
from icl_eval.metrics.clinical.lexicon import Concept, Lexicon, load_lexicon
from icl_eval.metrics.clinical.words import split_words
from icl_eval.support.errors import InputError, count

WEIGHTS = {"organ": 0.1, "behaviour": 0.25, "histological_type": 0.65}
GRAVE_ERRORS = {  # By field.
    "organ": "wrong organ",
    "behaviour": "benign against malignant",
    "side": "wrong side",
    "margins": "margins",
    "nodes": "nodes",
}
_NEAR = 0.5  # The credit for a near miss, such as rectum for colon.
_HEDGED = 0.75  # What is left of a diagnosis that only the prediction hedges.
# What is left of each credit in the wrong organ, or of a general diagnosis that names no organ.
_MISPLACED = {"behaviour": 0.8, "histological_type": 0.4}
_WRONG = 0.95  # And of both after a wrong organ or an unrelated type, which are worse than none.
_NOTHING_FOUND = 0.7  # The credit for 'benign' or 'no tumor' where the tissue is normal.
_COEXISTING = 0.5  # How much of a rival a condition is that is no tumour: these come together.
_SEVERITY = {"benign": 0, "uncertain": 1.5, "premalignant": 1.5, "in situ": 2, "malignant": 3}
# How much of a type its own words are, by the length of its lineage: the vaguer, the more.
_OWN_WORDS = {0: 1.0, 1: 0.7, 2: 0.5, 3: 0.1}
_FEW_OWN_WORDS = 0.04
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    score: float
    # The credit for each of WEIGHTS that the reference speaks to, and what 'details' leave of it.
    parts: Mapping[str, float]
    matched: tuple[Comparison, ...]  # Both state it, and they agree wholly or nearly.
    missed: tuple[Comparison, ...]  # The reference states it; the prediction omits or denies it.
    invented: tuple[Comparison, ...]  # The prediction states it, and the reference does not.
    grave_errors: tuple[str, ...]  # Of GRAVE_ERRORS.


def clinical_signature() -> str:
    return f"clinical|lexicon:{load_lexicon().version}"


def clinical_agreement(predictions: Sequence[str], references: Sequence[str]) -> list[float]:
    """A score in [0, 1] for each pair."""
    scores = [score for score, _ in _results(predictions, references)]
    distinct = set(references)
    if unreadable := sum(not extract_findings(text).stated() for text in distinct):
        log.warning(
            "clinical: no finding was recognised in %s of %d. Such a case is compared by its "
            "words alone. The lexicon is in English.",
            count(unreadable, "reference"),
            len(distinct),
        )
    return scores


def grave_errors(predictions: Sequence[str], references: Sequence[str]) -> list[tuple[str, ...]]:
    """Each pair's kinds of grave error, of GRAVE_ERRORS. Silence is no error."""
    return [errors for _, errors in _results(predictions, references)]


def _results(
    predictions: Sequence[str], references: Sequence[str]
) -> list[tuple[float, tuple[str, ...]]]:
    if len(predictions) != len(references):
        raise InputError(
            f"There are {count(len(predictions), 'prediction')} for "
            f"{count(len(references), 'reference')}. Give one for each."
        )
    lexicon = load_lexicon()
    return [_result(*pair, lexicon) for pair in zip(predictions, references, strict=True)]


@lru_cache(maxsize=2**17)  # The scores and the grave errors are asked for one after the other.
def _result(prediction: str, reference: str, _: Lexicon) -> tuple[float, tuple[str, ...]]:
    explanation = explain(prediction, reference)
    return explanation.score, explanation.grave_errors


def explain(prediction: str, reference: str) -> Explanation:
    """The score of one pair, with the findings behind it. A contradiction is in two lists."""
    said, truth = extract_findings(prediction), extract_findings(reference)
    parts, diagnosis = _compare_diagnoses(said, truth)
    rest = [
        *details.compare_fields(said, truth),
        *compare_named("organism", said.organisms, truth.organisms),
        *_compare_others(said, truth),
    ]
    kept = details.share_kept(rest)
    if parts:
        score = _weighted(parts, kept)
    elif stated := [each.credit for each in rest if each.reference]:
        score = kept * sum(stated) / len(stated)
    else:  # Saying nothing as well would let any gibberish agree.
        words = split_words(reference).words
        score = float(bool(words) and words == split_words(prediction).words)
    everything = [c for c in (*diagnosis, *rest) if c.predicted or c.reference]
    return Explanation(
        score=score,
        parts=parts | {"details": kept},
        matched=tuple(c for c in everything if _is_match(c)),
        missed=tuple(c for c in everything if c.reference and not _is_match(c)),
        invented=tuple(c for c in everything if c.predicted and not _is_match(c)),
        grave_errors=tuple(
            GRAVE_ERRORS[c.field]
            for c in everything
            if c.field in GRAVE_ERRORS and _is_contradiction(c)
        ),
    )


def _is_match(comparison: Comparison) -> bool:
    """A neighbouring grade or stage costs less than a far one, but it is not the same."""
    return comparison.credit >= (_NEAR if comparison.field in WEIGHTS else 0.75)


def _weighted(parts: Mapping[str, float], kept: float) -> float:
    credit = sum(WEIGHTS[name] * part for name, part in parts.items())
    credit /= sum(WEIGHTS[name] for name in parts)
    # Details tell good reports apart. They matter less in one that has the diagnosis wrong.
    return float(credit * kept ** max(0.1, parts.get("histological_type", 1.0)))


def _compare_diagnoses(
    said: Findings, truth: Findings
) -> tuple[dict[str, float], list[Comparison]]:
    said_main, true_main = said.leading, truth.leading
    organ = _field("organ", said.organ, truth.organ)
    behaviour = _field("behaviour", _behaviour(said), _behaviour(truth))
    credit = _type_credit(said_main.type, true_main.type) if said_main and true_main else 0.0
    if true_main and true_main.type.name == "normal tissue" and not specific_type(said_main):
        credit = _NOTHING_FOUND * (behaviour.credit == 1)
    kind = Comparison(
        "histological_type", specific_type(said_main), specific_type(true_main), credit
    )
    words = list(compare_named("wording", _affirmed(said), _affirmed(truth)))

    parts = {each.field: each.credit for each in (behaviour, kind) if each.reference}
    if any(word.reference for word in words):
        # With no known type, the words stand in for it. They cannot make up for a wrong one.
        known, share = (
            credit if kind.reference else behaviour.credit,
            _share_of_own_words(true_main),
        )
        overlap = _overlap(words)
        if truth.has_unknown_disease:
            share = max(share, _OWN_WORDS[1])
        elif kind.reference:
            overlap *= max(credit, _NEAR)
        parts[kind.field] = (1 - share) * known + share * overlap
        if behaviour.reference and not behaviour.predicted:  # The same disease behaves the same.
            parts[behaviour.field] = share * overlap

    trust = _commitment(said_main, said, truth) if said_main else 1.0
    if said_main and said_main.hedged and not (true_main and true_main.hedged):
        trust *= _HEDGED
    trust *= _WRONG ** sum(_is_contradiction(each) for each in (organ, kind))
    is_misplaced = (
        organ.reference and not organ.credit and (organ.predicted or _is_family(said_main))
    )
    parts = {
        name: part * trust * (_MISPLACED[name] if is_misplaced else 1)
        for name, part in parts.items()
    }
    if organ.reference:
        parts["organ"] = organ.credit
    return parts, [organ, behaviour, kind, *(word for word in words if word.reference)]


def _is_contradiction(comparison: Comparison) -> bool:
    return bool(comparison.predicted and comparison.reference and not comparison.credit)


def _affirmed(findings: Findings) -> dict[str, Finding]:
    return {stem: word for stem, word in findings.own_words.items() if not is_denial(word)}


def _share_of_own_words(main: Diagnosis | None) -> float:
    if main is None:
        return _OWN_WORDS[0]
    if main.type.name == "normal tissue":
        return _OWN_WORDS[2]
    share = _OWN_WORDS.get(len(main.type.lineage), _FEW_OWN_WORDS)
    return share if _is_family(main) else _FEW_OWN_WORDS


def _is_family(main: Diagnosis | None) -> bool:
    """Such as 'adenocarcinoma', which could be any of many diseases in many organs."""
    return main is not None and main.type.name in load_lexicon().families


def _overlap(words: Sequence[Comparison]) -> float:
    """The F-measure in which a missing word counts four times as much as a spare one."""
    shared = sum(each.credit for each in words)
    expected = sum(bool(each.reference) for each in words)
    given = sum(bool(each.predicted) for each in words)
    return 5 * shared / (4 * expected + given)


def _behaviour(findings: Findings) -> Finding | None:
    main = findings.leading
    return Finding(main.type.behaviour, main.span, main.hedged) if main else findings.behaviour


def _field(name: str, said: Finding | None, truth: Finding | None) -> Comparison:
    if not (said and truth):
        credit = 0.0
    elif said.value == truth.value:
        credit = 1.0
    elif name == "organ":
        organs = load_lexicon().concepts["organ"]
        credit = _NEAR * (organs[said.value].group == organs[truth.value].group != "")
    else:
        steps = max(1, abs(_SEVERITY[said.value] - _SEVERITY[truth.value]))
        credit = max(0.0, 1 - _NEAR * steps)
    return Comparison(name, said, truth, credit)


def _type_credit(said: Concept, truth: Concept) -> float:
    """The share of the way down the tree to the true type; halved on leaving that way."""
    shared = len(set(said.lineage) & set(truth.lineage))
    if shared == len(truth.lineage):
        return 1.0 if shared == len(said.lineage) else 0.9  # The right type, and a subtype of it.
    # The first steps, to 'malignant' and to 'carcinoma', are the easy ones.
    share = (max(0, shared - 1) / max(1, len(truth.lineage) - 1)) ** 2
    return share if shared == len(said.lineage) else _NEAR * share


def _commitment(main: Diagnosis, said: Findings, truth: Findings) -> float:
    """Share the credit among rival diagnoses, so that listing several gains nothing."""
    accepted = [main.type, *(diagnosis.type for diagnosis in truth.diagnoses)]
    rivals = sum(
        min(1.0, diagnosis.votes / main.votes) * (1.0 if is_tumour(diagnosis.type) else _COEXISTING)
        for diagnosis in said.diagnoses
        if (diagnosis.type.behaviour == main.type.behaviour or diagnosis.hedged)
        and diagnosis.type.name != "normal tissue"
        and not any(diagnosis.type.name in other.lineage for other in accepted)
    )
    return 1 / (1 + rivals)


def _compare_others(said: Findings, truth: Findings) -> Iterator[Comparison]:
    """Features, and the diagnoses that are not compared as the main one."""
    said_main, true_main = said.leading, truth.leading
    is_typed = specific_type(true_main) is not None
    ours, theirs = _others(said, said_main if is_typed else None), _others(truth, true_main)
    for name in (
        *ours,
        *theirs,
    ):  # One report's main diagnosis may be the other's second, or denied.
        for others, main in ((ours, said_main), (theirs, true_main)):
            if main and name in main.type.lineage:
                others.setdefault(name, Finding(name, main.span))
    denied = (
        Comparison("other", said.own_words[stem], word, 0.0)
        for stem, word in truth.own_words.items()
        if stem in said.own_words and is_denial(word) != is_denial(said.own_words[stem])
    )
    yield from compare_named("other", ours, theirs)
    yield from denied


def _others(findings: Findings, main: Diagnosis | None) -> dict[str, Finding]:
    implied = ("normal tissue", *(main.type.lineage if main else ()))
    return dict(findings.features) | {
        d.type.name: Finding(d.type.name, d.span)
        for d in findings.diagnoses
        if d.type.name not in implied and d.type.lineage[1:] and not d.hedged
    }
