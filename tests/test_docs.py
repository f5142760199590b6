"""The manual's examples, the notebooks and the experiment files all run."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import typer

import icl_eval
from icl_eval.cli.app import app
from icl_eval.experiment.settings import Settings
from scripts.settings_tables import PAGE, with_tables
from tests import tiny_models
from tests.bags import finding_bags
from tests.cohorts import write_cohort, write_csv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED = re.compile(r"<!-- tested -->\n```(sh|python)\n(.*?)```", flags=re.DOTALL)
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def command_lines(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("icl-eval ")]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if TESTED.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    """A tiny model lies at the path of SmolVLM's name; the notebooks use the real one."""
    write_cohort(tmp_path, cases=8, images=True)
    shutil.copy(tmp_path / "slides" / "s0.png", tmp_path / "new-slide.png")
    tiny_models.save_model("llava", tmp_path / SMOLVLM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("icl_eval.methods.pipeline.TOKENS_A_WORD", 1)
    names = {}
    for language, code in TESTED.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        for words in command_lines(code):
            done = cli(*words)
            assert done.status == 0, (words, done.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_options_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    commands = typer.main.get_command(app).commands
    for name, *words in command_lines("\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))):
        known = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}


def test_every_setting_command_and_function_is_documented():
    def missing(names, page):
        return [
            name
            for name in names
            if not re.search(f"`{name}\\b", (ROOT / "docs" / page).read_text())
        ]

    page = PAGE.read_text()
    assert page == with_tables(page), "Run scripts/settings_tables.py."
    assert missing(Settings.model_fields, "configuration.md") == []
    assert missing(typer.main.get_command(app).commands, "commands.md") == []
    assert missing([name for name in icl_eval.__all__ if name.islower()], "python.md") == []


def test_packages_import_only_from_those_before_them():
    layers = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE
    )
    for file in (ROOT / "icl_eval").glob("*/**/*.py"):
        own = file.relative_to(ROOT / "icl_eval").parts[0]
        nodes = [n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)]
        used = {n.module.split(".")[1] for n in nodes if n.module.startswith("icl_eval.")}
        assert used <= {"plugins", *layers[: layers.index(own) + 1]}, file


@pytest.fixture(scope="module")
def notebook_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.mark.parametrize("file", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda f: f.stem)
def test_notebooks_run(file, notebook_folder, monkeypatch):
    monkeypatch.setenv("ICL_EVAL_CACHE", str(notebook_folder / "cache"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    book = nbformat.read(file, as_version=4)
    nbclient.execute(book, cwd=str(notebook_folder), timeout=300)

    assert "<table" in json.dumps([cell.get("outputs") for cell in book.cells])


def test_pathgenics_experiments_rebuild_on_generated_bags(cli, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "experiments" / "pathgenic", tmp_path / "pathgenic")
    cases = finding_bags(folder / "data", cases=(10, 1, 2)).cases
    (folder / "data" / "features").rename(folder / "data" / "dinov2_vitl")
    records = {
        s: [{"id": c.id, "report": c.report} for c in cases if c.split == s]
        for s in ("train", "val", "test")
    }
    (folder / "data" / "annotation.json").write_text(json.dumps(records))
    write_csv(
        folder / "data" / "categories.csv", [{"patient": c.id, "category": "BRCA"} for c in cases]
    )
    base = tiny_models.save_model("llama", tmp_path / "base")

    # The script's commands are noted down and run in this process, which has torch loaded already.
    (tmp_path / "icl-eval").write_text(f'#!/bin/sh\necho icl-eval "$@" >> {tmp_path}/commands\n')
    (tmp_path / "icl-eval").chmod(0o755)
    monkeypatch.setenv(
        "PATH",
        os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
    )
    subprocess.run(
        ["sh", folder / "rebuild.sh", "--model", base, "--set", "tokens=2", "--epochs", "1"],
        check=True,
    )
    monkeypatch.chdir(folder)
    for words in command_lines((tmp_path / "commands").read_text()):
        quick = ["--max-new-tokens", 4, "--metrics", "bleu"] if words[0] == "run" else []
        done = cli(*(words if words[0] != "report" else words[:2]), *quick)
        assert done.status == 0, (words, done.err)

    arms = {
        name: sum(
            bool(a["model"])
            for a in json.loads((folder / "runs" / name / "scores.json").read_text())["arms"]
        )
        for name in ("main", "ablation", "k", "length")
    }
    assert arms == {"main": 8, "ablation": 8, "k": 11, "length": 2}
