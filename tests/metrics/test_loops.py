"""Meteor 1.5 on predictions that loop. The oracle is the jar, given the whole pair."""

import numpy as np
import pandas as pd
import pytest

import icl_eval
from icl_eval.metrics.text import meteor_jar
from icl_eval.metrics.text.loops import is_loop

REFERENCE = (
    "left breast , excision : the tumor is an invasive ductal carcinoma , grade 2 . no tumor is "
    "seen at the margins . block 3 holds the nearest one . the tumors are 2 cm apart ."
)
LOOPS = [
    "the tumor " * 1000,
    "right breast : invasive carcinoma , grade 3 . " + "no tumor . " * 600,
    "".join(f"block {number}, " for number in range(800)),
    "Margin " * 900,
    "the," * 900,
    "." * 900,
]


def meteor(predictions, references):
    found = icl_eval.score(predictions, references, protocol="coco", metrics=["meteor"])
    return found.details.per_case()["meteor"].to_numpy()


def test_a_loop_scores_as_it_does_whole(monkeypatch):
    assert all(map(is_loop, LOOPS))
    references = [REFERENCE] * len(LOOPS)
    shortened = meteor(LOOPS, references)
    monkeypatch.setattr(meteor_jar, "is_loop", lambda text: False)
    np.testing.assert_array_equal(shortened, meteor(LOOPS, references))


def test_a_loop_that_would_exhaust_the_jars_memory_is_scored_and_leaves_others_alone():
    ordinary = "invasive lobular carcinoma , grade 2 ."
    references = ["the tumor has clear margins " * 1000, REFERENCE]

    loop, other = meteor(["the tumor " * 5000, ordinary], references)

    # 1,000 chunks of two words match, and one of each two is a function word.
    precision, recall = 1000 / 5000, 1000 / (1000 * (3 * 0.75 + 2 * 0.25))
    mean = precision * recall / (0.85 * precision + 0.15 * recall)
    assert loop == pytest.approx(mean * (1 - 0.6 * 0.5**0.2), rel=0.05)
    assert other == meteor([ordinary], [REFERENCE])[0]


def test_no_real_report_is_taken_for_a_loop(real_data):
    for table in ("breast/labelled-reports.csv", "ctranspath/reports.csv"):
        assert not any(map(is_loop, pd.read_csv(real_data / table)["report"].dropna()))
