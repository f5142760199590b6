"""What commit f437374 stored must open whole in every later one. See write_version_1.py."""

import json
import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import icl_eval
from tests.cohorts import read_jsonl
from tests.released.backbones import (
    CHECKPOINTS,
    RICH,
    TRAINED,
    TRAINING,
    Signer,
    copy_first_example,
    sign,
)

RUNS = ["rich", "function", "model-free", "trained"]
TEXT_METRICS = ["bleu1", "bleu4", "meteor", "rouge_l"]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """The working folder is a copy of the study, which has moved since it was written."""
    with tarfile.open(Path(__file__).parent / "v1" / "study.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def as_if_written_here(*files):
    for file in map(Path, files):
        file.write_text(file.read_text().replace("/data/study", str(Path.cwd())))


def dataset(**options):
    return icl_eval.load_dataset("reports.csv", features="features", **options)


def stored(run, name="predictions.jsonl"):
    return read_jsonl(Path("runs", run, name))


def of_models(rows):
    """What the models were shown and wrote. A baseline's text may be mended in a later release."""
    return {
        (row["arm"], row["id"]): (row["prediction"], row["examples"])
        for row in rows
        if row["kind"] not in ("model-free", "control")
    }


def text_scores(scores):
    return {
        (arm["arm"], metric): arm["metrics"][metric]["value"]
        for arm in scores["arms"]
        if arm["model"]
        for metric in TEXT_METRICS
    }


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_reported_and_scored_without_its_data_and_stays_unchanged(run, cli):
    for folder in ("slides", "features", "checkpoints"):
        shutil.rmtree(folder)
    folder = Path("runs", run)
    before, scores = files_of(folder), json.loads((folder / "scores.json").read_text())

    assert cli("report", folder).status == 0
    page = (folder / "report.html").read_text()
    assert all(arm["arm"] in page for arm in scores["arms"])
    assert all(text in page for text, _ in of_models(stored(run)).values())

    lengths = ["--length", "20,100"] if run == "rich" else []
    again = json.loads(cli("score", folder, "--json", *lengths).out)
    assert {(arm["arm"], arm["n"]) for arm in again["arms"]} == {
        (arm["arm"], arm["n"]) for arm in scores["arms"]
    }
    assert text_scores(again) == pytest.approx(text_scores(scores))
    assert before.items() <= files_of(folder).items()


def test_exported_prompts_give_the_stored_answers():
    prompts = icl_eval.export_prompts("runs/rich")
    assert {(each["arm"], each["id"]): sign(each["messages"]) for each in prompts} == {
        (row["arm"], row["id"]): row["prediction"] for row in stored("rich") if row["model"]
    }


@pytest.mark.parametrize("run", ["function", "trained"])
def test_every_model_row_has_its_prompt(run):
    prompts = icl_eval.export_prompts(Path("runs", run))
    assert {(each["arm"], each["id"]) for each in prompts} >= of_models(stored(run)).keys()


@pytest.mark.parametrize("settings", [RICH, {"k": 0}], ids=["same command", "one of its arms"])
def test_a_run_resumes_with_no_model_call_and_keeps_every_arm(settings):
    as_if_written_here("runs/rich/config.yaml")
    rows, labels, model = stored("rich"), stored("rich", "labels.jsonl"), Signer()

    result = icl_eval.evaluate(dataset(slides="slides"), model=model, out="runs/rich", **settings)

    assert model.requests == []
    assert of_models(stored("rich")) == of_models(rows)
    assert {row["arm"] for row in stored("rich")} >= {row["arm"] for row in rows}
    assert [failure.id for failure in result.failures] == ["s8"]
    kept = stored("rich", "labels.jsonl")
    assert all(row in kept for row in labels if row["arm"].startswith("signer"))
    # One prompt was too long, and lost an example.
    assert of_models(rows)["signer/k3/nearest/default", "s7"][1] == ["s3", "s1"]


def test_a_moved_run_of_a_function_resumes():
    rows, failures = stored("function"), stored("function", "failures.jsonl")
    result = icl_eval.evaluate(dataset(), model=copy_first_example, k=[0, 1], out="runs/function")
    assert of_models(stored("function")) == of_models(rows)
    assert {(each.arm, each.id) for each in result.failures} == {
        (each["arm"], each["id"]) for each in failures
    }


def test_a_moved_model_free_run_takes_a_model():
    def nearest(rows):
        return {row["id"]: row["examples"] for row in rows if row["arm"] == "copy-nearest"}

    rows = stored("model-free")
    icl_eval.evaluate(dataset(), model=Signer(), k=1, out="runs/model-free")
    now = stored("model-free")
    assert {row["arm"] for row in now} >= {row["arm"] for row in rows} | {"signer/k1"}
    assert nearest(now) == nearest(rows)


def test_feature_files_are_read_and_embed_adds_to_their_folder():
    with h5py.File("features/s6.h5") as file:
        features = file["features"][:]
    assert not icl_eval.check(dataset()).unreadable

    Path("features/s6.h5").unlink()
    result = icl_eval.embed("slides", out="features", index="recipe.yaml", mpp=0.5, dtype="float32")
    assert (len(result.files), result.failures) == (8, {})
    with h5py.File("features/s6.h5") as file:
        np.testing.assert_allclose(file["features"][:], features, atol=1e-4)


@pytest.mark.parametrize("source", ["slide", "features"])
def test_the_index_gives_the_stored_report(source):
    if source == "slide":  # With the views of its examples.
        options = {"model": Signer(), "k": 3, "mpp": 0.5}
        path = "slides/s6.png"
    else:  # With the patches of its example.
        as_if_written_here("index/index.json", "checkpoints/pathgenic/checkpoint.json")
        options = {"model": "checkpoints/pathgenic", "k": 1, "max_new_tokens": 5}
        path = "features/s7.h5"
    expected = json.loads(Path("generated.json").read_text())[source]

    report = icl_eval.generate(path, index="index", dtype="float32", **options)

    assert (report.text, report.visual_mode) == (expected["report"], expected["visual_mode"])
    assert {case.id: similarity for case, similarity in report.examples} == pytest.approx(
        {example["id"]: example["similarity"] for example in expected["examples"]}, abs=1e-3
    )


@pytest.mark.parametrize("out", ["runs/new", "runs/trained"])
def test_checkpoints_give_the_stored_text_and_labels(out):
    as_if_written_here("checkpoints/pathgenic/checkpoint.json", "runs/trained/config.yaml")
    rows, labels = stored("trained"), stored("trained", "labels.jsonl")
    models = [f"checkpoints/{kind}" for kind in CHECKPOINTS]

    icl_eval.evaluate(dataset(), model=models, out=out, **TRAINED)

    assert of_models(read_jsonl(Path(out, "predictions.jsonl"))) == of_models(rows)
    now = read_jsonl(Path(out, "labels.jsonl"))
    assert all(row in now for row in labels if row["arm"].startswith("checkpoints"))


def test_a_checkpoint_still_refuses_the_patients_that_it_trained_on():
    reports = Path("reports.csv")
    reports.write_text(reports.read_text().replace("s6,p6,", "s6,p0,"))
    with pytest.raises(icl_eval.InputError, match="train"):
        icl_eval.evaluate(dataset(), model="checkpoints/migen", k=0)


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_training_resumes(kind):
    folder, settings = Path("checkpoints", kind), CHECKPOINTS[kind]
    as_if_written_here(folder / "checkpoint.json")
    done = json.loads((folder / "training" / "history.json").read_text())["epochs"]

    more = TRAINING | settings | {"epochs": len(done) + 1}
    trained = icl_eval.train(kind, dataset(), out=folder, **more)

    assert list(trained.epochs[:-1]) == done
    assert trained.epochs[-1]["loss"] < done[0]["loss"] / 2  # It goes on from the saved weights.
