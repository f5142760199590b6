"""The benchmark's training scripts, on generated bags laid out as `benchmark` lays them out."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests import tiny_models
from tests.bags import finding_bags
from tests.cohorts import write_csv

EXPERIMENTS = Path(__file__).parents[2] / "experiments" / "tcga"


@pytest.fixture
def script(cli, tmp_path, monkeypatch):
    """Lists a script's commands, then runs them in this process, which has torch loaded."""
    ignored = shutil.ignore_patterns("data", "checkpoints", "runs")
    folder = shutil.copytree(EXPERIMENTS, tmp_path / "tcga", ignore=ignored)
    monkeypatch.chdir(folder)
    cases = finding_bags(folder / "data", cases=(44, 1, 2)).cases
    Path("data/features").rename("data/bags")
    rows = [
        {"id": c.id, "report": c.report, "hospital": f"h{n}", "category": ("BRCA", "LUAD")[n % 2]}
        for n, c in enumerate(cases)
    ]
    write_csv(Path("data/reports.csv"), rows)
    for track in ("patients", "hospitals"):
        write_csv(Path(f"data/{track}.csv"), [{"id": c.id, "split": c.split} for c in cases])
    (tmp_path / "icl-eval").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "icl-eval").chmod(0o755)

    def run(name, *arguments, **environment):
        environment["PATH"] = f"{tmp_path}{os.pathsep}{os.defpath}"
        listed = subprocess.check_output([folder / name, *arguments], env=environment, text=True)
        brief = re.sub(r"(--epochs|--max-new-tokens) \d+", r"\1 1", listed)
        for command in map(shlex.split, brief.splitlines()):
            outcome = cli(*command, *(["--metrics", "bleu"] if command[0] == "run" else []))
            assert outcome.status == 0, (command, outcome.err)

    return run


def model_arms(run):
    arms = json.loads(Path("runs", run, "scores.json").read_text())["arms"]
    return {arm["arm"] for arm in arms if arm["model"]}


def test_each_network_adds_its_arm_to_the_tracks_run(script):
    for kind in ("migen", "abmil", "cnn-rnn-examples"):
        script("train.sh", "patients", kind)

    models = Counter(arm.partition("/k")[0].rpartition("/")[2] for arm in model_arms("patients"))
    assert models == {"migen": 1, "cnn-rnn-examples": 7}
    assert "abmil" in Path("runs/patients/labels.jsonl").read_text()


def test_pathgenic_trains_with_hospitals_apart_and_runs_its_ablation(script, tmp_path):
    base = tiny_models.save_model("llama", tmp_path / "base")
    small = ["--context", "none", "--set", "example_words=3", "--set", "alignment_epochs=0"]
    script("pathgenic.sh", "hospitals", *small, BASE=str(base))

    manifest = json.loads(Path("checkpoints/hospitals/pathgenic/checkpoint.json").read_text())
    assert manifest["settings"]["exclude"] == "hospital"
    assert len(model_arms("hospitals-pathgenic")) == 3 + 2 + 3 + 1
