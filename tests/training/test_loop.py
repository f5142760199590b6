import json
import shutil
import subprocess
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from icl_eval.support.errors import InputError
from icl_eval.training import loop
from icl_eval.training.api import train
from icl_eval.training.generators import GeneratorTask
from tests import tiny_models
from tests.bags import finding_bags
from tests.launching import TORCHRUN

TINY = {"width": 8, "heads": 2, "layers": 1, "feed_forward": 8, "max_tokens": 12, "epochs": 3}
TINY |= {"batch_size": 2, "learning_rate": 1e-2, "dtype": "float32", "device": "cpu"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return finding_bags(tmp_path_factory.mktemp("bags"), cases=(9, 2, 1))  # 5 steps an epoch.


@pytest.fixture
def fit(data, tmp_path):
    return lambda name, **settings: train("migen", data, out=tmp_path / name, **TINY | settings)


def weights(trained):
    return load_file(trained.folder / "model.safetensors")


def losses(folder):
    return json.loads((folder / "training/history.json").read_text())["losses"]


def at_step(patch, number, fault):
    """Pass the batch of that step, from 1, through `fault`."""
    batch, steps = GeneratorTask.batch, iter(range(1, 1000))
    patch.setattr(
        GeneratorTask, "batch", lambda *a: fault(batch(*a)) if next(steps) == number else batch(*a)
    )


def scripted_scores(patch, scores):
    scores = iter(scores)
    patch.setattr(GeneratorTask, "validate", lambda _: dict(zip("ab", next(scores), strict=True)))


@pytest.mark.parametrize(("killed_at", "save_every"), [(3, 0), (8, 0), (11, 0), (8, 300), (2, 300)])
def test_a_killed_training_resumes_to_the_same_weights(fit, monkeypatch, killed_at, save_every):
    def kill(_):
        raise KeyboardInterrupt

    settings = {"schedule": "cosine", "warmup": 0.2}
    whole = fit("whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_EVERY_SECONDS", save_every)
        at_step(patch, killed_at, kill)
        fit("killed", **settings)
    saved = killed_at - 1 if save_every == 0 else (killed_at - 1) // 5 * 5
    at_step(monkeypatch, 15 - saved + 1, lambda _: pytest.fail("Saved steps were taken again."))
    resumed = fit("killed", **settings)

    assert resumed.epochs == whole.epochs
    assert losses(resumed.folder) == losses(whole.folder)
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)


def test_it_stops_early_and_keeps_the_best_epoch(fit, monkeypatch):
    scores = [(0.1, 9), (0.5, 1), (0.5, 2), (0.5, 2), (0.4, 9), (0.9, 9)]
    scripted_scores(monkeypatch, scores)
    stopped = fit("stopped", epochs=20, patience=2)
    scripted_scores(monkeypatch, scores)
    short = fit("short", epochs=3)

    assert (stopped.best_epoch, len(stopped.epochs)) == (3, 5)
    torch.testing.assert_close(weights(stopped), weights(short), rtol=0, atol=0)
    assert "<svg" in (stopped.folder / "training/loss.svg").read_text()


def test_without_a_validation_split_the_last_epoch_is_kept(tmp_path):
    data = finding_bags(tmp_path, cases=(4, 0, 1))
    assert train("cnn-rnn", data, out=tmp_path / "m", **TINY | {"patience": 1}).best_epoch == 3


def test_accumulation_equals_a_larger_batch(fit):
    large = fit("large", batch_size=6, dropout=0, clip=0.1)
    accumulated = fit("accumulated", batch_size=2, accumulate=3, dropout=0, clip=0.1)
    assert losses(accumulated.folder) == pytest.approx(losses(large.folder), rel=1e-5)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(fit, monkeypatch, tmp_path):
    good, forward = fit("good", epochs=1), torch.nn.functional.cross_entropy

    def poison(batch):
        monkeypatch.setattr(
            torch.nn.functional, "cross_entropy", lambda *a, **k: forward(*a, **k) * torch.nan
        )
        return batch

    at_step(monkeypatch, 8, poison)
    with pytest.raises(InputError, match=r"not finite at step 8.*keeps epoch 1"):
        fit("bad")
    kept = load_file(tmp_path / "bad/model.safetensors")
    torch.testing.assert_close(kept, weights(good), rtol=0, atol=0)


def test_finished_work_is_extended_but_never_overwritten(fit, data, tmp_path):
    first = fit("m", epochs=1)
    before = weights(first)
    with pytest.raises(InputError, match=r"learning_rate = 0\.01, not 0\.5"):
        fit("m", learning_rate=0.5)
    other = finding_bags(tmp_path / "other", cases=(9, 2, 1), seed=1)
    with pytest.raises(InputError, match="other data"):
        train("migen", other, out=first.folder, **TINY)
    renamed = replace(data, cases=tuple(replace(c, patient=f"x{c.patient}") for c in data.cases))
    with pytest.raises(InputError, match="other patients"):
        train("migen", renamed, out=first.folder, **TINY)
    torch.testing.assert_close(weights(first), before)

    unused = replace(data, cases=tuple(replace(c, category="BRCA") for c in data.cases))
    assert train("migen", unused, out=first.folder, **TINY).epochs == fit("whole").epochs
    shutil.rmtree(first.folder / "training")
    with pytest.raises(InputError, match="cannot be resumed"):
        fit("m")


@pytest.mark.parametrize("kind", ["migen", "pathgenic"])
def test_two_processes_train_as_one_does_and_one_resumes_their_work(kind, data, tmp_path):
    def fit(name, **changes):
        return train(kind, data, out=tmp_path / name, **settings | changes)

    settings = TINY
    if kind == "pathgenic":
        base = tiny_models.save_model("llama", tmp_path / "base")
        settings = {"model": base, "tokens": 2, "context": "none", "alignment_epochs": 1}
    # The last step of an epoch has one case, so one process has none.
    settings = settings | {"batch_size": 2, "accumulate": 2, "epochs": 2, "dtype": "float32"}
    command = ["train", kind, data.sources.reports, "--features", data.sources.features]
    options = ["--out", tmp_path / "two", *(f"--set={n}={value}" for n, value in settings.items())]
    done = subprocess.run(
        [*TORCHRUN, "-m", "--", "icl_eval", *command, *options],
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout.count("holds epoch") == 1
    one = fit("one")
    assert losses(tmp_path / "two") == pytest.approx(losses(one.folder), rel=1e-5)
    assert len(fit("two", epochs=3).epochs) == 3  # Resumed by one process.
