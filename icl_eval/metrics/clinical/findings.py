"""The one reader of findings, behind both `extract` and the `clinical` metric."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.clinical import (
    diagnosis,
    extent,
    grading,
    involvement,
    metastasis,
    qualifiers,
    staging,
    wording,
)
from icl_eval.metrics.clinical.diagnosis import Diagnosis
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.gleason import choose_gleason, gleason_scores, grade_group
from icl_eval.metrics.clinical.lexicon import Lexicon, load_lexicon
from icl_eval.metrics.clinical.margins import margin_status
from icl_eval.metrics.clinical.mentions import Mention, Reading, read
from icl_eval.metrics.clinical.node_counts import count_nodes
from icl_eval.metrics.clinical.organ import choose_organ
from icl_eval.metrics.clinical.receptors import RECEPTORS, marker_statuses
from icl_eval.metrics.clinical.side import choose_side

FIELDS = (
    "subtype",
    "her2",
    "er",
    "pr",
    "organ",
    "histological_type",
    "behaviour",
    "grade",
    "gleason",
    "pt",
    "pn",
    "margins",
    "lymphovascular_invasion",
    "nodes",
    "side",
    "size_mm",
    "nodes_positive",
    "nodes_examined",
    "pm",
    "depth",
    "metastatic",
    "grade_group",
)
_SUBTYPES = {"invasive ductal carcinoma": "IDC", "invasive lobular carcinoma": "ILC"}
_UNTYPED = ("malignant neoplasm", "carcinoma", "invasive breast carcinoma")
# A registrar's ICD-O coding, 'infiltrating duct, NOS 8500/3', in which /3 means invasive.
_STAMP = re.compile(
    r"\b(?:(duct)|lobul)\w{0,2}\W[^/]{0,10}?\b(?=\w{0,3}\d)\w{4}/3\b", re.IGNORECASE
)
_HAVE_FIELDS = {
    *("margin", "lymphovascular invasion", "metastasis", "distant metastasis", "tumor"),
    *("triple negative", "Breslow thickness", *(f"grade group {group}" for group in "12345")),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """What a report states. None is not stated, or only suspected."""

    subtype: Finding | None  # IDC or ILC.
    her2: Finding | None  # positive, negative or equivocal, as are er and pr.
    er: Finding | None
    pr: Finding | None
    organ: Finding | None
    histological_type: Finding | None
    behaviour: Finding | None  # benign, uncertain, premalignant, in situ or malignant.
    grade: Finding | None  # 1 to 4, low or high.
    gleason: Finding | None
    pt: Finding | None
    pn: Finding | None
    margins: Finding | None  # positive or negative, as is nodes.
    lymphovascular_invasion: Finding | None  # present or absent.
    nodes: Finding | None
    side: Finding | None  # left, right or bilateral.
    size_mm: Finding | None
    nodes_positive: Finding | None
    nodes_examined: Finding | None
    pm: Finding | None
    depth: Finding | None  # A name in layers.csv, or a thickness such as '4 mm'.
    metastatic: Finding | None  # yes or no.
    grade_group: Finding | None  # 1 to 5.
    origin: Finding | None  # The organ that a metastasis came from.
    diagnoses: tuple[Diagnosis, ...]  # All of them, incidental and suspected ones too.
    leading: Diagnosis | None  # The main one, which may be only suspected.
    # By name. Their values are such as 'necrosis' and 'no perineural invasion'.
    features: Mapping[str, Finding]
    organisms: Mapping[str, Finding]
    own_words: Mapping[str, Finding]  # What the lexicon does not know of the diagnosis.
    has_unknown_disease: bool  # Those words name a disease of their own.
    entities: frozenset[str]  # For fact_ENT, which then need not read the text again.

    def stated(self) -> dict[str, Finding]:
        """Those of FIELDS that the report states."""
        return {name: finding for name in FIELDS if (finding := getattr(self, name))}


# Every arm of a run has the same references, and several metrics read each prediction.
_remembered: dict[tuple[str, Lexicon], Findings] = {}
_MOST_REMEMBERED = 2**15


def extract_findings(text: str) -> Findings:
    key = text, load_lexicon()
    if (findings := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        findings = _remembered[key] = _extract(*key)
    return findings


def extract_entities(text: str, lexicon: Lexicon) -> frozenset[str]:
    """The lexicon's concepts, Gleason scores and stages, whether they are affirmed or not."""
    if findings := _remembered.get((text, lexicon)):
        return findings.entities
    reading = read(text, lexicon)
    return _entities(reading, staging.stage_codes(reading))


def _entities(reading: Reading, stages: Sequence[Sequence[Finding]]) -> frozenset[str]:
    return frozenset(
        [m.concept.name for m in reading.mentions if not (m.cue or m.concept.is_hint)]
        + [f"Gleason {score.value}" for score in gleason_scores(reading)]
        + [code.value for codes in stages for code in codes]
    )


def _extract(text: str, lexicon: Lexicon) -> Findings:
    reading = read(text, lexicon)
    stages = staging.stage_codes(reading)
    pt, pn = map(staging.choose_code, stages)
    pm = staging.choose_code(staging.metastasis_codes(reading))
    stated = qualifiers.qualified(reading, diagnosis.stated_types(reading), lexicon)
    types = qualifiers.without_invasion(reading, stated, _value(pt), lexicon)
    organ = choose_organ(reading, types, lexicon)
    site = _value(organ)
    metastatic, origin = metastasis.metastatic(reading, types, site, pm)
    is_deposit = _value(metastatic) == "yes" and types and metastasis.is_deposit(reading, types[0])
    home = _value(origin) if origin or is_deposit else site
    diagnoses = diagnosis.tally_diagnoses(reading, types, home, lexicon)
    main = _main(diagnoses)
    grade = grading.choose_grade(reading, main)
    if main and main.type.behaviour == "premalignant":
        diagnoses = [grading.with_tier(each, grade, lexicon) for each in diagnoses]
        main = _main(diagnoses)
    behaviour = Finding(main.type.behaviour, main.span) if main else None
    if not diagnoses:
        behaviour = diagnosis.denial_of_cancer(reading)

    markers = marker_statuses(reading)
    gleason = choose_gleason(reading, home)
    group = grade_group(reading, home, gleason)
    if grade and group and grade.span[1] == group.span[1]:
        grade = None  # The prostate's 'ISUP grade 2' is a grade group.
    codes = list(staging.residual_codes(reading))
    size, thickness = extent.measurements(reading, _value(behaviour))
    layer = extent.deepest_layer(reading) if _value(behaviour) != "benign" else None
    nodes, positive, examined = _nodes(reading, pn)
    leading = diagnosis.leading_diagnosis(diagnoses) if any(d.hedged for d in diagnoses) else main
    own_words = wording.own_words(reading, types, leading)
    organisms = [mention for mention in reading.mentions if mention.concept.kind == "organism"]
    return Findings(
        subtype=_subtype(main) or _subtype_in_stamp(text, main, organ),
        her2=markers.get("HER2"),
        er=markers.get("ER"),
        pr=markers.get("PR"),
        organ=organ,
        histological_type=diagnosis.specific_type(main),
        behaviour=behaviour,
        grade=grade,
        gleason=gleason,
        pt=None if pt and staging.is_misread(reading, pt, site) else pt,
        pn=pn,
        margins=margin_status(reading, codes),
        lymphovascular_invasion=involvement.vascular_invasion(reading, codes),
        nodes=nodes,
        side=choose_side(reading, types, site, pt),
        size_mm=size,
        nodes_positive=positive,
        nodes_examined=examined,
        pm=pm,
        depth=(thickness or layer) if site == "skin" else (layer or thickness),
        metastatic=metastatic,
        grade_group=group,
        origin=origin,
        diagnoses=tuple(diagnoses),
        leading=leading,
        entities=_entities(reading, stages),
        features=_features(reading, diagnoses, markers),
        organisms=_present_or_not(organisms, reading),
        own_words=own_words,
        has_unknown_disease=wording.names_a_disease(reading, own_words.values()),
    )


def _value(finding: Finding | None) -> str:
    return finding.value if finding else ""


def _main(diagnoses: Sequence[Diagnosis]) -> Diagnosis | None:
    return diagnosis.leading_diagnosis([each for each in diagnoses if not each.hedged])


def _subtype(main: Diagnosis | None) -> Finding | None:
    if main is None:
        return None
    names = (_SUBTYPES[name] for name in main.type.lineage if name in _SUBTYPES)
    return next((Finding(name, main.span) for name in names), None)


def _subtype_in_stamp(text: str, main: Diagnosis | None, organ: Finding | None) -> Finding | None:
    """Where OCR has ruined the diagnosis, its coding may still be legible."""
    is_cancer = main is not None and main.type.behaviour == "malignant"
    is_typed = main is not None and is_cancer and main.type.name not in _UNTYPED
    if is_typed or (organ and organ.value != "breast"):
        return None
    stamp = _STAMP.search(text)
    return Finding("IDC" if stamp[1] else "ILC", stamp.span()) if stamp else None


def _nodes(
    reading: Reading, pn: Finding | None
) -> tuple[Finding | None, Finding | None, Finding | None]:
    """Their status, the number positive and the number examined. pN has the last word."""
    verdicts = involvement.node_verdicts(reading)
    positive, examined = count_nodes(reading, {word: v.value for word, v in verdicts.items()})
    if pn:
        status: Finding | None = Finding("negative" if pn.value[2] == "0" else "positive", pn.span)
    else:
        status = involvement.node_status(verdicts.values(), positive)
    if status and status.value == "negative":
        return status, Finding("0", status.span), examined
    return status, None if _value(positive) == "0" else positive, examined


def _features(
    reading: Reading, diagnoses: Sequence[Diagnosis], markers: Mapping[str, Finding]
) -> dict[str, Finding]:
    """Findings with no field of their own: lesions, stains, and diagnoses that are denied."""
    stated = {name for each in diagnoses for name in each.type.lineage}
    mentions = [
        mention
        for mention in reading.mentions
        if (mention.concept.kind == "finding" and mention.concept.name not in _HAVE_FIELDS)
        or (
            mention.negated
            and mention.concept.kind == "type"
            and mention.concept.lineage[1:]
            and mention.concept.name not in stated
        )
    ]
    stains = {
        name: Finding(name if result.value == "positive" else f"no {name}", result.span)
        for name, result in markers.items()
        if name not in RECEPTORS and result.value != "equivocal"
    }
    diseases = {each.value.removeprefix("no "): each for each in wording.unknown_diseases(reading)}
    return _present_or_not(mentions, reading) | stains | diseases


def _present_or_not(mentions: Sequence[Mention], reading: Reading) -> dict[str, Finding]:
    found: dict[str, Finding] = {}
    for mention in mentions:
        name = mention.concept.name
        if mention.aside or mention.hedged or mention.section == "gross":
            continue
        # Present anywhere is present, so saying both 'necrosis' and 'no necrosis' gains nothing.
        if name not in found or (not mention.negated and found[name].value != name):
            value = f"no {name}" if mention.negated else name
            found[name] = Finding(value, reading.span(mention))
    return found
