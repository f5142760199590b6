"""Measures `clinical` against a pathologist's ratings, and `extract` against TCGA's labels.

    python benchmarks/clinical_agreement.py DATA [--time]

DATA holds ratings/pathologist-ratings.csv (prediction, reference, rating),
breast/labelled-reports.csv (id, report, subtype, her2, er) and, for --time,
summaries/ocr-and-summary.csv (ocr).
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from icl_eval.metrics.clinical.agreement import WEIGHTS, clinical_signature, explain
from icl_eval.metrics.clinical.findings import extract_findings
from icl_eval.metrics.clinical.table import extract

RESAMPLES = 2000
FOLDS = 5


def held_out(keys: pd.Series) -> pd.Series:
    """The seeded third that was not read while the rules were written."""
    distinct = sorted(set(keys))
    return keys.isin(random.Random(0).sample(distinct, len(distinct) // 3))


def pearson(rated: pd.DataFrame, column: str) -> str:
    """With a 95% interval from resampling reference reports."""
    groups = [group[[column, "rating"]].to_numpy() for _, group in rated.groupby("reference")]
    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
    values = [np.corrcoef(np.vstack([groups[g] for g in draw]).T)[0, 1] for draw in draws]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return f"{rated[column].corr(rated['rating']):.3f} ({low:.2f} to {high:.2f}, n={len(rated)})"


def refitted(rated: pd.DataFrame, parts: pd.DataFrame) -> np.ndarray:
    """Scores under weights fitted to the other folds' reference reports."""
    stated, credit = parts.notna().to_numpy(), parts.fillna(0).to_numpy()
    ratings = rated["rating"].to_numpy()

    def scores(log_weights: np.ndarray) -> np.ndarray:
        weights = np.exp(log_weights)
        return credit @ weights / np.maximum(stated @ weights, 1e-12)

    def loss(log_weights: np.ndarray, rows: np.ndarray) -> float:
        return -np.corrcoef(scores(log_weights)[rows], ratings[rows])[0, 1]

    folds = pd.factorize(rated["reference"], sort=True)[0] % FOLDS
    result = np.zeros(len(rated))
    for fold in range(FOLDS):
        best = minimize(loss, np.zeros(len(WEIGHTS)), args=(folds != fold,), method="Nelder-Mead")
        result[folds == fold] = scores(best.x)[folds == fold]
    return result


def report_ratings(path: Path) -> None:
    rated = pd.read_csv(path)
    explanations = list(map(explain, rated["prediction"], rated["reference"]))
    parts = pd.DataFrame([each.parts for each in explanations], columns=list(WEIGHTS))
    rated = rated.assign(clinical=[e.score for e in explanations], refitted=refitted(rated, parts))
    held = held_out(rated["reference"])
    for name, rows, column in (
        ("development", rated[~held], "clinical"),
        ("held out", rated[held], "clinical"),
        ("all", rated, "clinical"),
        (f"all, weights refitted in {FOLDS} folds", rated, "refitted"),
    ):
        above = rows[rows["rating"] > 0]
        print(f"Pearson, {name}: {pearson(rows, column)}; rated above 0: {pearson(above, column)}")


def report_breast(path: Path) -> None:
    labels, found = pd.read_csv(path, keep_default_na=False), extract(path)
    held = held_out(labels["id"])
    for field in ("subtype", "her2", "er"):
        for name, part in (("development", ~held), ("held out", held), ("all", held | ~held)):
            labelled = part & (labels[field] != "")
            truth, said = labels[field][labelled], found[field][labelled]
            given = said != ""
            print(
                f"{field}, {name}: answered {given.sum()}/{len(truth)} ({given.mean():.0%}), "
                f"right {(truth == said).sum()}, equivocal {(said == 'equivocal').sum()}, "
                f"macro F1 {macro_f1(truth[given], said[given]):.3f} of the answered, "
                f"{macro_f1(truth, said):.3f} of all"
            )


def macro_f1(truth: pd.Series, said: pd.Series) -> float:
    scores = [
        2
        * ((truth == label) & (said == label)).sum()
        / ((truth == label).sum() + (said == label).sum())
        for label in truth.unique()
    ]
    return float(np.mean(scores))


def report_time(path: Path) -> None:
    texts = pd.read_csv(path)["ocr"].unique()
    extract_findings("")  # Loads the lexicon.
    started = time.perf_counter()
    for text in texts:
        extract_findings(text)
    each = (time.perf_counter() - started) / len(texts)
    words = np.mean([len(text.split()) for text in texts])
    print(f"{1000 * each:.2f} ms a report ({len(texts)} reports, {words:.0f} words on average)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--time", action="store_true", help="also time the reading of reports")
    options = parser.parse_args()
    print(clinical_signature())
    if options.time:
        report_time(options.data / "summaries" / "ocr-and-summary.csv")
    report_ratings(options.data / "ratings" / "pathologist-ratings.csv")
    report_breast(options.data / "breast" / "labelled-reports.csv")


if __name__ == "__main__":
    main()
