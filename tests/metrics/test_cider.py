import random

import pytest
from pycocoevalcap.cider.cider import Cider

import icl_eval
from icl_eval.metrics.text.cleaning import histgen_tokens
from tests.cohorts import write_csv

WORDS = [
    "invasive",
    "ductal",
    "lobular",
    "Carcinoma",
    "carcinoma.",
    "grade",
    "2",
    "3",
    "margins",
    "free",
    "of",
    "tumour",
    "nodes",
]


def texts(seed, number=24):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=draw.randint(1, 20))) for _ in range(number)]


def coco(predictions, references):
    return Cider().compute_score(
        *(dict(enumerate(map(list, zip(t)))) for t in (references, predictions))
    )


def test_equals_pycocoevalcap_where_cases_and_pairs_recur():
    references = texts(0) + texts(0, 6)
    predictions = [*references[:3], "", *texts(1, 20), *references[:6]]
    mean, per_case = coco(predictions, references)

    scores = icl_eval.score(predictions, references, metrics="cider", protocol="coco")

    assert scores.details.per_case()["cider"].tolist() == pytest.approx(per_case, abs=1e-9)
    assert 1 < scores["cider"].low < scores["cider"].value < scores["cider"].high
    assert scores["cider"].value == pytest.approx(mean)


def test_reads_the_text_as_the_protocol_cleans_and_cuts_it():
    predictions, references = texts(1), texts(0)
    expected = coco(
        [" ".join(histgen_tokens(text)[:8]) for text in predictions],
        [" ".join(histgen_tokens(text)[:7]) for text in references],
    )[0]

    scores = icl_eval.score(predictions, references, metrics="cider", protocol="histgen", length=8)

    assert scores["cider"].value == pytest.approx(expected)


def test_an_arms_score_owes_nothing_to_the_other_arms(tmp_path):
    references, arms = texts(0), {"a": texts(1), "b": texts(2), "c": texts(1, 12) + texts(3, 12)}
    rows = [
        {"id": f"c{place}", "arm": arm, "prediction": text, "reference": references[place]}
        for arm, own in arms.items()
        for place, text in enumerate(own)
    ]
    write_csv(tmp_path / "all.csv", rows)

    scores = icl_eval.score_file(tmp_path / "all.csv", metrics="cider")

    for arm, own in arms.items():
        assert scores[arm].metrics["cider"].value == pytest.approx(coco(own, references)[0])


def test_says_why_one_reference_scores_nothing():
    scores = icl_eval.score(["ductal carcinoma"], ["ductal carcinoma"], metrics="cider")

    assert scores["cider"].value == 0
    assert any("only one distinct reference" in note for note in scores.notes)
