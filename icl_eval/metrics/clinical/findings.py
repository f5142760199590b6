"""The one reader of findings, behind both `extract` and the `clinical` metric."""

import re
from dataclasses import dataclass
from functools import lru_cache

from icl_eval.metrics.clinical import diagnosis, involvement, staging
from icl_eval.metrics.clinical.diagnosis import Diagnosis
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.lexicon import Lexicon, load_lexicon
from icl_eval.metrics.clinical.mentions import Reading, read
from icl_eval.metrics.clinical.receptors import receptor_statuses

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
)
_SUBTYPES = {"invasive ductal carcinoma": "IDC", "invasive lobular carcinoma": "ILC"}
_UNTYPED = ("malignant neoplasm", "carcinoma", "invasive breast carcinoma")
# A registrar's ICD-O coding, 'infiltrating duct, NOS 8500/3', in which /3 means invasive.
_STAMP = re.compile(
    r"\b(?:(duct)|lobul)\w{0,2}\W[^/]{0,10}?\b(?=\w{0,3}\d)\w{4}/3\b", re.IGNORECASE
)
_HAVE_FIELDS = ("margin", "lymphovascular invasion", "metastasis", "tumor", "triple negative")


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
    diagnoses: tuple[Diagnosis, ...]  # All of them, incidental and suspected ones too.
    features: tuple[Finding, ...]  # Such as 'necrosis' and 'no perineural invasion'.

    def stated(self) -> dict[str, Finding]:
        """Those of FIELDS that the report states."""
        return {name: finding for name in FIELDS if (finding := getattr(self, name))}


def extract_findings(text: str) -> Findings:
    return _extract(text, load_lexicon())


@lru_cache(maxsize=2**14)  # Every arm of a run has the same references.
def _extract(text: str, lexicon: Lexicon) -> Findings:
    reading = read(text, lexicon)
    types = diagnosis.stated_types(reading)
    organ = diagnosis.choose_organ(reading, types)
    diagnoses = diagnosis.tally_diagnoses(reading, types, organ.value if organ else "", lexicon)
    main = diagnosis.leading_diagnosis([d for d in diagnoses if not d.hedged])
    if main:
        behaviour: Finding | None = Finding(main.type.behaviour, main.span)
    else:
        behaviour = None if diagnoses else diagnosis.denial_of_cancer(reading)
    receptors = receptor_statuses(reading)
    pt, pn = map(staging.choose_code, staging.stage_codes(reading))
    return Findings(
        subtype=_subtype(main) or _subtype_in_stamp(text, main, organ),
        her2=receptors.get("HER2"),
        er=receptors.get("ER"),
        pr=receptors.get("PR"),
        organ=organ,
        # The most general types, such as 'malignant neoplasm', say no more than the behaviour.
        histological_type=Finding(main.type.name, main.span)
        if main and main.type.lineage[1:]
        else None,
        behaviour=behaviour,
        grade=diagnosis.choose_grade(reading, behaviour.value if behaviour else ""),
        gleason=staging.choose_gleason(reading),
        pt=pt,
        pn=pn,
        margins=involvement.margin_status(reading),
        lymphovascular_invasion=involvement.vascular_invasion(reading),
        nodes=_nodes_from_stage(pn) if pn else involvement.node_status(reading),
        diagnoses=tuple(diagnoses),
        features=_features(reading),
    )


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


def _nodes_from_stage(pn: Finding) -> Finding:
    return Finding("negative" if pn.value.startswith("pN0") else "positive", pn.span)


def _features(reading: Reading) -> tuple[Finding, ...]:
    features: dict[str, Finding] = {}
    for mention in reading.mentions:
        name = mention.concept.name
        if mention.concept.kind != "finding" or name in _HAVE_FIELDS:
            continue
        if mention.aside or mention.hedged or mention.section == "gross":
            continue
        # Present anywhere is present, so saying both 'necrosis' and 'no necrosis' gains nothing.
        if name not in features or (not mention.negated and features[name].value != name):
            value = f"no {name}" if mention.negated else name
            features[name] = Finding(value, reading.span(mention))
    return tuple(features.values())
