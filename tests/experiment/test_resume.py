"""Running again: nothing finished is repeated or lost, and nothing stale is reused."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

import icl_eval
from icl_eval.backbones import answers
from icl_eval.prompting.template import Template
from tests import tiny_models
from tests.cohorts import (
    Echo,
    arguments,
    load_cohort,
    model_rows,
    read_jsonl,
    rows_of,
    write_cohort,
)
from tests.launching import TORCHRUN


@pytest.fixture
def run(tmp_path):
    write_cohort(tmp_path / "data", images=True)

    def run(model=None, **options):
        model = model or Echo()
        options = {"k": [0, 2], "metrics": "bleu", "out": tmp_path / "run"} | options
        return icl_eval.evaluate(load_cohort(tmp_path / "data"), model=model, **options), model

    return run


def arms(result):
    return list(dict.fromkeys(row.arm for row in model_rows(result)))


def test_adding_a_k_a_model_or_queries_repeats_nothing(run):
    assert len(run(limit=5)[1].requests) == 10
    first, model = run()
    assert len(model.requests) == 14
    again, model = run()
    assert (model.requests, again.predictions) == ([], first.predictions)

    result, model = run(k=3)
    assert (len(model.requests), arms(result)) == (12, ["echo/k0", "echo/k2", "echo/k3"])
    other = Echo()
    other.name = "other"
    result, _ = run(other, k=2, protocol="full")
    assert (len(other.requests), arms(result)[3:]) == (12, ["other/k2"])
    assert set(first.predictions[84:]) < set(result.predictions)


@pytest.mark.parametrize(
    "change",
    [
        {"max_new_tokens": 7},
        {"example_words": 2},
        {"exclude": "hospital"},
        {"seed": 1},
        {"limit": 3},
        {"index": "resnet"},
        {"view": "thumbnail"},
    ],
    ids=str,
)
def test_other_settings_never_overwrite_finished_work(change, run, tmp_path):
    run()
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")}
    with pytest.raises(icl_eval.InputError, match="never overwritten"):
        run(**change)
    assert {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")} == before


def test_a_changed_report_slide_template_or_model_is_asked_again(run, tmp_path):
    template = tmp_path / "own.jinja"
    template.write_text(Template.load("default").source)
    first, _ = run(prompt=template)
    showing = sum("s3" in row.examples for row in model_rows(first))

    rows = rows_of()
    rows[3]["report"] = "Revised."
    write_cohort(tmp_path / "data", rows, images=True)
    result, model = run(prompt=template)
    assert len(model.requests) == showing > 0
    assert sum("Revised." in row.prediction for row in model_rows(result)) == showing

    Image.new("RGB", (40, 40), "purple").save(tmp_path / "data" / "slides" / "s3.png")
    assert len(run(prompt=template)[1].requests) == showing + 2

    template.write_text(template.read_text() + "Be brief.")
    result, model = run(prompt=template, k=2)
    assert (len(model.requests), arms(result)) == (12, ["echo/k2"])
    assert any("out of date: echo/k0" in note for note in result.scores.notes)
    assert len(run(Echo("v2"), prompt=template)[1].requests) == 24


def test_a_backbone_with_no_fingerprint_never_reuses_answers(run):
    for _ in range(2):
        model = Echo(fingerprint=None)
        model.sees_images = False  # Its twelve prompts at k = 0 are then identical.
        assert len(run(model)[1].requests) == 24


def test_a_moved_run_folder_and_an_emptied_cache_repeat_nothing(run, tmp_path, empty_cache):
    run()
    (tmp_path / "run").rename(tmp_path / "moved")
    shutil.rmtree(empty_cache)

    assert run(out=tmp_path / "moved")[1].requests == []


class Interrupted(Echo):
    def answer(self, request):
        if len(self.requests) == 8:
            raise KeyboardInterrupt
        return super().answer(request)


def test_ctrl_c_and_half_written_lines_lose_only_unfinished_work(run, cli, tmp_path):
    whole, _ = run(out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run(Interrupted())
    assert (
        len([row for row in read_jsonl(tmp_path / "run" / "predictions.jsonl") if row["model"]])
        == 7
    )
    for path in (tmp_path / "run" / "predictions.jsonl", *(tmp_path / "run" / "answers").iterdir()):
        path.write_bytes(path.read_bytes()[:-20])
    result, model = run()

    assert (len(model.requests), result.predictions) == (24 - 6, whole.predictions)
    done = cli(
        "run",
        *arguments(tmp_path / "data"),
        "--model",
        "tests.experiment.test_resume:Interrupted",
        "--out",
        tmp_path / "c",
    )
    assert (done.status, "resume" in done.err) == (130, True)


def test_a_full_disk_stops_the_run_and_loses_nothing(run, tmp_path, monkeypatch):
    whole, _ = run(out=tmp_path / "whole")
    append, written = answers.append_line, []

    def filling(path, record):
        if len(written) == 5:
            with path.open("a") as file:
                file.write('{"key": "cut sh')
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(append(path, record))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(answers, "append_line", filling)
        run()
    result, model = run()

    assert (len(model.requests), result.predictions) == (24 - 5, whole.predictions)


def test_a_second_run_on_one_folder_is_refused(run):
    class Intruder(Echo):
        def generate(self, requests):
            with pytest.raises(icl_eval.InputError, match="Another run is using"):
                run()
            yield from super().generate(requests)

    assert len(run(Intruder())[1].requests) == 24


class Stalls(Echo):
    """In the second process, gives three answers and then waits to be killed."""

    def answer(self, request):
        if os.environ.get("RANK") == "1" and len(self.requests) == 4:
            Path(os.environ["STALLED"]).write_text(str(os.getpid()))
            time.sleep(120)
        return super().answer(request)


def launch(*words, **environment):
    return subprocess.Popen(
        [*TORCHRUN, "-m", "icl_eval", *map(str, words)],
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
    )


def test_two_processes_give_the_predictions_of_one(cli, tmp_path):
    write_cohort(tmp_path / "data", images=True)
    model = tiny_models.save_model("llava", tmp_path / "llava")
    words = [
        "run",
        *arguments(tmp_path / "data"),
        "--model",
        model,
        "--k",
        "0,2",
        "--context",
        "feedback",
    ]
    words += ["--dtype", "float32", "--max-new-tokens", 12, "--limit", 6, "--out"]
    one = cli(*words, tmp_path / "one")
    two = launch(*words, tmp_path / "two")

    assert (two.communicate(timeout=200)[0].count("Signature"), two.returncode, one.status) == (
        1,
        0,
        0,
    )
    assert len(list((tmp_path / "two" / "answers").iterdir())) == 2
    for name in ("predictions.jsonl", "scores.json"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


def test_killing_one_of_two_processes_loses_nothing_finished(cli, tmp_path):
    write_cohort(tmp_path / "data", images=True)
    words = ["run", *arguments(tmp_path / "data"), "--model", "tests.experiment.test_resume:Stalls"]
    words += ["--k", "0,2", "--out", tmp_path / "run"]
    stalled, parts = tmp_path / "stalled", tmp_path / "run" / "answers"

    def saved():
        return sum(part.read_text().count("\n") for part in parts.glob("*.jsonl"))

    job = launch(*words, STALLED=str(stalled))
    deadline = time.monotonic() + 100
    while (
        not (stalled.exists() and stalled.read_text() and saved() == 15)
        and time.monotonic() < deadline
    ):
        time.sleep(0.1)
    os.kill(int(stalled.read_text()), signal.SIGKILL)
    job.communicate(timeout=100)
    assert (job.returncode != 0, saved()) == (True, 12 + 3)

    assert cli(*words).status == 0
    assert saved() == 24
    assert len(read_jsonl(tmp_path / "run" / "predictions.jsonl")) == 12 * 9


class Breaks(Echo):
    name = "breaks"

    def answer(self, request):
        return super().answer(request) if len(self.requests) < 3 else 1 / 0


def test_a_model_that_broke_keeps_its_answers_and_does_not_shrink_later_tables(run):
    broken, _ = run(Breaks(), k=2)
    assert (set(broken.table().n), len(broken.failures)) == ({2}, 10)
    assert "ZeroDivisionError" in broken.failures[0].reason

    later, _ = run()
    assert set(later.table().n) == {12}
    assert any("out of date: breaks/k2" in note for note in later.scores.notes)


def test_another_template_of_the_same_name_is_refused_and_a_lost_one_keeps_its_arms(run, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "own.jinja").write_text(Template.load("default").source + name)
    run(prompt=tmp_path / "a" / "own.jinja")
    with pytest.raises(icl_eval.InputError, match="never overwritten"):
        run(prompt=tmp_path / "b" / "own.jinja")

    shutil.rmtree(tmp_path / "a")
    assert arms(run(k=1)[0]) == ["echo/k0/own", "echo/k2/own", "echo/k1/default"]


def test_the_config_draws_the_same_splits(tmp_path):
    write_cohort(tmp_path, cases=20)
    files = {"reports": tmp_path / "reports.csv", "features": tmp_path / "features.npz"}
    first = icl_eval.evaluate(
        icl_eval.load_dataset(**files, splits="70,10,20", seed=5), out=tmp_path / "a"
    )
    again = icl_eval.run_experiment(tmp_path / "a" / "config.yaml", out=tmp_path / "b")

    assert again.predictions == first.predictions


@pytest.mark.parametrize("order", ["faiss, torch", "torch, faiss"])
def test_faiss_and_torch_load_in_either_order(order):
    code = (
        f"import {order}; x = torch.rand(300, 64); x = x @ x.T;"
        "assert (faiss.knn(x.numpy(), x.numpy(), 1)[1].ravel() == range(300)).all()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
