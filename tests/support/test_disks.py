"""Jobs on a real disk that is full or read-only: a small tmpfs, where one may be mounted."""

import os
import shutil
import subprocess
import sys

import pytest
import transformers as tf

from tests.cohorts import arguments, write_cohort

PAGE = 4096
TRAIN = ["--label", "category", "--epochs", 2, "--set", "width=32", "--dtype", "float32"]


class Disk:
    def __init__(self, path):
        self.path = path

    def remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each command, less its --out."""
    folder = tmp_path_factory.mktemp("study")
    write_cohort(folder, cases=6, images=True, splits=["train"] * 4 + ["val", "test"])
    config = tf.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
    tf.Dinov2Model(config).save_pretrained(folder / "encoder")
    tf.BitImageProcessorPil().save_pretrained(folder / "encoder")
    (folder / "recipe.yaml").write_text(f"tiles: {{encoder: {folder / 'encoder'}, tile_size: 42}}")
    tiling = ["--index", folder / "recipe.yaml", "--mpp", 0.5, "--dtype", "float32"]
    slides = [folder / "reports.csv", "--slides", folder / "slides", *tiling]
    return {
        "train": ["train", "abmil", *arguments(folder)[:3], *TRAIN],
        "run": ["run", *slides, "--model", "tests.cohorts:Echo", "--k", "0,2", "--metrics", "bleu"],
        "embed": ["embed", folder / "slides", *tiling],
        "index": ["index", *slides],
    }


def results(folder):
    """The files whose bytes depend on the input alone, and the names of all that are whole."""
    same = ("model.safetensors", "predictions.jsonl", "scores.csv", "index.faiss", "*.png", "*.h5")
    return {
        path.relative_to(folder): path.read_bytes() if any(map(path.match, same)) else None
        for path in folder.rglob("*")
        if path.is_file() and path.parent.name != "answers"
    }


@pytest.mark.parametrize("job", ["train", "run", "embed", "index"])
def test_a_full_disk_stops_a_job_with_one_line_and_it_resumes(job, jobs, disk, cli, tmp_path):
    assert cli(*jobs[job], "--out", tmp_path / "roomy").status == 0
    (disk.path / "other").write_bytes(bytes(PAGE))

    stops = 0
    for pages in (*range(1, 9), 12, 16, 24, 4096):
        disk.remount(f"size={pages * PAGE}")
        outcome = cli(*jobs[job], "--out", disk.path / "out")
        if outcome.status == 0:
            break
        stops += 1
        assert outcome.status == 2
        message = outcome.err.splitlines()[-1]
        assert message.startswith(f"Error: {disk.path / 'out'}") and ".partial" not in message
        assert "No space left on device. Finished work is saved: make room" in message

    assert stops > 3 and outcome.status == 0
    assert results(disk.path / "out") == results(tmp_path / "roomy")


@pytest.mark.parametrize("variable", ["ICL_EVAL_CACHE", "HOME"])
def test_a_job_goes_on_without_a_cache(variable, jobs, disk, cli, tmp_path, monkeypatch):
    assert cli(*jobs["run"], "--out", tmp_path / "cached").status == 0
    monkeypatch.delenv("ICL_EVAL_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(variable, str(disk.path))
    disk.remount("ro")

    outcome = cli(*jobs["run"], "--out", tmp_path / "uncached")

    assert outcome.status == 0
    assert outcome.err.count("Set ICL_EVAL_CACHE") == 1
    assert results(tmp_path / "uncached") == results(tmp_path / "cached")


def test_a_read_only_cache_is_still_read(jobs, disk, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_EVAL_CACHE", str(disk.path))
    assert cli(*jobs["index"], "--out", tmp_path / "first").status == 0
    disk.remount("ro")
    monkeypatch.delattr(tf.Dinov2Model, "forward")  # No slide can be embedded again.

    assert cli(*jobs["index"], "--out", tmp_path / "second").status == 0
    assert results(tmp_path / "second") == results(tmp_path / "first")


def test_a_full_cache_stops_only_the_jobs_that_need_it(jobs, disk, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_EVAL_CACHE", str(disk.path))
    (disk.path / "other").write_bytes(bytes(PAGE))
    disk.remount(f"size={PAGE}")

    embedded = cli(*jobs["embed"], "--out", tmp_path / "features")
    assert embedded.status == 2
    assert "No space left on device. Set ICL_EVAL_CACHE" in embedded.err

    disk.remount("size=16m")
    assert cli(*jobs["embed"], "--out", tmp_path / "features").status == 0
    shutil.rmtree(disk.path / "features")
    disk.remount(f"size={shutil.disk_usage(disk.path).used}")
    reports = jobs["run"][1]
    assert (
        cli("run", reports, "--features", tmp_path / "features", "--out", tmp_path / "run").status
        == 0
    )


@pytest.mark.parametrize("job", ["train", "run", "embed", "index"])
def test_a_read_only_out_is_named(job, jobs, disk, cli):
    disk.remount("ro")
    outcome = cli(*jobs[job], "--out", disk.path / "out")
    assert outcome.status == 2
    assert f"{disk.path / 'out'}: Read-only file system. Choose a folder" in outcome.err


def test_a_model_that_cannot_be_downloaded_says_how_to_move_the_hubs_cache(jobs, disk, tmp_path):
    disk.remount("ro")
    command = [*jobs["embed"][:2], "--out", tmp_path / "features"]
    done = subprocess.run(
        [sys.executable, "-m", "icl_eval", *command],
        env=os.environ | {"HF_HUB_CACHE": str(disk.path)},  # It is read once, on import.
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Set HF_HOME" in done.stderr
