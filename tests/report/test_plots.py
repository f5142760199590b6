"""Which arms a plot shows, and where, as `Result.plot` draws them."""

from dataclasses import replace

import pytest

from icl_eval import InputError, load_run, make_report
from icl_eval.report.meanings import explain_arms
from icl_eval.report.plots import plan_plot, varied_axes


def dots(figure):
    lines = figure.axes[0].lines
    return {one.get_label(): list(one.get_ydata()) for one in lines if one.get_label()[0] != "_"}


def names(curves):
    return [[row.arm.name for row in curve.points.values()] for curve in curves]


@pytest.mark.parametrize(
    ("axis", "values", "ticks"),
    [
        ("selector", ("nearest", "diverse"), ["nearest", "diverse"]),
        ("prompt", ("terse", "default"), ["terse", "default"]),
        ("order", (None, "shuffled"), ["as selected", "shuffled"]),
        ("features", ("uni", "resnet"), ["uni", "resnet"]),
        ("pool_size", (1000, None), ["1,000", "all"]),
        ("temperature", (0.0, 0.7), ["0", "0.7"]),
    ],
)
def test_any_varied_axis_goes_along_the_bottom(study, axis, values, ticks):
    study.add("m/a", k=2, **{axis: values[0]}).add("m/b", k=2, step=1, **{axis: values[1]})
    result = load_run(study.save(metrics=["bleu1"]))
    assert varied_axes(result.scores) == [axis]
    figure = result.plot()
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ticks
    assert dots(figure) == {"m/k2 (visual pixels)": list(result.table()["bleu1"])}
    with pytest.raises(InputError, match="Choose from: k, selector"):
        result.plot(along="seed")


def test_an_arm_lies_on_every_curve_whose_axes_do_not_apply_to_it(study):
    study.add("m/k0", k=0).add("m/random", k=1, selector="random")
    study.add("m/a", k=1, features="a").add("m/b", k=1, features="b")
    scores = study.score(metrics=["bleu1"])
    by_selector = plan_plot(scores, "selector")
    assert names(by_selector.curves) == [["m/random", "m/a"], ["m/random", "m/b"]]
    assert names(by_selector.levels) == [["m/k0"]]
    assert names(plan_plot(scores, "k").curves) == [["m/k0", f"m/{n}"] for n in ("random", *"ab")]


def test_a_metric_of_any_size_and_sign_fits_its_plot(study):
    def cost(prediction, reference):
        return None if prediction == "Tissue." else -1e6 - len(prediction)

    cost.higher_is_better = False
    result = load_run(study.add_sweep().save(metrics=["bleu4", cost]))
    axes = result.plot("cost").axes[0]
    low, high = axes.get_ylim()
    drawn = dots(axes.figure)["m (visual pixels)"]
    assert drawn == list(result.table()["cost"][2:])
    assert -1.001e6 < low < min(drawn) <= max(drawn) < high < -1e6
    assert "lower is better" in axes.get_ylabel()
    assert list(dots(result.plot(along="ladder"))) == ["any report: random", "the model: m/k3"]


def test_the_page_and_the_exports_are_the_same_bytes_every_time(study, tmp_path):
    folder = study.add_sweep().add_views().save(metrics=["bleu4"])
    for out in ("a", "b"):
        make_report(folder, export=tmp_path / out, out=tmp_path / out / "page.html")
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / out).iterdir()} for out in "ab")
    assert first == second
    assert {"page.html", "bleu4.pdf", "bleu4-ladder.svg"} <= first.keys()


def test_an_arm_is_explained_by_its_axes_and_its_rows_whatever_its_name(study):
    axes = {"model": "m", "k": 2, "selector": "mine", "order": "nearest-last", "pool_size": 1000}
    study.add("oracle/k0", visual_mode="none", **axes)
    study.add("x", kind="control", method="random-same-hospital", step=1)
    study.rows[-12:] = [replace(row, same_hospital=1.0) for row in study.rows[-12:-4]]
    assert explain_arms(study.score(metrics=["bleu1"])) == {
        "oracle/k0": "The model with 2 examples, chosen by 'mine', the nearest last. "
        "It sees no slide. Its pool is 1,000 cases.",
        "x": "A control: it copies a random report from the query's hospital. That holds for "
        "only 40% of its reports; the rest are from elsewhere. It is scored on 20 of the 24 cases.",
    }
