import json
import random
from dataclasses import replace

import pytest

from icl_eval import compare, score_file
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.report.terminal import print_comparison, print_scores
from icl_eval.runs.schema import prediction_lines
from icl_eval.support.errors import InputError

BLEU = Scorer(metrics=["bleu"])
SMOL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture
def model_arm(arm):
    def rows(model, k, right=5, *, selector="nearest", extra="", **fields):
        name = f"{model}/k{k}" + ("/random" if selector == "random" else "") + extra
        settings = {"kind": "model", "prompt": "default", "visual_mode": "pixels"} | fields
        return arm(name, right, model=model, k=k, selector=selector if k else None, **settings)

    return rows


@pytest.fixture
def sweep(arm, model_arm):
    return [
        *model_arm(SMOL, 0, 2),
        *model_arm(SMOL, 3, 8, same_hospital=0.5, copied=0.25),
        *model_arm(SMOL, 3, 4, selector="random"),
        *model_arm(SMOL, 3, 9, extra="/feedback", context=("feedback",)),
        *model_arm("openai:big", 3, 8),
        *arm("constant", 3, kind="model-free"),
        *arm("consensus", 6, kind="model-free"),
    ]


def write_run(folder, rows):
    folder.mkdir()
    lines = "".join(json.dumps(line) + "\n" for line in prediction_lines(rows))
    (folder / "predictions.jsonl").write_text(lines)
    return folder


def baselines(scores, name):
    return {(one.kind, one.baseline) for one in scores.comparisons if one.arm == name}


def has_note(scores, text):
    return any(text in note for note in scores.notes)


def test_each_model_arm_meets_its_controls(sweep, arm):
    scores = score_arms([*arm("theirs"), *sweep], BLEU)

    best, k0, k3 = ("model-free", "consensus"), ("k0", f"{SMOL}/k0"), f"{SMOL}/k3"
    assert baselines(scores, f"{SMOL}/k0") == {best}
    assert baselines(scores, k3) == {best, k0, ("random", f"{k3}/random")}
    assert baselines(scores, f"{k3}/random") == {best, k0}
    assert baselines(scores, f"{k3}/feedback") == {best, k0, ("plain", k3)}
    assert baselines(scores, "openai:big/k3") == {best, ("system", k3)}
    models = {row.arm for row in sweep if row.model}
    assert baselines(scores, "theirs") == {best, *(("system", name) for name in models)}
    assert has_note(scores, f"Gains of {k3}/feedback, openai:big/k3 cannot be credited")


def test_comparisons_are_arm_minus_baseline_and_corrected(sweep):
    scores = score_arms(sweep, BLEU)

    values = {row.arm.name: row.metrics["bleu4"].value for row in scores.arms}
    tests = [one.metrics["bleu4"] for one in scores.comparisons]
    for one, test in zip(scores.comparisons, tests, strict=True):
        assert test.difference == pytest.approx(values[one.arm] - values[one.baseline])
    family = [one.metrics["bleu4"] for one in scores.comparisons if one.kind == "k0"]
    smallest = min(family, key=lambda test: test.p_uncorrected)
    assert (len(family), smallest.p) == (3, pytest.approx(3 * smallest.p_uncorrected))


def test_arms_are_scored_on_the_cases_that_all_finished(arm):
    scores = score_arms([*arm("a"), *arm("b", cases=range(10, 45))], BLEU)

    alone = score_arms(arm("a", cases=range(10, 40)), BLEU)
    assert scores.table()["n"].tolist() == [30, 30]
    assert scores.arms[0].metrics["bleu4"].value == alone.arms[0].metrics["bleu4"].value
    assert has_note(scores, "30 cases that every arm finished (b has 35, a has 40)")
    with pytest.raises(InputError, match="share no finished case"):
        score_arms([*arm("a"), *arm("b", cases=[99])], BLEU)


def test_a_saved_run_scores_the_same_in_any_row_order(sweep, tmp_path, caplog):
    order = {name: place for place, name in enumerate(dict.fromkeys(row.arm for row in sweep))}
    shuffled = sorted(random.Random(0).sample(sweep, len(sweep)), key=lambda row: order[row.arm])
    run = write_run(tmp_path / "run", shuffled)
    with (run / "predictions.jsonl").open("ab") as file:
        file.write('{"arm": "µ'.encode()[:-1])

    wanted = score_arms(sweep, BLEU).to_dict()

    assert score_file(run, metrics=["bleu"]).to_dict() == wanted
    assert score_file(run / "predictions.jsonl", metrics=["bleu"]).to_dict() == wanted
    assert "half-written" in caplog.text
    assert json.loads(json.dumps(wanted, allow_nan=False)) == wanted


def test_the_audit_counts_what_went_wrong(model_arm):
    rows = model_arm("m", 1, 4, cases=range(5), finish="stop", copied=0.5)
    rows[0] = replace(rows[0], prediction="", copied=None, same_hospital=1.0)
    rows[1] = replace(rows[1], prediction="I cannot.", finish="refusal", same_hospital=0.5)
    rows[2] = replace(rows[2], prediction="I cannot.", finish="length")
    rows[3] = replace(rows[3], finish="length")

    scores = score_arms(rows, Scorer(metrics=["bleu"], length=12))

    audit = scores.arms[0].audit
    assert (audit.empty, audit.refusals, audit.capped, audit.capped_early) == (1, 1, 2, 1)
    assert (audit.same_hospital.value, audit.same_category, audit.copied.value) == (0.75, None, 0.5)
    assert (audit.distinct, audit.zero_bleu4.value) == (0.8, 0.6)
    assert has_note(scores, "token cap before the cut at 12 words: 1 in m/k1")


def test_a_breakdown_equals_scoring_each_group_alone(arm):
    lung = arm("a", 8, range(25), category="lung")

    scores = score_arms([*lung, *arm("a", 2, range(25, 40))], BLEU)

    table = scores.by("category")
    assert list(zip(table["category"], table["n"], strict=True)) == [("lung", 25), ("unknown", 15)]
    alone = score_arms(lung, BLEU).table()
    for column in ("bleu4", "bleu4_low", "bleu4_high"):
        assert table[column][0] == pytest.approx(alone[column][0])
    assert scores.breakdown["hospital"] == ()


def test_exclude_self_marks_every_table(model_arm, tmp_path, capsys):
    fields = {"exclude": "self", "category": "lung"}
    run = write_run(tmp_path / "run", [*model_arm("m", 0, **fields), *model_arm("m", 1, **fields)])

    scores = score_file(run, metrics=["bleu"])
    paired = compare(f"{run}:m/k0", f"{run}:m/k1", metrics=["bleu"])

    for frame in (scores.table(), scores.per_case(), scores.by("category"), paired.table()):
        assert frame["warning"].str.contains("--exclude self").all()
    assert "--exclude self" in scores.to_dict()["warning"] == paired.to_dict()["warning"]
    print_scores(scores, by=["category"])
    print()
    print_comparison(paired.scores)
    tables = [part for part in capsys.readouterr().out.split("\n\n") if "──" in part]
    assert len(tables) == 3 and all("--exclude self" in table for table in tables)


def test_compare_finds_arms_whose_names_hold_colons(sweep, tmp_path):
    run = write_run(tmp_path / "run:1", sweep[:-1])

    paired = compare(f"{run}:consensus", f"{run}:openai:big/k3", metrics=["bleu"])

    test = paired.metrics["bleu1"]
    assert paired.n == 39
    assert test.difference == pytest.approx(2 / 12)
    assert test.p == pytest.approx(4 * test.p_uncorrected)
    with pytest.raises(InputError, match=r"no arm 'big'.*openai:big/k3"):
        compare(f"{run}:consensus", f"{run}:big")
    with pytest.raises(InputError, match="several arms"):
        compare(run, f"{run}:constant")


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_table_fits_and_cuts_nothing(sweep, monkeypatch, capsys, width):
    monkeypatch.setenv("COLUMNS", str(width))
    scores = score_arms(sweep, Scorer(length=[12, 6]))

    print_scores(scores, by=["hospital"], details=True)

    *lines, signature = capsys.readouterr().out.splitlines()
    text = "\n".join(lines)
    assert max(map(len, lines)) <= width
    assert scores.signature in signature
    for row in scores.arms:
        assert row.arm.name in text
        assert all(f"{estimate.value:.3f}" in text for estimate in row.metrics.values())
    assert "visual pixels" in text and "unknown" in text and "effect of retrieval" in text


def test_no_input_is_labelled_and_names_cannot_drive_the_terminal(model_arm, capsys):
    print_scores(score_arms(model_arm("[red]m\x1b[2J", 0, visual_mode="none"), BLEU), details=True)

    text = capsys.readouterr().out
    assert "visual none, no input" in text
    assert "[red]m\\x1b[2J/k0" in text and "\x1b" not in text
