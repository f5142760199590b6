"""Every sentence here is synthetic, with the reading that a pathologist would expect."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_eval.metrics.clinical.findings import extract_findings


def value(text, field):
    finding = getattr(extract_findings(text), field)
    return finding.value if finding else ""


TCGA = {
    "ACC": ("Adrenal cortical carcinoma", "adrenal gland", "adrenocortical carcinoma"),
    "BLCA": ("Cystectomy: transitional cell carcinoma", "bladder", "urothelial carcinoma"),
    "BRCA": ("Infiltrating duct carcinoma", "breast", "invasive ductal carcinoma"),
    "CESC": ("Uterine cervix: epidermoid carcinoma", "cervix", "squamous cell carcinoma"),
    "CHOL": ("Common bile duct: adenocarcinoma", "bile duct", "cholangiocarcinoma"),
    "COAD": ("Caecum: colloid carcinoma", "colon", "mucinous adenocarcinoma"),
    "DLBC": ("Lymph node: DLBCL", "lymph node", "diffuse large B-cell lymphoma"),
    "ESCA": ("Oesophagus: adenocarcinoma", "esophagus", "adenocarcinoma"),
    "GBM": ("Glioblastoma multiforme", "brain", "glioblastoma"),
    "HNSC": ("Tongue: squamous carcinoma", "oral cavity", "squamous cell carcinoma"),
    "KICH": ("RCC, chromophobe type", "kidney", "chromophobe renal cell carcinoma"),
    "KIRC": ("Kidney: clear cell carcinoma", "kidney", "clear cell renal cell carcinoma"),
    "KIRP": ("Nephrectomy: papillary carcinoma", "kidney", "papillary renal cell carcinoma"),
    "LAML": ("Acute myeloid leukaemia", "bone marrow", "acute myeloid leukemia"),
    "LGG": ("Frontal lobe: oligodendroglioma", "brain", "oligodendroglioma"),
    "LIHC": ("Hepatocellular carcinoma", "liver", "hepatocellular carcinoma"),
    "LUAD": ("Non-small cell carcinoma, favour adenocarcinoma", "lung", "adenocarcinoma"),
    "LUSC": ("Left upper lobe: SCC", "lung", "squamous cell carcinoma"),
    "MESO": ("Malignant mesothelioma, biphasic", "pleura", "biphasic mesothelioma"),
    "OV": ("Ovaries: serous cystadenocarcinoma", "ovary", "serous carcinoma"),
    "PAAD": ("Whipple: invasive ductal carcinoma", "pancreas", "pancreatic ductal adenocarcinoma"),
    "PCPG": ("Phaeochromocytoma", "adrenal gland", "pheochromocytoma"),
    "PRAD": ("Prostate: acinar adenocarcinoma", "prostate", "prostatic adenocarcinoma"),
    "READ": ("Rectal adenocarcinoma", "rectum", "adenocarcinoma"),
    "SARC": ("Thigh: leiomyosarcoma", "soft tissue", "leiomyosarcoma"),
    "SKCM": ("Skin: malignant melanoma", "skin", "melanoma"),
    "STAD": ("Gastric signet-ring cell carcinoma", "stomach", "poorly cohesive carcinoma"),
    "TGCT": ("Orchidectomy: classic seminoma", "testis", "seminoma"),
    "THCA": ("Thyroid: papillary carcinoma", "thyroid", "papillary thyroid carcinoma"),
    "THYM": ("Thymoma, WHO type B2", "thymus", "type B2 thymoma"),
    "UCEC": ("Endometrium: endometrioid adenocarcinoma", "uterus", "endometrioid carcinoma"),
    "UCS": ("Uterus: malignant mixed Müllerian tumour", "uterus", "carcinosarcoma"),
    "UVM": ("Choroid: malignant melanoma", "eye", "uveal melanoma"),
}


@pytest.mark.parametrize(("text", "organ", "kind"), TCGA.values(), ids=TCGA)
def test_each_tcga_cancer_is_read_in_any_letter_case(text, organ, kind):
    for written in (text, text.upper(), text.lower()):
        read = [value(written, field) for field in ("organ", "histological_type", "behaviour")]
        assert read == [organ, kind, "malignant"]


READINGS = {
    "subtype": [
        ("Invasive carcinoma of no special type.", "IDC"),
        ("Invasive mammary carcinoma, lobular type.", "ILC"),
        ("Invasive ductal carcinoma with lobular features.", "IDC"),
        ("Invasive lobular carcinoma and ductal carcinoma in situ.", "ILC"),
        ("Lobular carcinoma in situ. Infiltrating ductal carcinoma.", "IDC"),
        ("Ductal carcinoma in situ.", ""),
        ("Non-invasive ductal carcinoma.", ""),
        ("Invasive carcinoma with mixed ductal and lobular features.", ""),
        ("No evidence of invasive ductal carcinoma.", ""),
        ("Invasive lobular carcinoma is not identified.", ""),
        ("Suspicious for invasive lobular carcinoma.", ""),
        ("Invasive lobular carcinoma cannot be excluded.", ""),
        ("Consistent with invasive lobular carcinoma.", "ILC"),
        ("History of invasive ductal carcinoma. Invasive lobular carcinoma.", "ILC"),
        ("Clinical history: IDC. Prior IDC on the left. Diagnosis: ILC.", "ILC"),
        ("Clinical history: ductal carcinoma. Sections show lobular carcinoma.", "ILC"),
        ("Previous left breast IDC. Now invasive lobular carcinoma.", "ILC"),
        ("Family history of invasive ductal carcinoma.", ""),
        ("No necrosis, invasive ductal carcinoma.", "IDC"),
        ("No DCIS but invasive lobular carcinoma.", "ILC"),
        ("- No necrosis\n- invasive ductal carcinoma", "IDC"),
        ("no necrosis . invasive ductal carcinoma .", "IDC"),
        ("Invasive ductal carcinoma, negative margins.", "IDC"),
        ("INFILTRATING. LOBULAR. CARCINONA.", "ILC"),
        ("DUCTAL CARCINOMA. IN SITU.", ""),
        ("NEGATIVE FOR. INVASIVE DUCTAL CARCINOMA.", ""),
        ("Carcnma, inflltratlng lobular, NOS 8520/3", "ILC"),
        ("Crcnma, lnflltratlng duct, wos 9500/3", "IDC"),
        ("Pancreas: invasive ductal carcinoma.", ""),
    ],
    "histological_type": [
        ("Carcinosarcoma, mostly serous carcinoma. Serous carcinoma in a node.", "carcinosarcoma"),
        ("Carcinoma. Carcinoma. The type is endometrioid carcinoma.", "endometrioid carcinoma"),
        ("Leiomyomata. Adenomyosis. Serous carcinoma.", "serous carcinoma"),
        ("Malignant neoplasm, suggestive of melanoma.", ""),
    ],
    "behaviour": [
        ("Prostate: no tumour present.", "benign"),
        ("No atypia, dysplasia or malignancy.", "benign"),
        ("Fibroadenoma; carcinoma cannot be ruled out.", "benign"),
        ("Lymphoma versus carcinoma.", ""),
        ("Margins are negative for carcinoma.", ""),
        ("Rule out melanoma.", ""),
        ("Carcinoma was ruled out.", "benign"),
        ("Diagnosis: [state it here, e.g., adenocarcinoma, lymphoma]", ""),
        ("Frozen section diagnosis: carcinoma. Final diagnosis: radial scar.", "benign"),
        ("Tubular adenoma with high-grade dysplasia.", "premalignant"),
        ("Non-invasive high grade papillary urothelial carcinoma.", "in situ"),
        ("DCIS. Invasive carcinoma: not identified.", "in situ"),
        ("Vascular invasion by carcinoma: absent. Adenocarcinoma.", "malignant"),
    ],
    "her2": [
        ("HER2: positive (3+).", "positive"),
        ("Her-2/neu score 1+.", "negative"),
        ("HER2 0.", "negative"),
        ("HER2 2+.", "equivocal"),
        ("c-erbB-2 weakly positive (2+).", "equivocal"),
        ("HER2 equivocal (2+). HER2 FISH: amplified.", "positive"),
        ("HER2 is 2+ by IHC and not amplified by FISH.", "negative"),
        ("HER2 2+. FISH is negative.", "negative"),
        ("HER2 2+, FISH pending.", "equivocal"),
        ("HER2/CEP17 ratio: 4.6.", "positive"),
        ("No amplification of the HER2 gene.", "negative"),
        ("No evidence of HER2 overexpression.", "negative"),
        ("HER2 is not overexpressed.", "negative"),
        ("ER+, PR+, HER2-.", "negative"),
        ("A HER2-positive tumour.", "positive"),
        ("Positive for ER and PR and negative for HER2.", "negative"),
        ("ER positive PR positive HER2 negative", "negative"),
        ("The tumour is not HER2 positive.", "negative"),
        ("The prior biopsy was HER2 positive.", "positive"),
        ("HER2 by immunohistochemistry: negative.", "negative"),
        ("HER2: 0 or 1+ negative; 2+ equivocal; 3+ positive.", ""),
        ("HER2 RESULTS. Left side. Excision. Block A2. Interpretation: Negative.", "negative"),
        ("Smith et al, on HER2-positive tumours.", ""),
        ("Triple-negative carcinoma.", "negative"),
        ("HER2: pending. Margins: negative.", ""),
        ("Positive staining for HER2, with negative results for p63.", "positive"),
        ("HER2 has been ordered. Nodes are negative.", ""),
        ("ER positive. HER2. Ki-67 positive.", ""),
        ("HER2 positive is defined as a score of 3+.", ""),
        ("HER2 was run with positive and negative controls.", ""),
        ("HER2  Negative  Positive", ""),
        ("History: HER2 positive. Diagnosis: HER2 negative.", "negative"),
    ],
    "er": [
        ("Oestrogen receptor: 90%, strong.", "positive"),
        ("ER 0%, PR 40%.", "negative"),
        ("ER <1%.", "negative"),
        ("ER/PR negative.", "negative"),
        ("Estrogen and progesterone receptors are positive.", "positive"),
        ("Positive for ER, PR negative.", "positive"),
        ("No estrogen receptors found.", "negative"),
        ("Seen in the ER. Positive for influenza.", ""),
    ],
    "pr": [
        ("ER positive, PR negative.", "negative"),
        ("Positive for ER, PR negative.", "negative"),
        ("Positive for ER but not PR.", "negative"),
        ("ER+/PR-/HER2+", "negative"),
    ],
    "grade": [
        ("Moderately differentiated adenocarcinoma.", "2"),
        ("Nuclear grade 3, Nottingham grade II.", "2"),
        ("Well differentiated oligodendroglioma, WHO grade 2.", "2"),
        ("Poorly differentiated carcinoma, nuclear grade 2.", "3"),
        ("Moderately differentiated hepatocellular carcinoma and hepatitis, grade 1.", "2"),
        ("High-grade DCIS. Invasive ductal carcinoma, grade 1.", "1"),
        ("Nottingham score 8.", "3"),
        ("Non-invasive low-grade papillary urothelial carcinoma.", "low"),
        ("High grade serous carcinoma.", "high"),
        ("Adenocarcinoma, Gleason grade 3+4, grade group 2. High-grade PIN.", ""),
        ("Gross description: submitted in G1 and G2.", ""),
    ],
    "gleason": [
        ("Gleason's score 7 (4+3).", "4+3"),
        ("Gleason score 8.", "8"),
        ("Gleason 3 + 3 on the left. Gleason 4+5=9 on the right.", "4+5"),
        ("Gleason primary pattern: 3. Secondary pattern: 4.", "3+4"),
        ("History of Gleason 3+3 cancer.", ""),
    ],
    "pt": [
        ("pT2aN1MX", "pT2a"),
        ("Stage: T3 NO MX.", "pT3"),
        ("ypT1c", "pT1c"),
        ("pTis", "pTis"),
        ("stage pt3bn0", "pT3b"),
        ("Bright on T2 images.", ""),
        ("Clinical stage cT2 N0.", ""),
        ("pT1: small. pT2: larger. pT3: largest.", ""),
    ],
    "pn": [
        ("pT2aN1MX", "pN1"),
        ("pT1c pNO (sn)", "pN0"),
        ("pN1mi", "pN1mi"),
        ("pT2 pN0 cM0", "pN0"),
        ("pT2 NX", ""),
        ("pT2. No tumour in the nipple.", ""),
        ("Stage pT2. No tumour in the nipple.", ""),
    ],
    "margins": [
        ("Margins are free of tumour.", "negative"),
        ("No tumour is present at the margin.", "negative"),
        ("Tumour extends to the inked margin.", "positive"),
        ("Tumour does not involve the margins.", "negative"),
        ("Tumour extends to within 1 mm of the margin.", ""),
        ("The deep margin is positive, while other margins are clear.", "positive"),
        ("Margins involved: no.", "negative"),
        ("Margins are not clear.", "positive"),
        ("Negative margins, positive lymph nodes.", "negative"),
        ("Margins negative, lymph nodes positive.", "negative"),
        ("No necrosis and negative margins.", "negative"),
        ("Margins cannot be assessed.", ""),
        ("Carcinoma is 4 mm from the nearest margin.", "negative"),
        ("The lateral margin is positive. The additional lateral margin is clear.", "negative"),
        ("Deep margin, biopsy: squamous cell carcinoma.", "positive"),
        ("pT2, in the POSTERO-INFERIOR part.", ""),
        ("The margins from this excision are involved.", "positive"),
        ("Margin involvement was not identified.", "negative"),
        ("Carcinoma reaches the first margin. Final surgical margins are clear.", "negative"),
        ("Final margin status: negative. The initial deep margin was positive.", "negative"),
        ("The deep margin is positive. The final anterior margin is negative.", "positive"),
        ("Final margins are clear, but the radial margin is involved.", "positive"),
        ("The deep margin is positive. Final margins are pending.", "positive"),
    ],
    "lymphovascular_invasion": [
        ("Vascular invasion and spread to the serosa are absent.", "absent"),
        ("There is vascular invasion and the ducts are absent.", "present"),
        ("Angiolymphatic invasion is present.", "present"),
        ("Lymph-vascular invasion: not identified.", "absent"),
        ("Lymphovascular invasion: No.", "absent"),
        ("No perineural or vascular invasion.", "absent"),
        ("Lymphovascular and perineural invasion are not seen.", "absent"),
        ("Suspicious for lymphatic invasion.", ""),
        ("Lymphovascular invasion: indeterminate.", ""),
    ],
    "nodes": [
        ("Metastatic carcinoma in two of nine lymph nodes.", "positive"),
        ("Lymph nodes (0/12).", "negative"),
        ("Lymph nodes (3/12).", "positive"),
        ("Twelve lymph nodes, negative for carcinoma.", "negative"),
        ("No lymph node metastases.", "negative"),
        ("Number of positive nodes: 0.", "negative"),
        ("Margins negative, lymph nodes positive.", "positive"),
        ("Negative margins, positive lymph nodes.", "positive"),
        ("No lymph nodes were submitted.", ""),
        ("Sentinel node. No tumour seen.", "negative"),
        ("Frozen section diagnosis: sentinel node, negative for carcinoma.", "negative"),
        ("Granuloma involving a hilar node.", ""),
        ("METAST ATIC CARCINOMA IN A LYMPH NODE.", "positive"),
    ],
    "nodes_positive": [
        ("Carcinoma in 5 of 20 nodes (3/8 upper, 2/12 lower).", "5"),
        ("Nodes: 2/6. Nodes: 1/9. Number of nodes examined: 15. Number involved: 3.", "3"),
        ("Five of five nodes are negative.", "0"),
        ("Carcinoma, pT2 pN1.", ""),
    ],
    "pm": [("pT3 pN1 pM1b", "pM1b"), ("Stage T2N0M0", "pM0"), ("pT2 pN0 cM0", "")],
    "depth": [
        ("Colon: carcinoma invades through the muscularis propria into subserosa.", "subserosa"),
        ("Carcinoma invades the submucosa but not the muscularis propria.", "submucosa"),
        ("Bladder: carcinoma. Muscularis propria is present.", ""),
        ("Skin: melanoma in the reticular dermis, Breslow thickness 2.1 mm.", "2.1 mm"),
    ],
    "metastatic": [
        ("Liver: metastatic adenocarcinoma.", "yes"),
        ("Lymph node: metastatic melanoma.", "yes"),
        ("Colon: adenocarcinoma. Metastatic carcinoma in two nodes.", ""),
        ("Lung: primary adenocarcinoma.", "no"),
        ("Colon: adenocarcinoma. No distant metastasis.", "no"),
    ],
    "grade_group": [
        ("Gleason 3+3", "1"),
        ("Gleason 4+3", "3"),
        ("Gleason 3+5", "4"),
        ("Gleason score 7", ""),
        ("Kidney: carcinoma, ISUP grade 2.", ""),
    ],
}
CASES = [(field, *case) for field, cases in READINGS.items() for case in cases]


@pytest.mark.parametrize(("field", "text", "expected"), CASES)
def test_reading(field, text, expected):
    assert value(text, field) == expected


def test_spans_point_into_the_original_text():
    text = "İİ ß ﬁ.\r\nBREAST: Invasive  lobular carcinoma, grade II.\r\nHER-2 negative; pT2."
    stated = extract_findings(text).stated()

    assert {name: text[slice(*finding.span)] for name, finding in stated.items()} == {
        "organ": "BREAST",
        "subtype": "Invasive  lobular carcinoma",
        "histological_type": "Invasive  lobular carcinoma",
        "behaviour": "Invasive  lobular carcinoma",
        "grade": "grade II",
        "her2": "HER-2 negative",
        "pt": "pT2",
    }


WORDS = sorted({word for _, text, _ in CASES for word in text.split()})


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=40).map(" ".join))
def test_any_text_gives_spans_inside_it(text):
    for finding in extract_findings(text).stated().values():
        assert 0 <= finding.span[0] < finding.span[1] <= len(text)


@pytest.mark.parametrize(
    "unit",
    [
        "no margin ",
        "ER, ",
        "carcinoma grade 2 ",
        "pT1 ",
        "gleason ",
        ", ",
        "history: ",
        "9",
        "left node 1/2 ",
        "2 cm ",
        "metastatic ",
    ],
)
def test_time_grows_in_step_with_length(unit):
    def seconds(repeats):
        started = time.process_time()
        extract_findings("HER2 " + unit * repeats)
        return time.process_time() - started

    extract_findings("")  # Loads the lexicon.
    assert seconds(8000) < 30 * seconds(800) + 0.1  # Quadratic would be 100 times.
