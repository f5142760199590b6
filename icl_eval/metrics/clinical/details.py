"""What it costs to omit, invent or contradict each finding besides the diagnosis."""

from collections.abc import Iterator, Mapping
from math import sqrt
from typing import NamedTuple

from icl_eval.metrics.clinical.diagnosis import Diagnosis, specific_type
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.findings import Findings
from icl_eval.metrics.clinical.gleason import gleason_total
from icl_eval.metrics.clinical.lexicon import load_lexicon

# Shares of the score. They are set so that a guessed finding loses more than it gains.
SILENT = 0.33  # For stating none of the reference's findings. Half of them cost a quarter of it.
INVENTED = 0.04  # For each finding of weight 1 that the reference lacks.
CONTRADICTED = 0.14  # For each that it contradicts outright, on top of not stating it.
WEIGHTS = {
    "grade": 1.0,
    "gleason": 1.5,
    "pt": 1.0,
    "pn": 0.5,  # It repeats the nodes' status and count.
    "pm": 0.5,
    "margins": 1.0,
    "lymphovascular_invasion": 0.8,
    "nodes": 1.0,
    "nodes_positive": 0.8,
    "nodes_examined": 0.3,
    "side": 1.0,
    "size_mm": 0.8,
    "depth": 0.8,
    "metastatic": 1.5,
    "origin": 1.0,
    "her2": 0.8,
    "er": 0.8,
    "pr": 0.5,
    "organism": 1.5,
    "other": 0.4,
}
_FIELDS = [name for name in WEIGHTS if name not in ("organism", "other")]
_EXPECTED = 0.25  # What is left of the cost of omitting a finding that readers assume.
_ASSUMED = ("negative", "absent", "no", "pN0", "pM0")
_STEP = 0.5  # The distance between neighbours on a scale. Each further step adds less.
_LESS_EXACT = 0.05  # As pT2 is for pT2a.
_GRADES = {"1": 1, "low": 1.2, "2": 2, "3": 3, "high": 3.2, "4": 4}


class FieldMatch(NamedTuple):
    field: str  # One of findings.FIELDS, 'origin', 'organism', 'wording' or 'other'.
    predicted: Finding | None
    reference: Finding | None
    credit: float  # In [0, 1]: how near they are, and 0 if either is silent.

    @property
    def is_contradiction(self) -> bool:
        return bool(self.predicted and self.reference and not self.credit)


def compare_details(said: Findings, truth: Findings) -> list[FieldMatch]:
    return [
        *_compare_fields(said, truth),
        *compare_named("organism", said.organisms, truth.organisms),
        *_compare_others(said, truth),
    ]


def _compare_fields(said: Findings, truth: Findings) -> Iterator[FieldMatch]:
    for name in _FIELDS:
        ours, theirs = getattr(said, name), getattr(truth, name)
        if name == "gleason":
            ours, theirs = _score_or_group(said), _score_or_group(truth)
        elif name == "nodes_positive":  # A count of 0 says no more than `nodes`.
            ours, theirs = (each if each and each.value != "0" else None for each in (ours, theirs))
        if ours and theirs:
            yield FieldMatch(name, ours, theirs, 1 - _distance(name, ours.value, theirs.value))
        elif ours or theirs:
            yield FieldMatch(name, ours, theirs, 0.0)


def _score_or_group(findings: Findings) -> Finding | None:
    score, group = findings.gleason, findings.grade_group
    if group and (score is None or score.value == "7"):
        return Finding(f"grade group {group.value}", group.span)
    return score


def _compare_others(said: Findings, truth: Findings) -> Iterator[FieldMatch]:
    """Features, and the diagnoses that are not compared as the main one."""
    said_main, true_main = said.leading, truth.leading
    is_typed = specific_type(true_main) is not None
    ours, theirs = _others(said, said_main if is_typed else None), _others(truth, true_main)
    # One report's main diagnosis may be the other's second, or denied in it.
    for name in (*ours, *theirs):
        for others, main in ((ours, said_main), (theirs, true_main)):
            if main and name in main.type.lineage:
                others.setdefault(name, Finding(name, main.span))
    denied = (
        FieldMatch("other", said.own_words[stem], word, 0.0)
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


def compare_named(
    field: str, said: Mapping[str, Finding], truth: Mapping[str, Finding]
) -> Iterator[FieldMatch]:
    """Of things that are either present or not."""
    for name in {**truth, **said}:
        ours, theirs = said.get(name), truth.get(name)
        agree = ours and theirs and is_denial(ours) == is_denial(theirs)
        yield FieldMatch(field, ours, theirs, float(bool(agree)))


def is_denial(finding: Finding) -> bool:
    return finding.value.startswith("no ")


def share_kept(comparisons: list[FieldMatch]) -> float:
    """What is left of the score after each finding has taken its cost."""
    kept, stated, missing = 1.0, 1.0, 0.0  # The diagnosis counts as one finding stated.
    # A long report has dozens of minor findings, so each further one counts for less.
    minor = sum(each.field == "other" and bool(each.reference) for each in comparisons)
    invented = 0
    for each in comparisons:
        weight = WEIGHTS[each.field]
        if not each.reference:
            invented += each.field == "other"
            kept *= 1 - INVENTED * weight / (invented if each.field == "other" else 1)
            continue
        distance = 1 - each.credit
        if each.predicted:
            kept *= 1 - CONTRADICTED * weight * distance
        if each.reference.value in _ASSUMED or is_denial(each.reference):
            weight *= _EXPECTED
        if each.field == "other":
            weight /= sqrt(minor)
        stated += weight
        missing += weight * min(1.0, distance / _STEP)
    return kept * (1 - SILENT * (missing / stated) ** 2)


def _distance(name: str, said: str, truth: str) -> float:
    """From 0 for the same to 1 for the opposite."""
    if said == truth:
        return 0.0
    match name:
        case "grade":
            if {said, truth} in ({"low", "1"}, {"high", "3"}, {"high", "4"}):
                return 0.0
            if {said, truth} == {"low", "2"}:
                return _LESS_EXACT
            return _steps(_GRADES[said] - _GRADES[truth])
        case "gleason":
            is_exact = "+" in said and "+" in truth
            steps = abs(_gleason_rank(said) - _gleason_rank(truth))
            return _steps(max(steps, 0.5)) if is_exact or steps > 0.5 else _LESS_EXACT * bool(steps)
        case "pt" | "pn" | "pm":
            if said.startswith(truth) or truth.startswith(said):
                return _LESS_EXACT
            return _steps(max(0.4, abs(_stage_rank(said) - _stage_rank(truth))))
        case "size_mm" | "nodes_examined" | "nodes_positive":
            return _ratio(float(said), float(truth))
        case "depth":
            return _depth_distance(said, truth)
        case "side" | "her2" | "er" | "pr":
            return _STEP if {"bilateral", "equivocal"} & {said, truth} else 1.0
    return 1.0


def _steps(steps: float) -> float:
    return float(1 - (1 - _STEP) ** abs(steps))


def _ratio(one: float, other: float) -> float:
    return 1 - min(one, other) / max(one, other)


def _gleason_rank(score: str) -> float:
    """The grade group, with the top one parted into the totals 9 and 10."""
    if score.startswith("grade group"):
        return int(score[-1])
    if score == "7":
        return 2.5
    total = gleason_total(score)
    return {"3+4": 2, "4+3": 3}.get(score) or {7: 2.5, 8: 4, 9: 5, 10: 5.5}.get(total, total / 6)


def _stage_rank(code: str) -> float:
    """pTa and pTis come before pT1, and each letter is a quarter of a step."""
    if not code[2].isdecimal():
        return 0.0
    return int(code[2]) + max(0, "abcd".find(code[3:4] or "a")) / 4


def _depth_distance(said: str, truth: str) -> float:
    layers = load_lexicon().concepts["layer"]
    if said in layers and truth in layers:
        if said.endswith(f" {truth}") or truth.endswith(f" {said}"):  # 'Reticular dermis'.
            return _LESS_EXACT
        return _steps(layers[said].level - layers[truth].level)
    if said in layers or truth in layers:
        return _LESS_EXACT  # A layer neither confirms nor denies a thickness.
    return _ratio(float(said.removesuffix(" mm")), float(truth.removesuffix(" mm")))
