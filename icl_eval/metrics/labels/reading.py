"""Semantic extraction: which of a task's classes a report states."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from icl_eval.data.tables import heading_key
from icl_eval.metrics.clinical.findings import FIELDS, Findings, extract_findings
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.support.errors import InputError, some

# The organs and histological types of each TCGA study. An empty side admits any.
TCGA_STUDIES = {
    "ACC": ("adrenal gland", "adrenocortical carcinoma"),
    "BLCA": ("bladder", ""),
    "BRCA": ("breast", ""),
    "CESC": ("cervix", ""),
    "CHOL": ("bile duct; liver; gallbladder", "cholangiocarcinoma; adenocarcinoma"),
    "COAD": ("colon; appendix", ""),
    "DLBC": ("", "lymphoma"),
    "ESCA": ("esophagus", ""),
    "GBM": ("brain", "glioblastoma"),
    "HNSC": ("oral cavity; larynx; pharynx; nasal cavity", ""),
    "KICH": ("kidney", "chromophobe renal cell carcinoma"),
    "KIRC": ("kidney", "clear cell renal cell carcinoma"),
    "KIRP": ("kidney", "papillary renal cell carcinoma"),
    "LAML": ("bone marrow", ""),
    "LGG": ("brain", "astrocytoma; oligodendroglioma; oligoastrocytoma"),
    "LIHC": ("liver", "hepatocellular carcinoma"),
    "LUAD": ("lung", "adenocarcinoma"),
    "LUSC": ("lung", "squamous cell carcinoma"),
    "MESO": ("", "mesothelioma"),
    "OV": ("ovary; fallopian tube", ""),
    "PAAD": ("pancreas", ""),
    "PCPG": ("", "paraganglioma"),
    "PRAD": ("prostate", ""),
    "READ": ("rectum", ""),
    "SARC": ("", "sarcoma"),
    "SKCM": ("", "melanoma"),
    "STAD": ("stomach", ""),
    "TGCT": ("testis", ""),
    "THCA": ("thyroid", ""),
    "THYM": ("thymus", ""),
    "UCEC": ("uterus", "carcinoma"),
    "UCS": ("uterus", "carcinosarcoma"),
    "UVM": ("eye", "melanoma"),
}
_ALSO_WORDS = ("ACC", "READ")  # 'Acc. no.' and 'read by' name no study.
# Other ways in which tables write a finding's value.
_YES, _NO = r"positive|pos|present|yes|true|\+|1", r"negative|neg|absent|no|false|-|0"
_SPELLINGS = {
    "IDC": r"idc|((invasive|infiltrating) )?duct(al)?( carcinoma)?(,? nos)?",
    "ILC": r"ilc|((invasive|infiltrating) )?lobular( carcinoma)?(,? nos)?",
    **dict.fromkeys(("positive", "present"), _YES),
    **dict.fromkeys(("negative", "absent"), _NO),
    "yes": rf"{_YES}|metasta(tic|sis)",
    "no": rf"{_NO}|primary",
}
_PREFIX = re.compile(r"^(her2|er|pr|grade|gleason|g(?=\d)|p(?=[tn]\w))[ _]?")
_CODE = re.compile(r"[\W\d_]*|true|false")
# Words that answer a question without naming it.
_BARE_ANSWER = re.compile(rf"{_YES}|{_NO}|{_CODE.pattern}|high|low|other|none|\w|[iv]+")
_DENIAL = re.compile(r"\b(no|not|non|without|negative for|free of)\b[^.;:,]{0,30}$")


@dataclass(frozen=True, slots=True)
class _Disease:
    organs: frozenset[str]
    types: frozenset[str]
    is_study: bool


def label_in_report(text: str, column: str, classes: Collection[str]) -> str | None:
    """The class that the report states; None if it states none of them, or several."""
    if whole := [name for name in classes if _plain(name) == _plain(text)]:
        return whole[0]
    findings, field = extract_findings(text), _field(column, classes)
    if field:
        finding = getattr(findings, field)
        return _only([name for name in classes if finding and _means(name, finding.value)])
    diseases = {name: disease for name in classes if (disease := _disease(name))}
    fitting = _fitting(findings, diseases)
    # A disease that the findings rule out stays out, though the text may mention it.
    left = [n for n in classes if n in fitting or n not in diseases or diseases[n].is_study]
    return _only(fitting) or _only(_named_in(text, column, left))


def require_extractable(column: str, classes: Collection[str]) -> None:
    if not _field(column, classes) and all(_CODE.fullmatch(_plain(name)) for name in classes):
        raise InputError(
            f"No report can state a '{column}' of {some(sorted(classes))}: these are codes. Name "
            f"the classes as reports do, or call the column one of: {', '.join(FIELDS)}."
        )


def _field(column: str, classes: Collection[str]) -> str | None:
    """The finding that answers this task, unless it is read through organ and type."""
    name = re.sub(r"_status(_by_ihc)?$", "", heading_key(column))
    name = "side" if name == "laterality" else name
    if name == "depth" and load_lexicon().concepts["layer"].keys().isdisjoint(map(_plain, classes)):
        return None  # Such classes as 'superficial' and 'deep' are found by their own words.
    subtypes = [any(_means(each, value) for value in ("IDC", "ILC")) for each in classes]
    if name in ("subtype", "organ", "histological_type") or name not in FIELDS:
        is_asked = any(subtypes) and not any(
            _disease(each) for each, known in zip(classes, subtypes, strict=True) if not known
        )
        return "subtype" if is_asked else None
    return name


def _means(name: str, value: str) -> bool:
    plain = _PREFIX.sub("", _plain(name))
    spelling = _SPELLINGS.get(value) or re.escape(_PREFIX.sub("", _plain(value)))
    # A stage's letter refines it: pT2a is T2.
    is_stage = re.fullmatch(r"[tn]\d", plain) and _plain(value).startswith(f"p{plain}")
    return bool(is_stage or re.fullmatch(spelling, plain))


def _disease(name: str) -> _Disease | None:
    if study := TCGA_STUDIES.get(re.sub(r"^TCGA[-_ ]", "", name.upper())):
        organs, types = (frozenset(filter(None, side.split("; "))) for side in study)
        return _Disease(organs, types, is_study=True)
    findings = extract_findings(name)
    organs, types = (
        frozenset([finding.value] if finding else [])
        for finding in (findings.organ, findings.histological_type)
    )
    return _Disease(organs, types, is_study=False) if organs or types else None


def _fitting(findings: Findings, diseases: dict[str, _Disease]) -> list[str]:
    """The classes that fit the report's organ and type best."""
    types = load_lexicon().concepts["type"]
    organ = findings.organ.value if findings.organ else None
    stated = findings.histological_type
    lineage = types[stated.value].lineage if stated else ()
    is_benign = findings.behaviour is not None and findings.behaviour.value == "benign"
    depths: dict[str, int] = {}
    for name, disease in diseases.items():
        depth = max((n for n, each in enumerate(lineage, 1) if each in disease.types), default=0)
        # 'Carcinoma' leaves 'adenocarcinoma' open.
        is_open = not (stated and disease.types) or any(
            lineage[-1] in types[each].lineage for each in disease.types if each in types
        )
        is_elsewhere = organ and disease.organs and organ not in disease.organs
        if (depth or is_open) and not is_elsewhere and not (is_benign and disease.is_study):
            depths[name] = depth
    if organ is None and len({diseases[name].organs for name in depths}) > 1:
        # Without the organ, 'adenocarcinoma' could be the lung's or the colon's.
        return [n for n, depth in depths.items() if depth and not diseases[n].organs]
    deepest = max(depths.values(), default=0)
    return [
        name
        for name, depth in depths.items()
        if depth == deepest and (depth or organ in diseases[name].organs)
    ]


def _named_in(text: str, column: str, classes: Sequence[str]) -> list[str]:
    plain, found = _plain(text), []
    for name in classes:
        pattern = re.escape(_plain(name))
        if _BARE_ANSWER.fullmatch(_plain(name)) or name.upper() in _ALSO_WORDS:
            question = re.escape(_plain(heading_key(column).removesuffix("_status")))
            pattern = rf"{question}(?: status)?(?: is|:| =)? ?{pattern}"
        mentions = re.finditer(rf"(?<!\w){pattern}(?!\w)", plain)
        if any(not _DENIAL.search(plain[max(0, m.start() - 50) : m.start()]) for m in mentions):
            found.append(name)
    # 'Luminal' is not stated by 'luminal A'.
    return [a for a in found if not any(a != b and _plain(a) in _plain(b) for b in found)]


def _plain(text: str) -> str:
    return " ".join(re.sub(r"(?<=\w)[-_](?=\w)", " ", text.casefold()).split())


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None
