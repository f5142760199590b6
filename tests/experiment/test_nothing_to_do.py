"""A rerun skips its work only while nothing that could change its folder has changed."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import icl_eval
from icl_eval.experiment import receipt, runner
from icl_eval.metrics.clinical.lexicon import SHIPPED
from icl_eval.prompting.template import Template
from tests.cohorts import (
    Echo,
    arguments,
    copier,
    load_cohort,
    model_rows,
    rows_of,
    write_cohort,
    write_csv,
)


class Planned(Exception):
    """The run has set to work, so it has noticed."""


class Study:
    """A run that reads every kind of file."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.out, self.patch = folder, folder / "run", monkeypatch
        monkeypatch.chdir(folder)
        self.rows = [row | {"site": "Left"} for row in rows_of(8)]
        ids = [row["id"] for row in self.rows]
        write_csv(Path("reports.csv"), self.rows)
        write_csv(Path("splits.csv"), self.splits(tests=3))
        write_csv(Path("labels.csv"), [{"id": id_, "subtype": "IDC"} for id_ in ids])
        write_csv(Path("theirs.csv"), [{"id": id_, "prediction": "Lung."} for id_ in ids])
        for name in ("own.jinja", "earlier.jinja"):
            Path(name).write_text(Template.load("default").source)
        Path("recipe.yaml").write_text("pooling: mean")
        Path("bags").mkdir()
        for number, id_ in enumerate(ids):
            np.save(f"bags/{id_}.npy", np.random.default_rng(number).normal(size=(3, 8)))
        self.options = {"model": Echo(), "k": 1, "metrics": "bleu4", "index": "recipe.yaml"}
        self.options |= {"fields": "site"}
        self.run(prompt="earlier.jinja", predictions="theirs.csv")
        self.options |= {"prompt": "own.jinja", "context": "guideline"}
        self.options |= {"label": "subtype", "labels": "labels.csv"}
        self.result = self.run()

    def splits(self, tests):
        return [{"id": f"s{n}", "split": "test" if n < tests else "train"} for n in range(8)]

    def run(self, **more):
        data = icl_eval.load_dataset("reports.csv", features="bags", splits="splits.csv")
        return icl_eval.evaluate(data, out=self.out, **self.options | more)


def plans(run, monkeypatch):
    def refuse(*_, **__):
        raise Planned

    with monkeypatch.context() as patch:
        patch.setattr(runner, "make_plan", refuse)
        try:
            run()
        except Planned:
            return True
    return False


def edit(path, old, new):
    before, _, after = Path(path).read_text().partition(old)
    assert after
    Path(path).write_text(before + new + after)


def edit_note(study):
    next(study.out.glob("context/*/*.txt")).write_text("Name the organ first.")


def edit_lexicon(study):
    terms = shutil.copytree(SHIPPED, study.folder / "terms")
    edit(terms / "organisms.csv", "\n", "\nnew germ\n")
    study.patch.setenv("ICL_EVAL_LEXICON", str(terms))


CHANGES = {
    "a report": lambda _: edit("reports.csv", "mark5x", "mark9x"),
    "a field": lambda _: edit("reports.csv", "Left", "Right"),
    "splits": lambda study: write_csv(Path("splits.csv"), study.splits(tests=4)),
    "a feature file": lambda _: np.save("bags/s5.npy", np.ones((3, 8))),
    "a lost feature file": lambda _: Path("bags/s5.npy").unlink(),
    "the template": lambda _: edit("own.jinja", "report", "summary"),
    "an earlier arm's template": lambda _: edit("earlier.jinja", "report", "summary"),
    "an earlier import": lambda _: edit("theirs.csv", "Lung", "Colon"),
    "the recipe": lambda _: edit("recipe.yaml", "pooling", "# The usual.\npooling"),
    "labels": lambda _: edit("labels.csv", "IDC", "ILC"),
    "a note": edit_note,
    "the model": lambda study: study.options.update(model=Echo("v2")),
    "k": lambda study: study.options.update(k=2),
    "a scoring setting": lambda study: study.options.update(length=5),
    "the lexicon": edit_lexicon,
    "the package": lambda study: study.patch.setattr(receipt, "_CODE", "another version"),
    "the answers": lambda study: shutil.rmtree(study.out / "answers"),
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    return Study(tmp_path, monkeypatch)


def test_each_change_is_noticed(study, monkeypatch):
    monkeypatch.setattr(runner, "write_page", lambda *_: None)  # It is half of the time.
    for name, change in CHANGES.items():
        assert not plans(study.run, monkeypatch), f"before {name}"
        change(study)
        assert plans(study.run, monkeypatch), name
        study.run()


def test_an_edited_or_deleted_output_is_written_again(study, monkeypatch):
    names = ["scores.json", "scores.csv", "case-scores.csv", "report.html", "labels.jsonl"]
    files = [study.out / name for name in (*names, "cases.jsonl")]
    before = list(map(Path.read_bytes, files))
    for number, file in enumerate(files):
        if number % 2:
            file.unlink()
        else:  # Still a valid file, of the same size.
            file.write_text(re.sub(r"(?<=\d\.)\d|IDC", lambda m: "7" * len(m[0]), file.read_text()))
        assert study.run() == study.result
        assert list(map(Path.read_bytes, files)) == before
    assert not plans(study.run, monkeypatch)


def test_what_is_edited_while_a_run_goes_on_is_noticed_by_the_next(study, monkeypatch):
    class Meddler(Echo):
        def answer(self, request):
            meddle(study)
            return super().answer(request)

    for k, meddle in ((2, edit_note), (3, CHANGES["a feature file"])):  # noqa: B007
        study.options |= {"model": Meddler(), "k": k}
        study.run()
        assert plans(study.run, monkeypatch)


def test_the_command_repeats_its_table_and_status_without_planning(cli, tmp_path, monkeypatch):
    """A query with no file fails again, and needs no work to do so."""
    write_cohort(tmp_path, cases=6)
    write_csv(tmp_path / "reports.csv", rows_of(7))
    command = ["run", *arguments(tmp_path), "--out", tmp_path / "run"]
    first = cli(*command)
    monkeypatch.setattr(runner, "make_plan", None)
    again = cli(*command)

    assert (again.status, again.out) == (1, first.out)
    assert icl_eval.evaluate(load_cohort(tmp_path), out=tmp_path / "run").failures


def test_a_failed_case_is_asked_again(tmp_path):
    class Flaky(Echo):
        def answer(self, request):
            is_first = len(self.requests) == 1
            return (
                icl_eval.Failure(id=request.id, reason="Busy.")
                if is_first
                else super().answer(request)
            )

    data, options = write_cohort(tmp_path), {"k": 1, "metrics": "bleu4", "out": tmp_path / "run"}

    assert icl_eval.evaluate(data, model=Flaky(), **options).failures
    assert len(model_rows(icl_eval.evaluate(data, model=Echo(), **options))) == 12


def last(query, candidates, k):
    return candidates[-k:]


def brevity(prediction, reference):
    return len(prediction)


@pytest.mark.parametrize("own", [{"select": last}, {"model": copier}, {"metrics": brevity}])
def test_a_users_function_is_called_by_every_run(own, tmp_path, monkeypatch):
    data = write_cohort(tmp_path, cases=4)
    options = {"model": Echo(), "k": 1, "metrics": "bleu4", "out": tmp_path / "run"} | own
    icl_eval.evaluate(data, **options)

    assert plans(lambda: icl_eval.evaluate(data, **options), monkeypatch)


def test_the_data_counts_as_it_is_in_memory(tmp_path, monkeypatch):
    data = write_cohort(tmp_path, cases=4, images=True)

    def run(data=data):
        return icl_eval.evaluate(data, model=Echo(), k=1, metrics="bleu4", out=tmp_path / "run")

    run()
    assert not plans(run, monkeypatch)
    cases = (replace(data.cases[0], hospital="another"), *data.cases[1:])
    assert plans(lambda: run(replace(data, cases=cases)), monkeypatch)
    data.store.rows["s1"][0] += 1
    assert plans(run, monkeypatch)
    run()
    shutil.copy(tmp_path / "slides" / "s0.png", tmp_path / "slides" / "s1.png")
    assert plans(run, monkeypatch)


def test_a_store_or_an_encoder_is_trusted_as_far_as_its_fingerprint(tmp_path, monkeypatch):
    def store(name):
        return np.random.default_rng(int(name[1:])).normal(size=8)

    def encoder(tiles):
        return np.array([np.asarray(tile).mean(axis=(0, 1)) for tile in tiles])

    write_cohort(tmp_path, cases=4, images=True)
    for part, source, options in (
        (store, {"features": store}, {}),
        (encoder, {"slides": tmp_path / "slides"}, {"encoder": encoder}),
    ):

        def run(part=part, source=source, options=options):
            data = icl_eval.load_dataset(tmp_path / "reports.csv", **source)
            out = tmp_path / f"{part.__name__}-{hasattr(part, 'fingerprint')}"
            return icl_eval.evaluate(data, metrics="bleu4", out=out, **options)

        run()
        assert plans(run, monkeypatch)
        part.fingerprint = "1"
        run()
        assert not plans(run, monkeypatch)
        part.fingerprint = "2"
        assert plans(run, monkeypatch)


def test_a_checkpoint_that_is_trained_again_is_noticed(tmp_path, monkeypatch):
    data = write_cohort(tmp_path, splits=["train", "train", "val", "test"])
    icl_eval.train("abmil", data, label="category", epochs=1, width=4, out=tmp_path / "net")

    def run(**options):
        return icl_eval.evaluate(data, metrics="bleu4", out=tmp_path / "run", **options)

    for options in ({"model": tmp_path / "net"}, {}):  # Then as an earlier arm, whose split binds.
        run(**options)
        assert not plans(lambda options=options: run(**options), monkeypatch)
        manifest = tmp_path / "net" / "checkpoint.json"
        content = json.loads(manifest.read_text())
        content["trained_patients"].pop()
        manifest.write_text(json.dumps(content))
        assert plans(lambda options=options: run(**options), monkeypatch)


def test_a_saved_index_that_is_built_again_is_noticed(tmp_path, monkeypatch):
    data, index = write_cohort(tmp_path / "ours", cases=3), tmp_path / "index"

    def run():
        return icl_eval.evaluate(data, pool=index, metrics="bleu4", out=tmp_path / "run")

    icl_eval.build_index(write_cohort(tmp_path / "theirs", cases=8), out=index)
    run()
    assert not plans(run, monkeypatch)
    icl_eval.build_index(write_cohort(tmp_path / "theirs", cases=9), out=index)
    assert plans(run, monkeypatch)
