"""What a run shows its models, and what it writes."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import icl_eval
from tests.cohorts import (
    Echo,
    all_text,
    arguments,
    load_cohort,
    model_rows,
    read_jsonl,
    rows_of,
    write_cohort,
    write_csv,
)

MODEL_FREE = ["copy-nearest", "consensus", "constant", "random"]
CONTROLS = ["random-same-category", "random-same-hospital", "oracle"]
EVERY_SELECTOR = ["nearest", "random", "diverse"]


def markers(text):
    return {f"p{number}" for number in re.findall(r"mark(\d+)x", text)}


@pytest.mark.parametrize("exclude", ["patient", "hospital"])
def test_no_query_meets_its_own_report_in_any_prompt_or_arm(exclude, tmp_path):
    data = write_cohort(tmp_path, cases=24, slides_a_patient=2)
    hospital_of = {case.patient: case.hospital for case in data.cases}
    prompts = ["default", "single-turn", "pathgenic"]
    result = icl_eval.evaluate(
        data,
        model=Echo(),
        k=[0, 1, 4],
        select=EVERY_SELECTOR,
        prompt=prompts,
        exclude=exclude,
        metrics="bleu",
    )

    assert len(model_rows(result)) == 24 * 7 * 3
    for row in result.predictions:
        assert row.patient not in markers(row.prediction)
        assert row.model is None or (
            len(row.examples) == row.k and bool(markers(row.prediction)) == bool(row.k)
        )
        if exclude == "hospital":
            assert row.hospital not in {hospital_of[patient] for patient in markers(row.prediction)}


def test_the_published_pathtext_split_leaks_only_under_exclude_self(real_data, cli, tmp_path):
    splits = real_data / "pathtext" / "splits_0.csv"
    slides = pd.read_csv(splits, index_col=0).stack().dropna().tolist()
    patients = sorted({slide[:12] for slide in slides})
    rng = np.random.default_rng(0)
    looks = dict(zip(patients, rng.normal(size=(len(patients), 32)), strict=True))
    features = [looks[slide[:12]] + 0.05 * rng.normal(size=32) for slide in slides]
    np.savez(tmp_path / "f.npz", ids=slides, features=features)
    reports = tmp_path / "PathText.json"
    reports.write_text(
        json.dumps([{"id": name, "caption": f"Report on {name}"} for name in patients])
    )
    data = icl_eval.load_dataset(reports, features=tmp_path / "f.npz", splits=splits)

    def leaks(result):
        return [r for r in result.predictions if any(e[:12] == r.id[:12] for e in r.examples)]

    clean = icl_eval.evaluate(data, model=Echo(), k=5, select=EVERY_SELECTOR, metrics="bleu")
    assert leaks(clean) == []
    assert {(arm["n"]) for arm in clean.scores.to_dict()["arms"]} == {98}
    leaky = icl_eval.evaluate(data, exclude="self", metrics="bleu")
    assert sum(row.arm == "copy-nearest" for row in leaks(leaky)) == 12
    assert "self" in leaky.scores.warning
    said = cli("check", reports, "--features", tmp_path / "f.npz", "--splits", splits).out
    assert "Patients in both train and test: 12" in said


@pytest.mark.parametrize(
    ("name", "features", "nearest", "other_hospital"),
    [("ctranspath", "features.npz", 0.066, 0.009), ("lung-hif", "features.csv", 0.020, 0.003)],
)
def test_real_features_give_the_independently_measured_scores(
    name, features, nearest, other_hospital, real_data
):
    data = icl_eval.load_dataset(
        real_data / name / "reports.csv", features=real_data / name / features
    )
    for exclude, expected in (("patient", nearest), ("hospital", other_hospital)):
        table = icl_eval.evaluate(data, exclude=exclude, metrics="bleu").table().set_index("arm")
        assert table.bleu4["copy-nearest"] == pytest.approx(expected, abs=6e-4)
        assert ("random-same-hospital" in table.index) == (exclude == "patient")


def test_the_run_folder_follows_the_contract(cli, tmp_path):
    write_cohort(
        tmp_path / "data", splits=["train", "train", "test", "train", "val"], cases=15, images=True
    )
    run = tmp_path / "run"
    done = cli(
        "run",
        *arguments(tmp_path / "data"),
        "--model",
        "tests.cohorts:Echo",
        "--k",
        "0,2",
        "--out",
        run,
    )
    scores, rows = (
        json.loads((run / "scores.json").read_text()),
        read_jsonl(run / "predictions.jsonl"),
    )
    arms = [*MODEL_FREE, *CONTROLS, "tests.cohorts:Echo/k0", "tests.cohorts:Echo/k2"]

    assert done.status == 0
    assert [(arm["arm"], arm["k"], arm["n"]) for arm in scores["arms"]] == [
        (name, k, 3) for name, k in zip(arms, [None] * 7 + [0, 2], strict=True)
    ]
    assert list(pd.read_csv(run / "scores.csv").arm) == arms
    assert {row["id"] for row in rows} == {"s2", "s7", "s12"}
    assert {int(id_[1:]) % 5 for row in rows for id_ in row["examples"]} <= {0, 1, 3}
    assert yaml.safe_load((run / "config.yaml").read_text())["format_version"] == 2
    assert json.loads(cli("score", run, "--json").out)["arms"] == scores["arms"]

    assert cli("prompts", run, "--out", tmp_path / "prompts.jsonl").status == 0
    for prompt, row in zip(read_jsonl(tmp_path / "prompts.jsonl"), rows[21:], strict=True):
        parts = [part for turn in prompt["messages"] for part in turn["content"]]
        assert (prompt["arm"], prompt["id"], all_text(prompt["messages"])) == (
            row["arm"],
            row["id"],
            row["prediction"],
        )
        assert [part["type"] for part in parts] == ["image", "text", "text"] * row["k"] + [
            "image",
            "text",
        ]
        assert all(part["path"].startswith(str(run)) for part in parts if "path" in part)


def test_bad_files_fail_their_own_cases_and_k_examples_still_come(cli, tmp_path):
    write_cohort(tmp_path / "data", images=True)
    (tmp_path / "data" / "slides" / "s0.png").unlink()
    (tmp_path / "data" / "slides" / "s1.png").write_bytes(b"junk")
    run = tmp_path / "run"
    done = cli(
        "run",
        *arguments(tmp_path / "data"),
        "--model",
        "tests.cohorts:Echo",
        "--k",
        5,
        "--out",
        run,
    )
    rows = read_jsonl(run / "predictions.jsonl")

    assert done.status == 1
    assert [failure["id"] for failure in read_jsonl(run / "failures.jsonl")] == ["s0", "s1"]
    assert not {"s0", "s1"} & {id_ for row in rows for id_ in [row["id"], *row["examples"]]}
    assert [len(row["examples"]) for row in rows if row["model"]] == [5] * 10


def test_a_failed_answer_is_not_scored_and_an_empty_one_is(tmp_path):
    answers = iter([ValueError("boom"), None, "", *["Colon: adenocarcinoma"] * 9])

    def flaky(messages):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    result = icl_eval.evaluate(write_cohort(tmp_path), model=flaky, k=1)

    assert [(f.id, f.reason[:16]) for f in result.failures] == [
        ("s0", "ValueError: boom"),
        ("s1", "The model return"),
    ]
    assert model_rows(result)[0].prediction == ""
    assert set(result.table().n) == {10}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--k", "12"], "The largest possible k is 11"),
        (["--k", "1,x"], "k is 'x'"),
        (["--k", "-1"], "k is"),
        (["--select", "best"], "nearest, random, diverse"),
        (["--exclude", "hospital"], "Add a `hospital` column"),
        (["--queries", "val"], "no 'val' cases"),
        (["--prompt", "nothing"], "default, pathgenic, single-turn"),
        (["--protocol", "mine"], "first100"),
        (["--label", "stage"], "stage"),
        (["--limit", "0"], "limit"),
    ],
)
def test_bad_options_are_refused_before_any_model_is_looked_for(options, message, cli, tmp_path):
    write_cohort(tmp_path, [row | {"hospital": ""} for row in rows_of()])
    done = cli(
        "run", *arguments(tmp_path), "--model", "no_such:model", *options, "--out", tmp_path / "run"
    )

    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ query.report }}", "no attribute 'report'"),
        ("Describe {{ query.images }}", "must show the report of each"),
        ("{% for e in examples %}{{ e.report }}{% endfor %}", "never shows {{ query.images }}"),
        ("{% if %}", "line 1"),
        ("{{ query.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_template_cannot_make_the_table_untrue(source, message, tmp_path):
    (tmp_path / "own.jinja").write_text(source)
    with pytest.raises(icl_eval.InputError, match=re.escape(message)):
        icl_eval.evaluate(
            write_cohort(tmp_path, images=True), model=Echo(), k=1, prompt=tmp_path / "own.jinja"
        )


def test_example_reports_are_cut_to_the_stated_length(tmp_path):
    rows = [row | {"report": "one  two\nthree four five"} for row in rows_of()]
    model = Echo()
    icl_eval.evaluate(write_cohort(tmp_path, rows), model=model, k=1, example_words=3)

    assert model.requests[0].messages[1]["content"] == [{"type": "text", "text": "one  two\nthree"}]


def test_an_experiment_file_and_another_systems_reports(cli, tmp_path):
    write_cohort(tmp_path)
    write_csv(
        tmp_path / "theirs.csv", [{"id": r["id"], "prediction": r["report"]} for r in rows_of()]
    )
    (tmp_path / "e.yaml").write_text(
        "reports: reports.csv\nfeatures: features.npz\nout: run\nmodel: tests.cohorts:Echo\n"
        "k: [1, 2]\nselect: [nearest, random]\nmax-new-tokens: 9\npredictions: theirs.csv\n"
    )
    assert cli("run", tmp_path / "e.yaml", "--k", 3).status == 0
    table = icl_eval.run_experiment(tmp_path / "run" / "config.yaml").table().set_index("arm")

    assert list(table.index[7:]) == [
        "theirs",
        "tests.cohorts:Echo/k3/nearest",
        "tests.cohorts:Echo/k3/random",
    ]
    assert table.bleu4["theirs"] == 1

    write_csv(tmp_path / "few.csv", [{"id": "s0", "prediction": "x"}])
    with pytest.raises(icl_eval.InputError, match="no prediction for s1"):
        icl_eval.evaluate(load_cohort(tmp_path), predictions=tmp_path / "few.csv")


def test_a_dry_run_counts_what_the_run_then_asks(tmp_path):
    data, model = write_cohort(tmp_path), Echo()
    options = {
        "model": model,
        "k": [0, 2],
        "context": "guideline,feedback",
        "out": tmp_path / "run",
    }
    (before,) = icl_eval.dry_run(data, **options)
    assert (model.requests, (tmp_path / "run").exists()) == ([], False)
    icl_eval.evaluate(data, **options)
    (after,) = icl_eval.dry_run(data, **options)

    assert before.requests == len(model.requests)
    assert (after.requests, after.saved) == (0, 48)


def test_help_score_and_a_model_free_run_import_no_torch(tmp_path):
    write_cohort(tmp_path)
    commands = [
        ["--help"],
        ["run", *arguments(tmp_path), "--out", tmp_path / "run"],
        ["score", tmp_path / "run"],
    ]
    for command in commands:
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "icl_eval", *command],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"torch", "transformers"}


def test_exclude_self_marks_label_tables_and_runs_that_import_it(tmp_path):
    data = write_cohort(tmp_path, slides_a_patient=2)
    leaky = icl_eval.evaluate(data, exclude="self", label="category", out=tmp_path / "leaky")
    importing = icl_eval.evaluate(data, predictions=tmp_path / "leaky" / "predictions.jsonl")

    assert set(leaky.labels.table().warning) == {importing.scores.warning} == {leaky.scores.warning}


def test_a_label_among_the_features_is_refused(tmp_path):
    reports = write_csv(
        tmp_path / "r.csv", [row | {"her2": n % 2} for n, row in enumerate(rows_of())]
    )
    features = write_csv(
        tmp_path / "f.csv", [{"id": f"s{n}", "HER2": n % 2, "a": n * n} for n in range(12)]
    )
    with pytest.raises(icl_eval.InputError, match="among its features"):
        icl_eval.evaluate(icl_eval.load_dataset(reports, features=features), label="her2")


def test_references_keep_the_predictions_patients_and_are_not_scored_against_themselves(tmp_path):
    rows = rows_of(12, slides_a_patient=4)
    references = write_csv(
        tmp_path / "r.csv", [{"id": r["id"], "report": r["report"]} for r in rows]
    )
    ours = write_csv(
        tmp_path / "p.csv",
        [{"id": r["id"], "patient": r["patient"], "pred": "x"} for r in rows[:11]],
    )
    scores = icl_eval.score_file(ours, references=references, metrics=["bleu"])

    assert scores.patients == 3
    assert "s11" in scores.notes[0]
    with pytest.raises(icl_eval.InputError, match="holds the references themselves"):
        icl_eval.score_file(references, references=references)


def test_no_command_overwrites_the_users_files_or_a_runs(cli, tmp_path):
    write_cohort(tmp_path)
    (tmp_path / "cases.jsonl").write_text("mine")
    assert cli("run", *arguments(tmp_path), "--out", tmp_path).status == 2
    assert (tmp_path / "cases.jsonl").read_text() == "mine"

    run = tmp_path / "run"
    assert (
        cli("run", *arguments(tmp_path), "--model", "tests.cohorts:Echo", "--out", run).status == 0
    )
    assert cli("prompts", run, "--out", run / "config.yaml").status == 2
    assert cli("score", run, "--per-case", run / "predictions.jsonl").status == 2
