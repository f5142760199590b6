"""The `clinical` metric: how much of the reference's diagnosis a prediction states, and no more."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from icl_eval.metrics.clinical.details import FieldMatch, compare_details, share_kept
from icl_eval.metrics.clinical.diagnosis_credit import NEAR, compare_diagnoses
from icl_eval.metrics.clinical.findings import extract_findings
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.metrics.clinical.words import split_words
from icl_eval.support.errors import InputError, count

WEIGHTS = {"organ": 0.08, "behaviour": 0.3, "histological_type": 0.62}
GRAVE_ERRORS = {  # By field.
    "organ": "wrong organ",
    "behaviour": "benign against malignant",
    "side": "wrong side",
    "margins": "margins",
    "nodes": "nodes",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    score: float
    # The credit for each of WEIGHTS that the reference speaks to, and what 'details' leave of it.
    parts: Mapping[str, float]
    matched: tuple[FieldMatch, ...]  # Both state it, and they agree wholly or nearly.
    missed: tuple[FieldMatch, ...]  # The reference states it; the prediction omits or denies it.
    invented: tuple[FieldMatch, ...]  # The prediction states it, and the reference does not.
    grave_errors: tuple[str, ...]  # Of GRAVE_ERRORS.


class Judged(NamedTuple):
    score: float
    grave_errors: tuple[str, ...]
    is_unread: bool  # No finding was recognised in the reference.


def clinical_signature() -> str:
    return f"clinical|lexicon:{load_lexicon().version}"


def clinical_agreement(predictions: Sequence[str], references: Sequence[str]) -> list[float]:
    """A score in [0, 1] for each pair."""
    return [each.score for each in judge_pairs(predictions, references)]


def grave_errors(predictions: Sequence[str], references: Sequence[str]) -> list[tuple[str, ...]]:
    """Each pair's kinds of grave error, of GRAVE_ERRORS. Silence is no error."""
    return [each.grave_errors for each in judge_pairs(predictions, references)]


def judge_pairs(predictions: Sequence[str], references: Sequence[str]) -> list[Judged]:
    if len(predictions) != len(references):
        raise InputError(
            f"There are {count(len(predictions), 'prediction')} for "
            f"{count(len(references), 'reference')}. Give one for each."
        )
    by_reference = defaultdict(list)
    for place, reference in enumerate(references):
        by_reference[reference].append(place)
    judged = {}
    # A reference's pairs go together, so it is read once however many texts a table has.
    for reference, places in by_reference.items():
        is_unread = not extract_findings(reference).stated()
        for place in places:
            score, _, comparisons = _compare(predictions[place], reference)
            judged[place] = Judged(score, _grave(comparisons), is_unread)
    return [judged[place] for place in range(len(references))]


def explain(prediction: str, reference: str) -> Explanation:
    """The score of one pair, with the findings behind it. A contradiction is in two lists."""
    score, parts, comparisons = _compare(prediction, reference)
    return Explanation(
        score=score,
        parts=parts,
        matched=tuple(c for c in comparisons if c.reference and _is_match(c)),
        missed=tuple(c for c in comparisons if c.reference and not _is_match(c)),
        invented=tuple(c for c in comparisons if c.predicted and not _is_match(c)),
        grave_errors=_grave(comparisons),
    )


def _compare(prediction: str, reference: str) -> tuple[float, dict[str, float], list[FieldMatch]]:
    said, truth = extract_findings(prediction), extract_findings(reference)
    parts, diagnosis = compare_diagnoses(said, truth)
    rest = compare_details(said, truth)
    kept = share_kept(rest)
    if parts:
        score = _weighted(parts, kept)
    elif stated := [each.credit for each in rest if each.reference]:
        score = kept * sum(stated) / len(stated)
    else:  # Saying nothing as well would let any gibberish agree.
        words = split_words(reference).words
        score = float(bool(words) and words == split_words(prediction).words)
    return score, parts | {"details": kept}, diagnosis + rest


def _grave(comparisons: Sequence[FieldMatch]) -> tuple[str, ...]:
    return tuple(
        GRAVE_ERRORS[c.field] for c in comparisons if c.field in GRAVE_ERRORS and c.is_contradiction
    )


def _is_match(comparison: FieldMatch) -> bool:
    """A neighbouring grade or stage costs less than a far one, but it is not the same."""
    return comparison.credit >= (NEAR if comparison.field in WEIGHTS else 0.75)


def _weighted(parts: Mapping[str, float], kept: float) -> float:
    credit = sum(WEIGHTS[name] * part for name, part in parts.items())
    credit /= sum(WEIGHTS[name] for name in parts)
    # Details tell good reports apart. They matter less in one that has the diagnosis wrong.
    return float(credit * kept ** max(0.1, parts.get("histological_type", 1.0)))
