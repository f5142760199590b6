"""Compares a summary's clinical findings with its source's."""

from collections.abc import Iterator
from dataclasses import dataclass

from icl_eval.metrics.clinical import staging
from icl_eval.metrics.clinical.diagnosis import leading_diagnosis
from icl_eval.metrics.clinical.findings import Findings, extract_findings
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.metrics.clinical.mentions import Reading, read

_RECEPTORS = ("her2", "er", "pr")
_SPREAD = ("margins", "lymphovascular_invasion", "nodes")
_ALWAYS_IMPLIED = ("tumor", "metastasis", "malignant neoplasm")
_SAME_GRADE = ({"1", "low"}, {"2", "low"}, {"3", "high"}, {"4", "high"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Differences:
    contradicted: list[str]
    # Margins, invasion and nodes, apart: in a long scanned report these are often misread.
    spread: list[str]
    absent: list[str]


def compare_findings(source: str, summary: str) -> Differences:
    said, given = extract_findings(summary), extract_findings(source)
    summary_reading, source_reading = (read(text, load_lexicon()) for text in (summary, source))
    known = {name for diagnosis in given.diagnoses for name in diagnosis.type.lineage} | {
        name
        for mention in source_reading.mentions
        for name in (mention.concept.name, mention.concept.organ, *mention.concept.lineage)
    }
    contradicted = _other_verdicts(said, given, _RECEPTORS) + _other_type(said, given, known)
    absent = [
        mention.concept.name
        for mention in summary_reading.mentions
        if mention.concept.kind in ("type", "organ", "marker", "finding", "procedure")
        and not (mention.concept.is_hint or mention.concept.name in _ALWAYS_IMPLIED)
        and mention.concept.name not in known
    ]
    # A report may hold several grades or stages, and a summary may pick any of them.
    codes = dict.fromkeys(_codes(source_reading))
    for name, value in dict.fromkeys(_codes(summary_reading)):
        options = [option for kind, option in codes if kind == name]
        if not options:
            absent.append(f"{name} {value}")
        elif not any(_agree(name, value, option) for option in options):
            contradicted.append(f"{name} {value} for {' or '.join(options)}")
    return Differences(
        contradicted=contradicted,
        spread=_other_verdicts(said, given, _SPREAD),
        absent=list(dict.fromkeys(absent)),
    )


def _other_verdicts(said: Findings, given: Findings, names: tuple[str, ...]) -> list[str]:
    ours, theirs = said.stated(), given.stated()
    return [
        f"{name.replace('_', ' ')} {ours[name].value} for {theirs[name].value}"
        for name in names
        if name in ours and name in theirs and ours[name].value != theirs[name].value
    ]


def _other_type(said: Findings, given: Findings, known: set[str]) -> list[str]:
    """A main diagnosis that the source never names, and that is no subtype of the source's."""
    ours, theirs = leading_diagnosis(said.diagnoses), leading_diagnosis(given.diagnoses)
    if not (ours and theirs) or ours.type.name in known or theirs.type.name in ours.type.lineage:
        return []
    return [f"{ours.type.name} for {theirs.type.name}"]


def _codes(reading: Reading) -> Iterator[tuple[str, str]]:
    for name, found in zip(("T stage", "N stage"), staging.stage_codes(reading), strict=True):
        yield from ((name, code.value) for code in found)
    yield from (("Gleason", score.value) for score in staging.gleason_scores(reading))
    for mention in reading.mentions:
        if mention.concept.kind == "grade":
            yield "grade", mention.concept.name.removeprefix("grade ").removesuffix(" grade")


def _agree(name: str, said: str, given: str) -> bool:
    if name == "grade":
        return said == given or {said, given} in _SAME_GRADE
    if name == "Gleason" and not ("+" in said and "+" in given):
        return staging.gleason_total(said) == staging.gleason_total(given)
    return said.startswith(given) or given.startswith(said)
