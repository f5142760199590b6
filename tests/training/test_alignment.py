"""PathGenIC's first stage, and what its second stage is taught."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import icl_eval
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic import PathGenICSettings, alignment, make_task
from icl_eval.training.pathgenic.task import PathGenICTask
from icl_eval.training.wording import embedded_wordings, main_wordings
from tests import tiny_models
from tests.bags import finding_bags

PLAIN = {"heads": 2, "k": 0, "context": "none", "dtype": "float32", "device": "cpu"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_models.save_model("llama", tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return finding_bags(tmp_path_factory.mktemp("bags"), cases=(6, 1, 1))


def test_aligned_tokens_find_slides_with_the_same_findings_where_pooling_does_not(base, tmp_path):
    data = finding_bags(tmp_path, cases=(96, 0, 40), patches=(50, 100), width=64)
    out = tmp_path / "checkpoint"
    untaught = {"epochs": 1, "batch_size": 96, "learning_rate": 1e-9, "report_words": 9}
    icl_eval.train("pathgenic", data, model=base, out=out, tokens=100, **untaught, **PLAIN)

    def share_right(**options):
        rows = icl_eval.evaluate(data, k=0, max_new_tokens=1, metrics="bleu", **options).predictions
        reports = {case.id: case.report for case in data.cases}
        copies = [row for row in rows if row.arm == "copy-nearest"]
        return np.mean([reports[row.examples[0]] == row.reference for row in copies])

    assert share_right(model=out, retrieve_by="tokens") >= 0.9 > 0.75 >= share_right()


def test_a_target_lies_nearest_the_embedding_of_the_token_that_sets_its_report_apart():
    torch.manual_seed(0)
    embeddings = torch.randn(40, 256) + 5  # Real embeddings share a large offset, too.
    marks = [31, 17, 9, 25] * 2

    targets = embedded_wordings([[1, 2, mark, 3] for mark in marks], embeddings)

    assert (targets @ (embeddings - embeddings.mean(dim=0)).T).argmax(dim=1).tolist() == marks


@pytest.mark.parametrize("reports", [[[1]], [[1], [2]], [[1]] * 3, [[1, 2], [1, 3]]])
def test_reports_that_no_shared_wording_tells_apart_give_no_targets(reports):
    assert embedded_wordings(reports, torch.randn(4, 8)) is None
    assert main_wordings([" ".join(map(str, each)) for each in reports], 8, seed=0) is None


@pytest.mark.parametrize(
    ("task", "killed_at", "left"),
    [(alignment._Task, 9, 12 + 12), (PathGenICTask, 2, 12), (PathGenICTask, 9, 6)],
)
def test_a_kill_in_either_stage_resumes_to_the_same_weights(
    few, base, tmp_path, monkeypatch, task, killed_at, left
):
    def fit(name):
        settings = {"tokens": 4, "alignment_epochs": 3, "learning_rate": 1e-2, **PLAIN}
        return icl_eval.train("pathgenic", few, model=base, out=tmp_path / name, **settings)

    def watch(patch, kinds, kill_at=None):
        steps = []
        for kind in kinds:

            def counted(*arguments, batch=kind.batch):
                steps.append(None)
                if len(steps) == kill_at:
                    raise KeyboardInterrupt
                return batch(*arguments)

            patch.setattr(kind, "batch", counted)
        return steps

    fit("whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        watch(patch, [task], killed_at)
        fit("killed")
    steps = watch(monkeypatch, [alignment._Task, PathGenICTask])
    fit("killed")

    assert len(steps) == left
    ours, whole = (load_file(tmp_path / name / "model.safetensors") for name in ("killed", "whole"))
    torch.testing.assert_close(ours, whole, rtol=0, atol=0)
    assert not (tmp_path / "killed/training/first-stage").exists()


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, 1e-4), ({"connector_rate": 0.1}, 0.1), ({"alignment_epochs": 0}, 1e-2)],
)
def test_an_aligned_connector_has_its_own_learning_rate(few, base, tmp_path, given, expected):
    def weights(name, **rates):
        settings = {"alignment_epochs": 1, "epochs": 1, "batch_size": 6, "tokens": 2, **PLAIN}
        icl_eval.train(
            "pathgenic", few, model=base, out=tmp_path / name, **settings | given | rates
        )
        return load_file(tmp_path / name / "model.safetensors")

    before = weights("before", learning_rate=1e-12, connector_rate=1e-12)
    after = weights("after", learning_rate=1e-2)
    # Adam's first step moves a weight by its learning rate.
    for part, rate in (("connector", expected), ("decoder", 1e-2)):
        moved = max((after[n] - before[n]).abs().max() for n in before if n.startswith(part))
        assert moved == pytest.approx(rate, rel=0.01)


@pytest.mark.parametrize(("words", "ends"), [(8, True), (7, False)])
def test_only_a_whole_report_teaches_the_model_to_stop(few, base, words, ends):
    settings = PathGenICSettings(model=str(base), tokens=2, report_words=words, **PLAIN)
    task = make_task("pathgenic", TrainingData.of(few), settings)
    (answer,) = task.batch(task.cases[:1])["answers"]

    assert (tiny_models.TEXT["eos_token_id"] in answer) == ends


def test_prompts_that_cannot_keep_their_context_are_refused_before_training(few, tmp_path):
    short = tiny_models.save_model("llama", tmp_path / "base", max_position_embeddings=140)
    settings = PLAIN | {"model": short, "out": tmp_path / "m", "epochs": 1}
    with pytest.raises(icl_eval.InputError, match="With its context, every prompt"):
        icl_eval.train("pathgenic", few, tokens=2, **settings | {"k": 1})
    with pytest.raises(icl_eval.InputError, match=r"needs \d+ tokens"):
        icl_eval.train("pathgenic", few, tokens=99, **settings)
    assert not list((tmp_path / "m").rglob("*.safetensors"))


def test_other_settings_start_afresh_after_a_failure_in_the_first_step(
    few, base, tmp_path, monkeypatch
):
    def fit(name, tokens):
        settings = {"epochs": 1, "alignment_epochs": 1, "tokens": tokens, **PLAIN}
        icl_eval.train("pathgenic", few, model=base, out=tmp_path / name, **settings)
        return load_file(tmp_path / name / "model.safetensors")

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(PathGenICTask, "batch", lambda *_: 1 / 0)
        fit("failed", tokens=9)
    torch.testing.assert_close(fit("failed", tokens=2), fit("fresh", tokens=2), rtol=0, atol=0)
