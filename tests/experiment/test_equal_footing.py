"""A model that copies its example is copy-nearest, whatever is scored and however."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icl_eval
from tests.cohorts import copier, examples_in, rows_by_arm, rows_of, write_cohort, write_csv

FILLER = [
    "received",
    "fresh",
    "labelled",
    "with",
    "the",
    "name,",
    "measuring",
    "2.5",
    "cm.",
    "1.",
    "sections",
    "-",
    "tissue",
]
DIAGNOSES = {"COAD": "Colon: adenocarcinoma, grade 2.", "LUSC": "Lung: squamous cell carcinoma."}
PROTOCOLS = ["first100", "full", "coco", "histgen", "pathtext"]
METRICS = "bleu,rouge_l,fact_ent,clinical"  # Meteor 1.5 takes seconds to start.


def long_reports(folder, seed):
    """The diagnosis lies anywhere in 20 to 700 words, so some cuts keep it and some do not."""
    draw, rows = random.Random(seed), rows_of(10)
    for row in rows:
        words = draw.choices(FILLER, k=draw.choice([20, 90, 150, 700]))
        words.insert(draw.randrange(len(words)), DIAGNOSES[row["category"]])
        row["report"] = " ".join(words)
    return write_cohort(folder, rows)


class CappedCopier:
    """Stops at the token cap, with a token a word."""

    def generate(self, requests):
        for request in requests:
            words = examples_in(request.messages)[0].split(" ")[: request.max_new_tokens]
            yield icl_eval.Generation(id=request.id, text=" ".join(words))


def assert_level(scores, *arms):
    for arm in arms:
        assert scores[arm].metrics == scores["copy-nearest"].metrics
        assert all(step.arms[arm] == step.arms["copy-nearest"] for step in scores.lengths)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    protocol=st.sampled_from(PROTOCOLS),
    later=st.sampled_from(PROTOCOLS),
    length=st.sampled_from([None, 30, [200, 50]]),
    example_words=st.sampled_from([None, 40, 600]),
    max_new_tokens=st.sampled_from([None, 25, 3000]),
)
def test_a_copying_model_equals_copy_nearest(tmp_path_factory, seed, later, **options):
    folder = tmp_path_factory.mktemp("footing")
    result = icl_eval.evaluate(
        long_reports(folder, seed),
        model={"copier": copier, "capped": CappedCopier()},
        k=1,
        label="category",
        metrics=METRICS,
        out=folder / "run",
        **options,
    )
    labels = {arm.arm: (arm.coverage, arm.all) for arm in result.labels.arms}

    assert_level(result.scores, "copier/k1", "capped/k1")
    assert labels["copier/k1"] == labels["capped/k1"] == labels["copy-nearest"]
    for source in (folder / "run", folder / "run" / "predictions.jsonl"):
        again = icl_eval.score_file(source, protocol=later, metrics=METRICS)
        assert_level(again, "copier/k1", "capped/k1")


def test_on_real_reports_too(real_data, tmp_path):
    folder = real_data / "lung-hif"
    data = icl_eval.load_dataset(folder / "reports.csv", features=folder / "features.csv")
    result = icl_eval.evaluate(data, model=copier, k=1, limit=60, out=tmp_path)

    assert_level(result.scores, "copier/k1")
    assert_level(icl_eval.score_file(tmp_path, protocol="full"), "copier/k1")


def test_writing_more_than_the_baselines_may_gains_nothing(tmp_path):
    data = long_reports(tmp_path, seed=1)
    reports = {case.id: case.report for case in data.cases}
    nearest = rows_by_arm(icl_eval.evaluate(data, metrics="bleu4"))["copy-nearest"]
    whole = [{"id": row.id, "prediction": reports[row.examples[0]]} for row in nearest]
    theirs = write_csv(tmp_path / "whole.csv", whole)

    def completes(messages):
        return next(text for text in reports.values() if text.startswith(copier(messages)))

    result = icl_eval.evaluate(data, model=completes, k=1, predictions=theirs, out=tmp_path / "run")
    paired = icl_eval.compare(
        f"{tmp_path / 'run'}:copy-nearest", theirs, references=data.sources.reports
    )

    assert max(len(row.prediction.split()) for row in rows_by_arm(result)["completes/k1"]) > 100
    assert_level(result.scores, "completes/k1", "whole")
    assert_level(icl_eval.score_file(tmp_path / "run", protocol="full"), "completes/k1", "whole")
    assert {test.difference for test in paired.metrics.values()} == {0}
    assert "|words:100|" in result.scores.signature


def test_the_token_cap_follows_the_length_of_the_examples(tmp_path):
    (workload,) = icl_eval.dry_run(write_cohort(tmp_path), model=copier, k=1, example_words=300)
    assert workload.max_output_tokens == workload.requests * 1200


@pytest.mark.parametrize("exclude", ["patient", "hospital"])
def test_a_querys_own_report_never_helps_to_choose_its_constant(exclude, tmp_path):
    draw, rows = random.Random(0), rows_of(9)
    for row in rows:
        row["report"] = " ".join(draw.choices(FILLER, k=25))

    def constant_of_first(own):
        data = write_cohort(tmp_path, [rows[0] | {"report": own}, *rows[1:]])
        result = icl_eval.evaluate(data, exclude=exclude, metrics="bleu4")
        return rows_by_arm(result)["constant"][0].examples

    # A twin of any other report would make that one the most typical.
    assert len({constant_of_first(row["report"]) for row in rows}) == 1
