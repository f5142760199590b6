"""The same command again repeats nothing, and no command drops what an earlier one made."""

import json
from contextlib import suppress

import numpy as np
import pytest
import yaml

import icl_eval
from icl_eval.backbones.local.model import LocalModel
from icl_eval.backbones.local.weights import Weights
from icl_eval.experiment import cohort, runner
from icl_eval.experiment.receipt import Receipt
from icl_eval.prompting.template import Template
from tests import tiny_models
from tests.cohorts import (
    Echo,
    arguments,
    copier,
    load_cohort,
    model_rows,
    read_jsonl,
    rows_by_arm,
    rows_of,
    write_cohort,
    write_csv,
)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def model_arms(result):
    return [row.arm.name for row in result.scores.arms if row.arm.model]


def test_a_second_run_touches_no_file(tmp_path):
    data = write_cohort(tmp_path, images=True)
    options = {
        "k": [0, 1, 2],
        "select": ["nearest", "random"],
        "context": ["guideline", "feedback"],
        "order": ["nearest-last", "shuffled"],
        "pool_size": [8, "all"],
        "control": "swapped-slide",
        "repeats": 2,
        "limit": 4,
        "label": "category",
        "metrics": "bleu4",
        "out": tmp_path / "run",
    }
    first = icl_eval.evaluate(data, model=Echo(), **options)
    before, model = files(tmp_path / "run"), Echo()
    again = icl_eval.evaluate(data, model=model, **options)

    assert (model.requests, files(tmp_path / "run")) == ([], before)
    assert again == first == icl_eval.load_run(tmp_path / "run")


def test_saved_scores_are_reused_only_while_nothing_behind_them_has_changed(tmp_path, monkeypatch):
    data, scored, score_arms = write_cohort(tmp_path), [], runner.score_arms
    monkeypatch.setattr(runner, "score_arms", lambda *given: scored.append(1) or score_arms(*given))

    def rescores(data=data, **options):
        scored.clear()
        icl_eval.evaluate(data, model=Echo(), k=1, out=tmp_path / "run", **options)
        return bool(scored)

    assert (rescores(), rescores(), rescores(primary="clinical"), rescores()) == (
        True,
        False,
        True,
        True,
    )
    (tmp_path / "run" / "case-scores.csv").write_text("edited")
    assert (rescores(), rescores()) == (True, False)
    own = {"metrics": [lambda prediction, reference: 1]}
    assert (rescores(**own), rescores(**own), rescores()) == (True, True, True)
    monkeypatch.setattr("icl_eval.metrics.scorer.SIGNATURE_VERSION", 99)
    assert rescores()
    assert rescores(write_cohort(tmp_path, [row | {"hospital": "one"} for row in rows_of()]))


def test_a_models_precision_never_becomes_a_setting(tmp_path, monkeypatch):
    """Nor does it change on other hardware, or when another model has another."""
    data = write_cohort(tmp_path, cases=4)
    models = [tiny_models.save_model("llama", tmp_path / name) for name in "ab"]
    options = {"model": models, "k": 1, "max_new_tokens": 2, "out": tmp_path / "run"}
    given, with_vectors = [], cohort.Cohort.with_vectors

    def spy(self, data, settings):
        given.append(settings.dtype)
        return with_vectors(self, data, settings)

    monkeypatch.setattr(cohort.Cohort, "with_vectors", spy)
    precisions = iter(["float32", "bfloat16", "bfloat16", "float32"])
    monkeypatch.setattr(Weights, "precision_on", lambda *_, **__: next(precisions))
    icl_eval.evaluate(data, **options)
    before = files(tmp_path / "run")
    monkeypatch.setattr(LocalModel, "generate", None)
    monkeypatch.setattr(Receipt, "finished", lambda _: None)  # Other hardware has no receipt.
    icl_eval.evaluate(data, **options)
    config = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())

    assert (given, config["dtype"], files(tmp_path / "run")) == ([None, None], None, before)
    assert [each["details"]["dtype"] for each in config["models"].values()] == [
        "float32",
        "bfloat16",
    ]
    with pytest.raises(icl_eval.InputError, match="dtype = bfloat16"):
        icl_eval.evaluate(data, dtype="float32", **options)


def test_a_functions_earlier_arms_stay_until_their_data_changes(tmp_path):
    data, options = write_cohort(tmp_path), {"metrics": "bleu4", "out": tmp_path / "run"}
    first = icl_eval.evaluate(data, model=copier, k=1, **options)
    assert model_arms(icl_eval.evaluate(data, model=copier, k=3, **options)) == [
        "copier/k1",
        "copier/k3",
    ]
    assert set(model_rows(first)) < set(icl_eval.evaluate(data, **options).predictions)

    rows = rows_of()
    shown = model_rows(first)[0].examples[0]
    revised = write_cohort(
        tmp_path, [r | {"report": "Revised."} if r["id"] == shown else r for r in rows]
    )
    later = icl_eval.evaluate(revised, model=copier, k=0, **options)
    kept = [line["prediction"] for line in read_jsonl(tmp_path / "run" / "left-out.jsonl")]

    assert model_arms(later) == ["copier/k0"]
    assert kept[:12] == [row.prediction for row in model_rows(first)]
    assert "copier/k1, copier/k3" in " ".join(later.scores.notes)
    assert (
        "copier/k1"
        not in " ".join(icl_eval.evaluate(revised, model=copier, k=1, **options).scores.notes)
        .partition("out of date")[2]
        .partition(".")[0]
    )


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ValueError])
def test_a_rerun_that_goes_wrong_loses_no_row_of_a_function(fault, tmp_path):
    data, options = write_cohort(tmp_path), {"metrics": "bleu4", "out": tmp_path / "run"}
    first = icl_eval.evaluate(data, model={"f": copier}, k=[0, 1], **options)

    def broken(messages):
        raise fault

    with suppress(KeyboardInterrupt):
        icl_eval.evaluate(data, model={"f": broken}, k=[0, 1, 3], **options)
    later = model_rows(icl_eval.evaluate(data, **options))
    if fault is KeyboardInterrupt:
        assert later == model_rows(first)
    else:
        kept = read_jsonl(tmp_path / "run" / "left-out.jsonl")
        assert [line["prediction"] for line in kept] == [
            row.prediction for row in model_rows(first)
        ]


def test_other_options_or_features_put_a_users_earlier_arms_out_of_date(tmp_path):
    def say(messages, text):
        return text

    def last(query, candidates, k=None):
        return candidates[-k:] if k else candidates[-1]

    data, options = write_cohort(tmp_path), {"metrics": "bleu4", "out": tmp_path / "run"}
    icl_eval.evaluate(data, model=say, k=0, model_option={"text": "A"}, **options)
    own = {"model": say, "k": 1, "select": last, "baseline": last, "model_option": {"text": "B"}}
    assert model_arms(icl_eval.evaluate(data, **own, **options)) == ["say/k1"]

    noise = np.random.default_rng(1).normal(size=(12, 16))
    np.savez(tmp_path / "features.npz", ids=[case.id for case in data.cases], features=noise)
    later = icl_eval.evaluate(load_cohort(tmp_path), **options)
    assert not {"say/k1", "last"} & rows_by_arm(later).keys()


def test_an_earlier_arm_leaves_when_its_examples_are_no_longer_the_nearest(tmp_path):
    options = {"metrics": "bleu4", "out": tmp_path / "run", "limit": 6}
    icl_eval.evaluate(write_cohort(tmp_path, cases=8), model=copier, k=[0, 2], **options)

    assert model_arms(icl_eval.evaluate(write_cohort(tmp_path, cases=40), **options)) == [
        "copier/k0"
    ]


@pytest.mark.parametrize("given", ["nothing", "the old path", "the new path"])
def test_imported_reports_outlive_their_file(given, tmp_path):
    data, options = write_cohort(tmp_path), {"metrics": "bleu4", "out": tmp_path / "run"}
    old, new = tmp_path / "theirs.csv", tmp_path / "moved" / "theirs.csv"
    write_csv(old, [{"id": row["id"], "prediction": row["report"][:20]} for row in rows_of()])
    first = icl_eval.evaluate(data, predictions=old, **options)
    new.parent.mkdir()
    old.rename(new)
    paths = {"nothing": [], "the old path": [old], "the new path": [new]}[given]

    for _ in range(2):
        assert (
            icl_eval.evaluate(data, predictions=paths, **options).predictions == first.predictions
        )


def test_another_file_does_not_take_the_name_of_one_that_has_gone(tmp_path):
    data, options = write_cohort(tmp_path), {"metrics": "bleu4", "out": tmp_path / "run"}
    for name in "ab":
        (tmp_path / name).mkdir()
        file = write_csv(
            tmp_path / name / "p.csv", [{"id": r["id"], "pred": name} for r in rows_of()]
        )
        icl_eval.evaluate(data, predictions=file, **options)
        if name == "a":
            file.unlink()
    arms = rows_by_arm(icl_eval.evaluate(data, **options))

    assert (arms["p"][0].prediction, arms["b/p"][0].prediction) == ("a", "b")


@pytest.mark.parametrize(
    "words",
    [["--seed", 1, "--seed", 2], ["--exclude=self", "--exclude", "patient"], ["--out", "b"]],
)
def test_an_option_that_takes_one_value_is_refused_twice(words, cli, tmp_path):
    write_cohort(tmp_path)
    done = cli("run", *arguments(tmp_path), "--out", tmp_path / "run", *words)

    assert (done.status, "is given 2 times" in done.err) == (2, True)
    assert (
        "--protocol is given" in cli("score", "x", "--protocol", "full", "--protocol", "coco").err
    )


@pytest.mark.parametrize("lines", ["model: a\nmodel: b", "max-new-tokens: 1\nmax_new_tokens: 2"])
def test_a_key_is_refused_twice_in_an_experiment_file(lines, tmp_path):
    (tmp_path / "e.yaml").write_text(f"reports: reports.csv\n{lines}\n")
    with pytest.raises(icl_eval.InputError, match="twice"):
        icl_eval.run_experiment(tmp_path / "e.yaml")


def test_text_only_holds_for_a_function_and_an_object(tmp_path):
    data, seen, model = write_cohort(tmp_path, images=True), [], Echo()
    models = {"function": lambda messages: seen.append(messages) or "x", "object": model}
    result = icl_eval.evaluate(data, model=models, k=1, text_only=True, metrics="bleu4")

    assert '"image"' not in json.dumps([seen, [request.messages for request in model.requests]])
    assert {row.visual_mode for row in model_rows(result)} == {"none"}


def test_a_template_named_like_a_context_method_is_tested_against_the_right_arm(tmp_path):
    (tmp_path / "feedback.jinja").write_text(Template.load("default").source + "Be brief.")
    prompts = ["default", tmp_path / "feedback.jinja"]
    result = icl_eval.evaluate(
        write_cohort(tmp_path),
        model=Echo(),
        k=1,
        prompt=prompts,
        context="feedback",
        metrics="bleu4",
    )

    assert {
        (one.arm, one.baseline) for one in result.scores.comparisons if one.kind == "plain"
    } == {
        ("echo/k1/default/feedback", "echo/k1/default"),
        ("echo/k1/feedback/feedback", "echo/k1/feedback"),
    }


@pytest.mark.parametrize(
    "loop",
    [
        "examples | reverse",
        "examples | sort(attribute='report')",
        "examples[1:] + examples[:1]",
        "examples if 'mark3x' not in e.report",
    ],
)
def test_examples_are_listed_as_the_template_shows_them(loop, tmp_path):
    (tmp_path / "own.jinja").write_text(
        f"{{% for e in {loop} %}}{{{{ e.report }}}} {{% endfor %}}Go."
    )
    data = write_cohort(tmp_path)
    reports = {case.id: case.report for case in data.cases}
    result = icl_eval.evaluate(
        data, model=Echo(), k=3, prompt=tmp_path / "own.jinja", metrics="bleu4"
    )
    cosines = {
        row.id: dict(zip(row.examples, row.similarities, strict=True))
        for row in rows_by_arm(result)["consensus"]
    }

    for row in model_rows(result):
        assert row.prediction == " ".join([*(reports[id_] for id_ in row.examples), "Go."])
        assert row.similarities == tuple(cosines[row.id][id_] for id_ in row.examples)


def test_thoughts_are_kept_and_not_scored(tmp_path):
    class Thinker(Echo):
        def answer(self, request):
            text = f"<think>It may be lung.</think>\n{copier(request.messages)}"
            return icl_eval.Generation(id=request.id, text=text)

    write_cohort(tmp_path)
    for _ in range(2):
        result = icl_eval.evaluate(
            load_cohort(tmp_path), model=Thinker(), k=1, out=tmp_path / "run"
        )
        assert result.scores["echo/k1"].metrics == result.scores["copy-nearest"].metrics
        assert {row.thoughts for row in model_rows(result)} == {"It may be lung."}


def test_a_prompt_is_rendered_and_hashed_once(tmp_path, monkeypatch):
    from icl_eval.backbones import fetcher
    from icl_eval.prompting.composer import Composer

    calls, model = [], Echo()
    for owner, name in ((Composer, "messages"), (fetcher, "answer_key")):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, f=real, n=name, **k: calls.append(n) or f(*a, **k)
        )
    icl_eval.evaluate(
        write_cohort(tmp_path, images=True), model=model, k=[0, 2], out=tmp_path / "run"
    )

    assert calls.count("messages") == calls.count("answer_key") == len(model.requests) == 24


def test_the_note_writer_and_the_drafter_are_never_loaded_together(tmp_path, monkeypatch):
    data = write_cohort(tmp_path, cases=4)
    model, writer = (tiny_models.save_model("llama", tmp_path / name) for name in ("m", "w"))
    loaded, most, generate, close = set(), [], LocalModel.generate, LocalModel.close

    def generating(self, requests):
        loaded.add(self.name)
        most.append(len(loaded))
        return generate(self, requests)

    monkeypatch.setattr(LocalModel, "generate", generating)
    monkeypatch.setattr(LocalModel, "close", lambda self: loaded.discard(self.name) or close(self))
    monkeypatch.setattr("icl_eval.methods.context.writing.NOTE_TOKENS", 4)
    options = {"k": 1, "context": "guideline,feedback", "max_new_tokens": 3, "metrics": "bleu4"}
    icl_eval.evaluate(data, model=model, context_model=writer, **options)

    assert most == [1, 1, 1]
