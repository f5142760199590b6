"""Compares a summary's clinical findings with its source's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz import fuzz, process

from icl_eval.metrics.clinical import gleason, staging
from icl_eval.metrics.clinical.diagnosis import leading_diagnosis, stated_types
from icl_eval.metrics.clinical.findings import Findings, extract_findings
from icl_eval.metrics.clinical.involvement import every_verdict
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.metrics.clinical.mentions import Reading, read
from icl_eval.metrics.clinical.receptors import every_result

_RECEPTORS = ("her2", "er", "pr")
_SPREAD = {  # Each field, and its name in the lexicon.
    "margins": "margin",
    "lymphovascular_invasion": "lymphovascular invasion",
    "nodes": "lymph node",
}
_ALWAYS_IMPLIED = ("tumor", "metastasis", "malignant neoplasm")
_LESIONS = ("invasion", "extension", "necrosis", "ulceration")  # How their names end.
_DENIALS = frozenset({"no", "not", "without", "negative", "absent", "none", "nor", "or"})
_NO_REACH = 6  # Words.
_SAME_WORD = 70  # Per cent alike, which allows for OCR's slips and for 'lymphatic' as 'lymph'.
_SAME_GRADE = ({"1", "low"}, {"2", "low"}, {"3", "high"}, {"4", "high"})

Verdicts = dict[str, set[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Differences:
    contradicted: list[str]
    # Easily misread: lists of stains, and spread that differs only overall.
    doubted: list[str]
    absent: list[str]
    invented: list[str]  # Those of the absent that no rewording explains.


def compare_findings(source: str, summary: str) -> Differences:
    said, given = extract_findings(summary), extract_findings(source)
    summary_reading, source_reading = (read(text, load_lexicon()) for text in (summary, source))
    known = {name for diagnosis in given.diagnoses for name in diagnosis.type.lineage} | {
        name
        for concept in (mention.concept for mention in source_reading.mentions)
        for name in (concept.name, concept.organ, *concept.lineage, *concept.components)
    }
    known |= {name.upper() for name in _RECEPTORS if name in given.stated()}  # 'Triple negative'.
    contradicted = [
        *_other_verdicts(said, given, _RECEPTORS),
        *_unsupported_verdicts(
            _verdicts(summary_reading, said), _verdicts(source_reading, given, is_source=True)
        ),
        *_other_types(summary_reading, said, given, known),
        *_impossible_types(summary_reading),
    ]
    absent = [
        mention.concept.name
        for mention in summary_reading.mentions
        if mention.concept.kind not in ("cue", "grade")
        and not (mention.concept.is_hint or mention.concept.name in _ALWAYS_IMPLIED)
        and mention.concept.name not in known
    ]
    # A report may hold several grades or stages, and a summary may pick any of them.
    codes = dict.fromkeys(_codes(source_reading))
    if "glioblastoma" in known:
        codes["grade", "4"] = None  # By definition.
    for name, value in dict.fromkeys(_codes(summary_reading)):
        options = [option for kind, option in codes if kind == name]
        if not options:
            absent.append(f"{name} {value}")
        elif not any(_agree(name, value, option) for option in options):
            contradicted.append(f"{name} {value} for {' or '.join(options)}")
    return Differences(
        contradicted=list(dict.fromkeys(contradicted)),
        doubted=[
            *_other_verdicts(said, given, tuple(_SPREAD)),
            *_unsupported_verdicts(_stains(summary_reading), _stains(source_reading)),
        ],
        invented=list(dict.fromkeys(_invented(summary_reading, source_reading, known))),
        absent=list(dict.fromkeys(absent)),
    )


def _other_verdicts(said: Findings, given: Findings, names: tuple[str, ...]) -> list[str]:
    ours, theirs = said.stated(), given.stated()
    return [
        f"{name.replace('_', ' ')} {ours[name].value} for {theirs[name].value}"
        for name in names
        if name in ours and name in theirs and ours[name].value != theirs[name].value
    ]


def _unsupported_verdicts(said: Verdicts, given: Verdicts) -> Iterator[str]:
    """Where the source has a verdict on something, the summary may only repeat one of them."""
    for name, values in said.items():
        for value in sorted(values - given[name]) if name in given else ():
            yield f"{name} {value} for {' or '.join(sorted(given[name]))}"


def _verdicts(reading: Reading, findings: Findings, *, is_source: bool = False) -> Verdicts:
    """All that a text says of margins, nodes and lesions, whichever part it is said of."""
    found = defaultdict(set)
    for field, subject in _SPREAD.items():
        if overall := findings.stated().get(field):
            found[field.replace("_", " ")] = every_verdict(reading, subject) | {overall.value}
    for mention in reading.mentions:
        name, following = mention.concept.name, reading.words[mention.stop : mention.stop + 4]
        is_open = mention.aside or mention.hedged or (":" in following and not mention.negated)
        if is_open or not name.endswith(_LESIONS):
            continue
        if name not in _SPREAD.values():  # Those are read above, with more care.
            found[name].add("absent" if mention.negated else "present")
        # OCR parts a 'no' from what it denies, so a source may be read both ways.
        near = reading.words[max(0, mention.first - _NO_REACH) : mention.stop + 2]
        if is_source and name in found and not _DENIALS.isdisjoint(near):
            found[name].add("absent")
    return found


def _stains(reading: Reading) -> Verdicts:
    found = defaultdict(set)
    for marker, result in every_result(reading):
        found[marker].add(result)
    return found


def _invented(summary: Reading, source: Reading, known: set[str]) -> Iterator[str]:
    """A stain, or a lesion, of which the source has not even the first word."""
    words = set(source.words)
    for mention in summary.mentions:
        concept = mention.concept
        is_lesion = concept.name.endswith(_LESIONS) and not mention.negated
        if (is_lesion or concept.kind in ("marker", "organism")) and concept.name not in known:
            word = summary.words[mention.first]
            if not process.extractOne(word, words, scorer=fuzz.ratio, score_cutoff=_SAME_WORD):
                yield concept.name


def _other_types(
    summary: Reading, said: Findings, given: Findings, known: set[str]
) -> Iterator[str]:
    """A main diagnosis, or any carcinoma, that is neither in the source nor a subtype of its."""
    main, theirs = leading_diagnosis(said.diagnoses), leading_diagnosis(given.diagnoses)
    stated = [m.concept for m in stated_types(summary) if not m.hedged]
    carcinomas = [concept for concept in stated if "carcinoma" in concept.lineage]
    for ours in (main.type, *carcinomas) if main else ():
        if theirs and ours.name not in known and theirs.type.name not in ours.lineage:
            yield f"{ours.name} for {theirs.type.name}"


def _impossible_types(summary: Reading) -> Iterator[str]:
    """'Benign lymphoma', 'malignant leiomyoma'."""
    for left, right in pairwise(summary.mentions):
        word, concept = summary.words[left.stop - 1], right.concept
        if {word, concept.behaviour} == {"benign", "malignant"} and right.first == left.stop:
            yield f"{word} {concept.name}"


def _codes(reading: Reading) -> Iterator[tuple[str, str]]:
    for name, found in zip(("T stage", "N stage"), staging.stage_codes(reading), strict=True):
        yield from ((name, code.value) for code in found)
    yield from (("Gleason", score.value) for score in gleason.gleason_scores(reading))
    grades = [mention for mention in reading.mentions if mention.concept.kind == "grade"]
    # Beside a grade in words, G1 may be a cassette.
    for mention in [m for m in grades if reading.words[m.first] != "g"] or grades:
        yield "grade", mention.concept.name.removeprefix("grade ").removesuffix(" grade")


def _agree(name: str, said: str, given: str) -> bool:
    if name == "grade":
        return said == given or {said, given} in _SAME_GRADE
    if name == "Gleason" and not ("+" in said and "+" in given):
        return gleason.gleason_total(said) == gleason.gleason_total(given)
    return said.startswith(given) or given.startswith(said)
