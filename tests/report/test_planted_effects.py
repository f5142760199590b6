"""Stand-in models that each use one thing, on synthetic cases, and what the verdict calls it."""

import numpy as np
import pytest
from PIL import Image

import icl_eval
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.prompting.messages import image_paths
from icl_eval.report.verdict import find_verdict
from tests.arms import make_row
from tests.cohorts import copier, load_cohort, write_cohort

CASES = 96


def phrase(name):
    return " ".join(f"{name}w{place}" for place in range(6))


def parts(number, nested):
    """Each of the three is worth a third of a report. With `nested`, as in TCGA, a hospital has
    one cancer type."""
    hospital = number % 12 if nested else number // 4 % 3
    return {"category": f"c{number % 4}", "hospital": f"h{hospital}", "patient": f"p{number}"}


def study(folder, nested, written=("category", "hospital", "patient")):
    rows = []
    for number in range(CASES):
        own = parts(number, nested)
        report = " ".join(phrase(own[name]) for name in written)
        rows.append({"id": f"s{number}", **own, "report": report})
    write_cohort(folder, rows)
    (folder / "slides").mkdir()
    for number in range(CASES):
        Image.new("RGB", (32, 32), (number, 60, 120)).save(folder / "slides" / f"s{number}.png")
    return load_cohort(folder)


def reader(nested, *names):
    """Tells the case from its slide, and writes only those parts of its report."""

    def model(messages):
        with Image.open(image_paths(messages)[-1]) as view:
            own = parts(view.getpixel((view.width // 2, view.height // 2))[0], nested)
        return " ".join(phrase(own[name] if name in names else "other") for name in own)

    return model


@pytest.mark.parametrize("nested", [False, True], ids=["crossed", "nested"])
def test_the_verdict_names_what_each_model_uses(nested, tmp_path):
    models = {
        "hospital": reader(nested, "hospital"),
        "type": reader(nested, "category"),
        "example": copier,
        "slide": reader(nested, "category", "hospital", "patient"),
        "nothing": lambda messages: phrase("c0"),
    }
    result = icl_eval.evaluate(
        study(tmp_path, nested),
        model=models,
        k=[0, 1],
        select=["nearest", "random"],
        control="swapped-slide",
        view="thumbnail",
        view_size=32,
        metrics="rouge_l",
    )
    systems = {each.system: each for each in result.verdict.systems}
    words = {name: {f.question: f.word for f in each.findings} for name, each in systems.items()}

    assert {name: each.sources for name, each in systems.items()} == {
        "hospital": ("hospital",),
        "type": ("category",),
        "example": ("examples",),
        "slide": ("slide", "hospital", "category"),
        "nothing": (),
    }

    def passing(question):
        return {name for name, own in words.items() if own[question] == "Yes"}

    assert passing("Does it beat the model-free arms?") == {"slide"}
    assert passing("Does it beat random examples?") == passing("Does it beat k = 0?") == {"example"}
    assert passing("Does the right slide beat another patient's?") == {"hospital", "type", "slide"}
    assert "k = 0 was given another instruction" in str(result.verdict)


@pytest.mark.parametrize("nested", [False, True], ids=["crossed", "nested"])
@pytest.mark.parametrize("template", [False, True], ids=["no template", "template"])
def test_the_hospital_is_blamed_only_for_what_the_cancer_type_does_not_explain(
    nested, template, tmp_path
):
    written = ("category", "patient", *["hospital"] * template)
    result = icl_eval.evaluate(study(tmp_path, nested, written), metrics="rouge_l")
    controls = {row.arm.name for row in result.scores.arms if row.arm.kind == "control"}

    assert any("hospital alone earns" in remark.text for remark in result.verdict.audit) == template
    assert controls == {"random-same-category", "random-same-hospital", "oracle"}
    assert not any(name in result.verdict.headline for name in controls)


def test_without_cancer_types_the_hospital_is_not_blamed(tmp_path):
    study(tmp_path, nested=True, written=("category", "patient"))
    table = tmp_path / "reports.csv"
    table.write_text(table.read_text().replace("category", "unused", 1))
    verdict = icl_eval.evaluate(load_cohort(tmp_path), metrics="rouge_l").verdict
    remarks = " ".join(remark.text for remark in verdict.audit)

    assert "Cancer types are unknown" in remarks and "hospital alone" not in remarks
    assert "Cancer types are unknown" in str(verdict)


def scored(values):
    """A table whose metric reads each case's score from its text."""
    rows = []
    for (model, k, selector), own in values.items():
        axes = {"kind": "model", "model": model, "k": k, "selector": selector}
        rows += [
            make_row(
                f"{model}/k{k}/{selector}",
                id=f"c{n}",
                patient=f"p{n}",
                reference="x",
                prediction=str(v),
                **axes,
            )
            for n, v in enumerate(own)
        ]
    return score_arms(rows, Scorer(metrics=[lambda prediction, reference: float(prediction)]))


def grid(models, ks, rng, gain=0.0, size=40):
    cases = rng.normal(size=size)
    return {
        (model, k, selector): cases + rng.normal(size=size) + gain * (selector == "nearest")
        for model in models
        for k in ks
        for selector in ("nearest", "random")
    }


def answer(scores, system="m"):
    return next(a for a in scores.answers if (a.system, a.question) == (system, "random"))


def test_another_model_or_question_takes_nothing_from_a_finding():
    values = grid("mn", [1, 3], np.random.default_rng(0), gain=0.6)
    alone = answer(scored({key: own for key, own in values.items() if key[0] == "m"}))

    assert alone.test.is_significant
    assert answer(scored(values | {("m", 0, None): np.zeros(40)})) == alone


def test_picking_among_values_of_k_neither_raises_the_error_rate_nor_flatters_the_gain():
    rng, trials = np.random.default_rng(0), 40
    tables = [scored(grid("m", [1, 2, 3, 5], rng, size=20)) for _ in range(trials)]
    words = [
        f.word
        for t in tables
        for f in find_verdict(t).systems[0].findings
        if "random" in f.question
    ]
    answers = list(map(answer, tables))

    assert len(words) == trials and words.count("Yes") <= 3
    assert np.mean([a.test.difference for a in answers]) > 0.2
    assert abs(np.mean([a.held_out for a in answers])) < 0.15


def test_the_terminal_gives_the_verdict_on_one_screen(cli, tmp_path, monkeypatch):
    write_cohort(tmp_path, cases=40)
    monkeypatch.setenv("COLUMNS", "100")
    name = "SomeLab/A-Long-Model-Name"
    data, out = load_cohort(tmp_path), tmp_path / "run"
    icl_eval.evaluate(data, model={name: copier}, select=["nearest", "random", "diverse"], out=out)

    short, whole = cli("score", out).out, cli("score", out, "--details").out

    assert len(short.splitlines()) <= 40 < len(whole.splitlines())
    assert max(map(len, short.splitlines()[:-1])) <= 100
    assert short.count("──\n") == 1 and "Does it beat random examples?" in short
    assert "SomeLab" not in short and f"{name}/k5/diverse" in whole
