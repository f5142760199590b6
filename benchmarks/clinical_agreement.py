"""Measures `clinical` against a pathologist and against cheats, and `extract` against TCGA's forms.

    python benchmarks/clinical_agreement.py DATA [--part held-out] [--cases FILE] [--against OLD]

DATA holds ratings/pathologist-ratings.csv (prediction, reference, rating),
pan-cancer/reports.csv (id, report, category), summaries/ocr-and-summary.csv (id, ocr, summary),
breast/labelled-reports.csv (id, report, subtype, her2, er) and tcga-labels/labelled-reports.csv
(id, report, pt, pn, margin, nodes_examined, nodes_positive, lymphovascular_invasion, laterality).
"""

import argparse
import json
import logging
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import icl_eval
from icl_eval.metrics.clinical.agreement import clinical_agreement, clinical_signature, grave_errors

CHECKOUT = Path(__file__).resolve().parents[1]
CASES = CHECKOUT / "tests" / "metrics" / "clinical" / "cases.jsonl"
RESAMPLES = 2000
STRANGERS = 5  # Drawn for each report.
TIMINGS = 5
VAGUE = (
    "Carcinoma.",
    "Malignant.",
    "Malignant neoplasm.",
    "Tumor.",
    "Adenocarcinoma.",
    "Mucinous adenocarcinoma.",
    "Lung: adenocarcinoma.",
    "Invasive carcinoma. Margins negative. Lymph nodes negative.",
    "Invasive adenocarcinoma, grade 2, pT2 pN0. Margins negative. No lymphovascular invasion.",
)
GUESSES = (
    "Grade 2. pT2 pN0. Margins negative.",
    "Grade 3. pT3 pN1. Margins positive.",
    "Grade 2.",
    "Margins negative.",
    "Margins negative. Lymph nodes negative. No lymphovascular invasion.",
)
TIMED = """
import sys, time, icl_eval
started = time.process_time()
icl_eval.score_file(sys.argv[1])
print(time.process_time() - started)
"""


def load(path: Path, part: str, key: str = "id") -> pd.DataFrame:
    """A seeded third is held out: it was not read while the rules were written."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    distinct = sorted(set(table[key]))
    held = table[key].isin(random.Random(0).sample(distinct, len(distinct) // 3))
    return {"all": table, "held-out": table[held], "development": table[~held]}[part]


def is_right(case: dict[str, str]) -> bool:
    if "text" in case:
        return icl_eval.extract([case["text"]]).iloc[0].get(case["field"]) == case["expected"]
    better, worse = clinical_agreement([case["better"], case["worse"]], [case["reference"]] * 2)
    return better > worse


def report_cases(path: Path) -> None:
    cases = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    wrong = Counter(case["kind"] for case in cases if not is_right(case))
    right = len(cases) - wrong.total()
    print(f"{path.name}: {right}/{len(cases)} right ({right / len(cases):.0%})")
    for kind, times in wrong.items():
        print(f"  {times} wrong: {kind}")


def report_cheats(cohort: pd.DataFrame) -> None:
    reports, categories = list(cohort["report"]), list(cohort["category"])
    rng = random.Random(0)

    def strangers(*, same_cancer: bool) -> list[str]:
        return [
            rng.choice(
                [
                    other
                    for other, theirs in zip(reports, categories, strict=True)
                    if other != report and (theirs == category or not same_cancer)
                ]
                or [""]
            )
            for _ in range(STRANGERS)
            for report, category in zip(reports, categories, strict=True)
        ]

    def show(name: str, predictions: list[str]) -> None:
        references = reports * (len(predictions) // len(reports))
        grave = np.mean([bool(kinds) for kinds in grave_errors(predictions, references)])
        mean = np.mean(clinical_agreement(predictions, references))
        print(f"  {mean:.3f}, {grave:4.0%} with a grave error: {name}")

    print(f"Against {len(reports)} reports of many cancers:")
    show("a random report", strangers(same_cancer=False))
    for text in VAGUE:
        show(repr(text), [text] * len(reports))
    found = icl_eval.extract(reports)
    for name, honest in {
        "the report itself": reports,
        "its organ and type alone": list(found["organ"] + ": " + found["histological_type"] + "."),
        "a stranger's report of the same cancer": strangers(same_cancer=True),
    }.items():
        show(name, honest)
        for guess in GUESSES:
            show(f"  and {guess!r}", [f"{text} {guess}" for text in honest])


def report_summaries(pairs: pd.DataFrame) -> None:
    ocr, summaries = list(pairs["ocr"]), list(pairs["summary"])
    grave = Counter(kind for kinds in grave_errors(summaries, ocr) for kind in kinds)
    print(
        f"A report's own summary ({len(pairs)}): {np.mean(clinical_agreement(summaries, ocr)):.3f};"
        f" the report against its summary: {np.mean(clinical_agreement(ocr, summaries)):.3f};"
        f" grave errors: {dict(grave)}"
    )


def pearson(rated: pd.DataFrame) -> str:
    """With a 95% interval from resampling reference reports."""
    groups = [group[["clinical", "rating"]].to_numpy() for _, group in rated.groupby("reference")]
    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
    values = [np.corrcoef(np.vstack([groups[g] for g in draw]).T)[0, 1] for draw in draws]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    estimate = rated["clinical"].corr(rated["rating"])
    return f"{estimate:.3f} ({low:.2f} to {high:.2f}, n={len(rated)})"


def report_ratings(rated: pd.DataFrame) -> None:
    scores = clinical_agreement(list(rated["prediction"]), list(rated["reference"]))
    rated = rated.assign(clinical=scores, rating=rated["rating"].astype(int))
    above = rated[rated["rating"] > 0]
    print(f"Pearson with the pathologist: {pearson(rated)}; rated above 0: {pearson(above)}")


def form_answers(forms: pd.DataFrame) -> dict[str, tuple[pd.Series, pd.Series]]:
    """For each question, the form's answers and ours; '' is none."""
    found = icl_eval.extract(list(forms["report"])).set_index(forms.index)

    def ours(field: str) -> pd.Series:
        return found.get(field, pd.Series("", index=forms.index))  # An older version lacks some.

    def digit(codes: pd.Series) -> pd.Series:
        return codes.str.extract(r"^p?[tTnN](\d)")[0].fillna("")

    def number(counts: pd.Series) -> pd.Series:
        return counts.str.replace(r"^0+(?=\d)", "", regex=True)

    nodes = digit(forms["pn"]).map(lambda n: n and ("negative" if n == "0" else "positive"))
    invasion = forms["lymphovascular_invasion"].replace({"yes": "present", "no": "absent"})
    return {
        "pT number": (digit(forms["pt"]), digit(ours("pt"))),
        "nodes": (nodes, ours("nodes")),
        "margins": (forms["margin"].replace("close", ""), ours("margins")),
        "invasion": (invasion, ours("lymphovascular_invasion")),
        "side": (forms["laterality"].replace("midline", ""), ours("side")),
        "positive nodes": (number(forms["nodes_positive"]), ours("nodes_positive")),
        "nodes examined": (number(forms["nodes_examined"]), ours("nodes_examined")),
    }


def report_answers(name: str, truth: pd.Series, said: pd.Series) -> None:
    labelled = truth != ""
    answered = labelled & (said != "")
    right = (truth == said)[answered]
    print(
        f"  {name}: answered {answered.sum()}/{labelled.sum()} "
        f"({answered.sum() / labelled.sum():.1%}), right {right.sum()} ({right.mean():.1%})"
    )


def report_forms(forms: pd.DataFrame, breast: pd.DataFrame) -> None:
    print("Against TCGA's forms:")
    for name, (truth, said) in form_answers(forms).items():
        report_answers(name, truth, said)
    found = icl_eval.extract(list(breast["report"])).set_index(breast.index)
    for field in ("subtype", "her2", "er"):
        report_answers(f"breast {field}", breast[field], found[field])


def report_speed(name: str, predictions: list[str], references: list[str], old: Path) -> None:
    """CPU time of `score` with its default metrics, the least of several new processes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pairs.csv"
        pairs = pd.DataFrame({"prediction": predictions, "reference": references})
        pairs.to_csv(path, index_label="id")
        command = [sys.executable, "-c", TIMED, path]  # Imports from the folder that it runs in.
        seconds = [
            [
                float(subprocess.run(command, cwd=code, check=True, capture_output=True).stdout)
                for code in (old, CHECKOUT)
            ]
            for _ in range(TIMINGS)
        ]
    before, now = np.min(seconds, axis=0)
    print(f"Scoring {len(pairs)} {name}: {now:.2f} s, against {before:.2f} s ({now / before:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("all", "development", "held-out"), default="all")
    parser.add_argument("--cases", type=Path, action="append", help="more cases like the tests'")
    parser.add_argument("--against", type=Path, help="an older checkout, to compare speed with")
    options = parser.parse_args()
    data, part = options.data, options.part
    logging.disable(logging.WARNING)

    print(clinical_signature())
    for path in (CASES, *(options.cases or ())):
        report_cases(path)
    cohort = load(data / "pan-cancer" / "reports.csv", part)
    summaries = load(data / "summaries" / "ocr-and-summary.csv", part)
    report_cheats(cohort)
    report_summaries(summaries)
    report_ratings(load(data / "ratings" / "pathologist-ratings.csv", part, key="reference"))
    report_forms(
        *(load(data / name / "labelled-reports.csv", part) for name in ("tcga-labels", "breast"))
    )
    if old := options.against:
        reports = list(cohort["report"])
        report_speed("short pairs", reports[1:] + reports[:1], reports, old)
        report_speed("OCR pairs", list(summaries["summary"]), list(summaries["ocr"]), old)


if __name__ == "__main__":
    main()
