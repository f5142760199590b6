"""Fits the quality filter to a user's own labelled pairs."""

import logging
from pathlib import Path

import numpy as np

from icl_eval.curation.cleaning import clean_pages
from icl_eval.curation.quality import Classifier, measure
from icl_eval.curation.reading import PAGE_BREAK
from icl_eval.curation.sources import TEXT_HEADINGS
from icl_eval.data.numerals import unpadded
from icl_eval.data.tables import read_table, why_no_text
from icl_eval.support.errors import InputError

FEWEST_OF_A_LABEL = 3
_COLUMNS = {
    "text": (*TEXT_HEADINGS, "source"),
    "summary": ("summary",),
    "label": ("label", "good", "keep", "ok"),
}
_GOOD = ("good", "keep", "ok", "yes", "true", "1")
_BAD = ("bad", "reject", "flawed", "no", "false", "0")
log = logging.getLogger(__name__)


def fit_classifier(path: Path) -> Classifier:
    """Logistic regression on the filter's signals, from a table with text, summary and label."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    features, is_bad = _read_pairs(path)
    bad, good = sum(is_bad), len(is_bad) - sum(is_bad)
    if min(good, bad) < FEWEST_OF_A_LABEL:
        raise InputError(
            f"{path} has {good} good and {bad} bad summaries. "
            f"Label at least {FEWEST_OF_A_LABEL} of each."
        )
    # The signals already share a scale, on which 1 is the default filter's limit.
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    folds = StratifiedKFold(min(5, good, bad), shuffle=True, random_state=0)
    scores = cross_val_score(model, features, is_bad, cv=folds, scoring="balanced_accuracy")
    log.info(
        "Fitted the filter on %d good and %d bad summaries. Cross-validated balanced accuracy: %s.",
        *(good, bad, f"{np.mean(scores):.0%}"),
    )
    model.fit(features, is_bad)
    return Classifier(weights=tuple(model.coef_[0].tolist()), bias=float(model.intercept_[0]))


def _read_pairs(path: Path) -> tuple[list[list[float]], list[bool]]:
    features, is_bad = [], []
    for row in read_table(path, _COLUMNS, required=tuple(_COLUMNS)).rows:
        if (label := unpadded(row["label"]).lower()) not in (*_GOOD, *_BAD):
            raise InputError(f"{row.where}: the label is '{row['label']}'. Write good or bad.")
        if problem := why_no_text(row["text"]):
            raise InputError(f"{row.where}: the report's text {problem}. Add it or delete the row.")
        signals = measure(clean_pages(row["text"].split(PAGE_BREAK)), row["summary"])
        features.append([signal.strength for signal in signals])
        is_bad.append(label in _BAD)
    return features, is_bad
