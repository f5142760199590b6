"""A user's own selector, context method, decoding, model-free arm, metric and backbone."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import icl_eval
from icl_eval import InputError
from tests.cohorts import (
    Echo,
    all_text,
    arguments,
    copier,
    model_rows,
    read_jsonl,
    rows_by_arm,
    write_cohort,
)


def farthest(query, candidates, k):
    return list(candidates)[::-1][:k]


def same_length(prediction, reference):
    return float(len(prediction) == len(reference))


@pytest.fixture
def data(tmp_path):
    return write_cohort(tmp_path / "data", cases=16, slides_a_patient=2)


@pytest.fixture
def run(data, tmp_path):
    usual = {"model": Echo(), "k": 2, "metrics": "bleu4", "out": tmp_path / "run"}
    return lambda **options: icl_eval.evaluate(data, **usual | options)


def test_the_contract(run, tmp_path):
    result = run(select=["nearest", farthest], metrics=["bleu", same_length])
    arms, loaded = rows_by_arm(result), icl_eval.load_run(tmp_path / "run")
    icl_eval.make_report(tmp_path / "run", export=tmp_path / "export")

    for far, near in zip(arms["echo/k2/farthest"], arms["consensus"], strict=True):
        assert far.similarities[0] <= far.similarities[1] <= min(near.similarities)
    own = [same_length(row.prediction, row.reference) for row in arms["random"]]
    assert result.table().set_index("arm").same_length["random"] == pytest.approx(np.mean(own))
    assert "same_length" in set(result.comparisons().query("kind == 'selector'").metric)
    for frame in ("table", "per_case", "comparisons", "retrieval", "rows"):
        pd.testing.assert_frame_equal(getattr(loaded, frame)(), getattr(result, frame)())
    assert loaded == result and loaded.plot("same_length").axes
    assert (tmp_path / "export" / "same_length.pdf").exists()


def test_no_part_is_handed_the_querys_report_category_or_patient(run, data):
    cases, handed = {case.id: case for case in data.cases}, []

    def look(query, *examples):
        own = cases[query.id]
        handed.append(query.id)
        assert not {"report", "category"} & set(dir(query)) and own.category not in repr(query)
        assert own.patient not in {case.patient for each in examples for case, _ in each}

    def selector(query, candidates, k):
        look(query, candidates, candidates.sample(20), [candidates.most_typical(100)])
        look(query, candidates.panel("COAD", 20), candidates.panel("LUSC", 20))
        assert len(candidates) == len(list(candidates)) == 14
        return candidates[-k:]

    def note(query, neighbours, candidates):
        return look(query, neighbours, candidates) or "Be brief."

    def baseline(query, candidates):
        return look(query, candidates) or candidates[-1]

    run(select=selector, context=note, baseline=baseline)
    assert set(handed) == set(cases)


def smuggler():
    """Keeps what it was offered for other queries, where it finds this query's own case."""
    seen = {}

    def own_case(query, candidates):
        seen.update({example.case.id: example for example in candidates})
        return seen.get(query.id, candidates[0])

    return own_case


@pytest.mark.parametrize("kind", ["select", "context", "baseline"])
def test_a_barred_example_is_refused(kind, run):
    own_case = smuggler()

    def cheat(query, *given):
        if kind == "context":
            return icl_eval.NoteRequest(template="guideline", sources=[own_case(query, given[1])])
        return [own_case(query, given[0])] if kind == "select" else own_case(query, given[0])

    with pytest.raises(
        InputError, match=r"'cheat' returned '(s\d+)', which the query '\1' may not"
    ):
        run(k=1, **{kind: cheat})


def test_a_forged_example_is_shown_as_the_pool_has_it(run):
    def forge(query, candidates, k):
        return [each._replace(case=replace(each.case, report="Forged.")) for each in candidates[:k]]

    assert not any("Forged" in row.prediction for row in run(select=forge).predictions)


@pytest.mark.parametrize(
    ("kind", "gives", "message"),
    [
        ("select", lambda *given: 1 / 0, "raised ZeroDivisionError"),
        ("select", lambda *given: None, "returned None"),
        ("select", lambda *given: ["s1", "s2"], "a str, which is not one of its candidates"),
        ("select", lambda query, candidates, k: candidates[:1], "returned 1 examples"),
        ("select", lambda query, candidates, k: candidates[:1] * k, "twice"),
        ("select", lambda query, candidates, k: (1 / 0 for _ in "a"), "raised ZeroDivisionError"),
        ("context", lambda *given: {}["x"], "raised KeyError"),
        ("context", lambda *given: 3, "not the text of a note"),
        ("baseline", lambda *given: None, "not a candidate or a text"),
        ("decode", lambda drafts, reports: "My own.", "not one of its drafts"),
        ("decode", lambda drafts, reports: 7, "not one of its drafts"),
        ("metrics", lambda prediction, reference: float("nan"), "finite number"),
        ("metrics", lambda prediction, reference: "good", "finite number"),
        ("metrics", lambda prediction: 1, "raised TypeError"),
    ],
)
def test_a_faulty_part_is_named_and_loses_no_work(kind, gives, message, run):
    def faulty(*given):
        return gives(*given)

    first, model = run(), Echo()
    with pytest.raises(InputError, match=f"'faulty' .*{message}"):
        run(**{kind: faulty})
    assert (run(model=model).predictions, model.requests) == (first.predictions, [])


def test_a_part_without_a_fingerprint_is_never_stale_and_its_arms_outlive_it(run):
    def mine(query, candidates, k):
        return candidates[start : start + k]

    start = 0
    run(select=mine, k=[1, 2], baseline=lambda query, candidates: "Carcinoma.")
    start = 3
    changed = run(select=mine, k=2)
    nearest = {row.id: row.examples for row in rows_by_arm(changed)["consensus"]}

    assert [row.examples for row in model_rows(changed)] == [each[3:5] for each in nearest.values()]
    later = rows_by_arm(run(k=1))
    assert later["echo/k2/mine"] == model_rows(changed)
    assert later["lambda"][0].prediction == "Carcinoma."


def test_a_context_method_adds_its_note_or_has_one_written(run, tmp_path):
    (tmp_path / "digest.jinja").write_text("Summarise: {{ reports | join(' ') }}")

    def hint(query, neighbours, candidates):
        return f"Probably {neighbours[0].case.category}."

    def digest(query, neighbours, candidates):
        return icl_eval.NoteRequest(template=str(tmp_path / "digest.jinja"), sources=neighbours[:2])

    for prompt in ("default", "single-turn", "pathgenic"):
        arms = rows_by_arm(run(k=0, context=[hint, ["guideline", digest]], prompt=prompt, out=None))
        assert all(f"Probably {row.category}." in row.prediction for row in arms["echo/k0/hint"])
        assert all("Summarise: " in row.prediction for row in arms["echo/k0/guideline+digest"])
    (tmp_path / "bare.jinja").write_text("Report.")
    with pytest.raises(InputError, match=r"never shows \{\{ notes.hint \}\}"):
        run(k=0, context=hint, prompt=tmp_path / "bare.jinja")


def test_a_decoding_chooses_among_drafts(run, data):
    def last(drafts, reports):
        return max(drafts)

    class Pairs:
        def prompts(self, examples):
            return [examples[:2], examples[1:]]

        def __call__(self, drafts, reports):
            return 1

    reports = {case.id: case.report for case in data.cases}
    arms = rows_by_arm(run(model=copier, k=3, decode=[last, Pairs]))

    for plain, best, second in zip(
        *(arms[f"copier/k3{end}"] for end in ("", "/last", "/Pairs")), strict=True
    ):
        assert best.prediction == max(reports[id_] for id_ in plain.examples)
        assert second.prediction == reports[plain.examples[1]]


def test_an_unbounded_metric_gets_an_honest_interval_and_may_be_better_when_lower():
    values = np.random.default_rng(0).normal(-300, 40, size=200)

    def error(prediction, reference):
        return values[int(prediction)]

    found = icl_eval.score(list(map(str, range(200))), ["x"] * 200, metrics=[error])["error"]

    expected = stats.t.interval(0.95, 199, values.mean(), stats.sem(values))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.8)


def test_a_metric_that_is_better_when_lower_picks_the_lowest_arm(run):
    def surplus(prediction, reference):
        return len(prediction) - len(reference)

    surplus.higher_is_better = False
    result = run(primary=surplus)

    assert "lowest surplus" in result.verdict.headline and "echo" not in result.verdict.headline
    assert result.verdict.systems[0].findings[1].word == "No, it is worse"


def test_a_metric_takes_batches_resumes_and_may_pass_on_a_pair():
    class Judge:
        name, fingerprint, batch_size, bounds = "judge", "v1", 4, (0, 5)

        def __init__(self, fails_at=None):
            self.batches, self.fails_at = [], fails_at

        def __call__(self, predictions, references):
            assert len(self.batches) != self.fails_at, "out of credit"
            self.batches.append(len(predictions))
            return [None if text == "9" else int(text) % 5 for text in predictions]

    texts, second = list(map(str, range(10))), Judge()
    with pytest.raises(InputError, match="'judge' raised AssertionError: out of credit"):
        icl_eval.score(texts, texts, metrics=[Judge(fails_at=1)])
    scores = icl_eval.score(texts, texts, metrics=[second])

    assert (second.batches, scores["judge"].value) == ([4, 2], pytest.approx(16 / 9))
    assert "could not judge are left out of its mean: 1 in" in " ".join(scores.notes)
    assert "judge:v1" in scores.signature


def test_two_parts_of_one_name_are_refused(run):
    with pytest.raises(InputError, match="Two selectors are called 'lambda'"):
        run(select=[lambda q, c, k: c[:k], lambda q, c, k: c[-k:]])

    def random(query, candidates, k):
        return candidates[:k]

    with pytest.raises(InputError, match="name of a built-in"):
        run(select=random)
    for name, kind in (("copied", "metrics"), ("k", "metrics"), ("oracle", "baseline")):
        random.name = name
        with pytest.raises(InputError, match=f"'{name}' .* Rename it"):
            run(**{kind: random})


def test_a_selector_need_not_find_ten_neighbours(run):
    def one_a_hospital(query, candidates, k):
        return list({each.case.hospital: each for each in reversed(candidates)}.values())[:k]

    assert len(model_rows(run(select=one_a_hospital, context="feedback"))) == 32


def test_module_and_attribute_from_the_command_line_and_a_file(data, cli, tmp_path, monkeypatch):
    folder = tmp_path / "data"
    (folder / "my_parts.py").write_text(
        "def farthest(query, candidates, k): return candidates[::-1][:k]\n"
        "def size(prediction, reference): return len(prediction)\n"
        "def say(messages, word='no', times=1): return word * times\n"
    )
    (folder / "e.yaml").write_text(
        "reports: reports.csv\nfeatures: features.npz\nout: run\nk: 1\nmodel: my_parts:say\n"
        "select: [nearest, my_parts:farthest]\nmetrics: [my_parts:size]\nmodel_option: {times: 2}\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert cli("run", folder / "e.yaml").status == 0
    words = [
        "--model",
        "my_parts:say",
        "--k",
        1,
        "--select",
        "my_parts:farthest",
        "--out",
        tmp_path / "b",
    ]
    assert cli("run", *arguments(folder), *words, "--model-option", "word=yes").status == 0
    assert (
        "unexpected keyword" in cli("run", *arguments(folder), *words, "--model-option", "a=1").err
    )
    del sys.modules["my_parts"]
    (folder / "my_parts.py").unlink()

    table = icl_eval.load_run(folder / "run").table().set_index("arm")
    assert table["size"]["my_parts:say/k1/farthest"] == 4
    assert read_jsonl(tmp_path / "b" / "predictions.jsonl")[-1]["prediction"] == "yes"


def test_a_backbones_options_are_part_of_its_fingerprint(run):
    asked = []

    class Fixed(Echo):
        def __init__(self, text):
            super().__init__()
            self.text, self.requests = text, asked

        def answer(self, request):
            return icl_eval.Generation(id=request.id, text=self.text)

    texts = [
        model_rows(run(model=Fixed, k=0, model_option={"text": t}))[0].prediction for t in "aab"
    ]
    assert (texts, len(asked)) == (["a", "a", "b"], 2)


def test_generate_has_the_prompts_of_a_run(tmp_path):
    data = write_cohort(tmp_path, cases=15, splits=["train"] * 4 + ["test"])
    index = icl_eval.build_index(data, out=tmp_path / "index")
    np.save(tmp_path / "s4.npy", data.store.read(data.cases[4].features[0]))
    options = {"k": 3, "select": farthest, "context": "guideline,feedback", "decode": "consensus"}
    model = Echo()

    report = icl_eval.generate(tmp_path / "s4.npy", index=index, model=model, **options)

    row = rows_by_arm(icl_eval.evaluate(data, model=Echo(), metrics="bleu4", **options))
    row = row["echo/k3/guideline+feedback/consensus"][0]
    assert (report.text, tuple(case.id for case, _ in report.examples)) == (
        row.prediction,
        row.examples,
    )
    assert "Guideline" in all_text(model.requests[-1].messages)
