"""The experiment files, on generated bags laid out as PathText is."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

from icl_eval.data.labels import read_labels
from tests.bags import finding_bags

EXPERIMENTS = Path(__file__).parents[2] / "experiments" / "wsicaption"


def lay_out(folder, data):
    """Slides 0 and 19, in train and in test, are one patient's."""
    (folder / "hipt").mkdir(parents=True)
    subtype, her2 = (read_labels(data, column) for column in ("subtype", "her2"))
    splits, labels = ["id,split"], ["patient,subtype,her2"]
    for number, case in enumerate(data.cases):
        patient = f"TCGA-A{number % 19 % 2}-{number % 19:04}"
        slide = f"{patient}-01Z-00-DX{1 + number // 19}.ABC"
        shutil.copy(case.features[0], folder / "hipt" / f"{slide}.npy")
        splits.append(f"{slide},{case.split}")
        if number < 19:
            (home := folder / "PathText" / "TCGA_BRCA" / patient).mkdir(parents=True)
            (home / "annotation").write_text(json.dumps(case.report))
            labels.append(f"{patient},{subtype[case.id]},{her2[case.id]}")
    (folder / "splits_0.csv").write_text("\n".join(splits))
    (folder / "labels.csv").write_text("\n".join(labels))


def test_the_script_rebuilds_both_tables_with_and_without_leaked_patients(
    cli, tmp_path, monkeypatch
):
    ignored = shutil.ignore_patterns("data", "checkpoints", "runs")
    folder = shutil.copytree(EXPERIMENTS, tmp_path / "experiments", ignore=ignored)
    lay_out(folder / "data", finding_bags(tmp_path / "bags", cases=(12, 2, 6)))
    # The script's commands are listed, then run in this process, which has torch loaded.
    (tmp_path / "icl-eval").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "icl-eval").chmod(0o755)
    small = shlex.split("--epochs 1 --batch-size 2 --learning-rate .03 --dtype float32")
    commands = subprocess.check_output(
        ["sh", folder / "rebuild.sh", *small, "--set", "width=8"],
        env={"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"},
        text=True,
    )
    monkeypatch.chdir(folder)
    for command in map(shlex.split, commands.splitlines()):
        outcome = cli(*command, *(["--metrics", "bleu"] if command[0] == "run" else []))
        assert outcome.status == 0, (command, outcome.err)
        if command[0] == "run" and command[1] != "reports-hipt.yaml":
            assert all(name in outcome.out for name in ("coverage", "transmil", "migen"))

    for name in ("reports-hipt", "subtype", "her2"):
        for run, cases in ((name, 6), (f"{name}-unseen", 5)):
            arms = json.loads((folder / "runs" / run / "scores.json").read_text())["arms"]
            assert {arm["n"] for arm in arms} == {cases}
            assert any("migen" in arm["arm"] for arm in arms)


def test_the_three_encoders_files_differ_in_the_encoder_alone():
    files = {name: EXPERIMENTS / f"reports-{name}.yaml" for name in ("hipt", "resnet", "vit")}
    read = [yaml.safe_load(file.read_text().replace(name, "X")) for name, file in files.items()]
    assert read[0] == read[1] == read[2]
