import json
import shutil
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import icl_eval
from icl_eval.backbones.protocol import Failure
from icl_eval.models.generators.network import GENERATORS
from icl_eval.support.errors import InputError
from icl_eval.training.api import train
from icl_eval.training.data import TrainingData
from icl_eval.training.generators import GeneratorSettings, make_task
from tests.bags import answers, arrangement_bags, finding_bags

SMALL = {"width": 32, "heads": 2, "layers": 1, "feed_forward": 32, "max_tokens": 20}
QUICK = SMALL | {"epochs": 6, "batch_size": 8, "learning_rate": 5e-3, "dtype": "float32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return finding_bags(tmp_path_factory.mktemp("bags"))


@pytest.fixture
def few(tmp_path):
    return finding_bags(tmp_path / "bags", cases=(8, 2, 3))


def share_right(checkpoint, data):
    written = answers(checkpoint, data)
    return np.mean([written[case.id].text == case.report for case in data.split("test")])


@pytest.mark.parametrize("kind", GENERATORS)
def test_it_learns_the_findings_of_unseen_slides(kind, data, tmp_path):
    trained = train(kind, data, out=tmp_path, **QUICK)

    assert share_right(trained, data) >= 0.9
    assert {each.finish for each in answers(trained, data).values()} == {"stop"}
    cut = answers(trained, data, max_new_tokens=4).values()
    assert {(each.text, each.finish) for each in cut} == {("Breast, excision:", "length")}


def test_only_migen_learns_from_the_arrangement_of_patches(tmp_path):
    data = arrangement_bags(tmp_path, cases=(96, 16, 64))
    migen, vanilla = (
        share_right(train(kind, data, out=tmp_path / kind, **QUICK), data)
        for kind in ("migen", "transformer")
    )
    assert migen >= 0.9
    assert vanilla <= 0.7


@pytest.mark.parametrize("kind", GENERATORS)
def test_it_trains_and_writes_in_mixed_precision(kind, few, tmp_path):
    trained = train(kind, few, out=tmp_path, **QUICK | {"dtype": "bfloat16", "epochs": 2})
    assert trained.epochs[1]["loss"] < trained.epochs[0]["loss"]
    assert all(each.text for each in answers(trained, few, dtype="bfloat16").values())


def test_the_wording_loss_teaches_the_encoder_to_tell_reports_apart(data, tmp_path):
    """Cut before their first finding, the reports themselves teach it nothing."""
    settings = QUICK | {"max_tokens": 1, "epochs": 3, "keep_by": "likelihood", "dropout": 0}
    plain, taught = (
        train("migen", data, out=tmp_path / str(weight), wording_weight=weight, **settings).epochs
        for weight in (0, 1)
    )
    assert list(taught[-1]) == ["loss", "log_likelihood"]
    assert plain[-1]["loss"] < taught[-1]["loss"] < 0.5  # Ignoring the slide would leave 1.


@pytest.mark.parametrize(("share", "size"), [(0.75, 4), (0.99, 1)])
def test_patch_dropout_keeps_a_new_part_of_the_bag_in_its_order(share, size, tmp_path):
    data = finding_bags(tmp_path, cases=(8, 2, 3), patches=(16, 16))
    np.save(tmp_path / "features/slide0.npy", np.arange(16.0)[:, None].repeat(16, axis=1))
    task = make_task(
        "migen", TrainingData.of(data), GeneratorSettings(patch_dropout=share, **SMALL)
    )
    seen = [bag[:, 0].tolist() for bag in task.batch(task.cases[:1] * 20)["bags"]]

    assert all(len(set(bag)) == size and bag == sorted(bag) for bag in seen)
    assert len(set(map(tuple, seen))) > 1


def test_the_defaults_are_the_papers():
    paper = {"width": 512, "layers": 3, "heads": 4, "feed_forward": 512, "dropout": 0.1, "beams": 3}
    paper |= {"learning_rate": 1e-4, "weight_decay": 5e-5, "optimizer": "adam", "epochs": 60}
    paper |= {"max_patches": 10_000, "max_tokens": 600, "min_count": 3, "block_trigrams": True}
    assert GeneratorSettings().model_dump(include=set(paper)) == paper


@pytest.mark.parametrize(("sampling", "learns"), [("even", True), ("front", False)])
def test_large_bags_are_sampled_evenly_unless_asked(sampling, learns, tmp_path):
    data = finding_bags(tmp_path, patches=(16, 16), marked=8)
    for file in (tmp_path / "features").iterdir():
        np.save(file, np.vstack([np.zeros((16, 16)), np.load(file)]))
    trained = train(
        "att-lstm", data, out=tmp_path / "m", max_patches=16, sampling=sampling, **QUICK
    )
    assert (share_right(trained, data) >= 0.9) == learns


def test_the_vocabulary_is_the_training_splits_and_travels_in_the_checkpoint(few, tmp_path):
    trained = train("cnn-rnn", few, out=tmp_path / "a", **QUICK | {"min_count": 8, "epochs": 1})
    moved = shutil.copytree(trained, tmp_path / "b", ignore=shutil.ignore_patterns("training"))
    words = json.loads((moved / "checkpoint.json").read_text())["network"]["vocabulary"]

    assert "carcinoma" in words
    assert not {"ductal", "lobular"} & set(words)  # Neither is in all eight training reports.
    assert answers(moved, few) == answers(trained, few)


def test_an_empty_bag_is_named_before_training(few, tmp_path):
    np.save(tmp_path / "bags/features/slide3.npy", np.zeros((0, 16)))
    with pytest.raises(InputError, match=r"slide3\.npy holds no patches"):
        train("migen", few, out=tmp_path / "m", **QUICK)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": 3}, "multiple of heads"),
        ({"min_count": 99}, "No word"),
        ({"label": "x"}, "label"),
    ],
)
def test_bad_settings_are_named(few, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train("migen", few, out=tmp_path / "m", **QUICK | settings)


def test_a_damaged_bag_fails_alone_and_damaged_weights_are_named(few, tmp_path):
    trained = train("cnn-rnn", few, out=tmp_path / "m", **QUICK | {"epochs": 1})
    (tmp_path / "bags/features/slide11.npy").write_bytes(b"cut")
    failed = {id_: isinstance(each, Failure) for id_, each in answers(trained, few).items()}
    assert failed == {"slide10": False, "slide11": True, "slide12": False}

    (tmp_path / "m/model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="is damaged"):
        answers(trained, few)


def test_examples_steer_a_generator_that_could_not_tell_the_findings_itself(data, tmp_path):
    """Trained on shuffled reports, it knows their wording and nothing of the slides."""
    cases = data.split("train")
    reports = np.random.default_rng(0).permutation([case.report for case in cases]).tolist()
    others = {c.id: replace(c, report=report) for c, report in zip(cases, reports, strict=True)}
    shuffled = replace(data, cases=tuple(others.get(case.id, case) for case in data.cases))
    trained = train("cnn-rnn", shuffled, out=tmp_path / "m", example_weight=3, **QUICK)
    truth = {case.id: case.report for case in data.cases}

    def same_report(query, candidates, k):
        return [each for each in candidates if each.case.report == truth[query.id]][:k]

    result = icl_eval.evaluate(
        data, model=trained, k=[0, 2], select=[same_report], metrics=["bleu"], out=tmp_path / "run"
    )

    right = defaultdict(list)
    for row in (row for row in result.predictions if row.model):
        right[row.k].append(row.prediction == truth[row.id])
    assert np.mean(right[0]) <= 0.7
    assert np.mean(right[2]) == 1


@pytest.mark.parametrize(("weight", "arms"), [(0, ["k0"]), (1, ["k0", "k2"])])
def test_a_generator_has_no_arm_for_what_cannot_reach_it(weight, arms, few, tmp_path):
    trained = train("cnn-rnn", few, out=tmp_path / "m", example_weight=weight, **QUICK)
    unread = {"prompt": ["single-turn"], "context": ["feedback"], "order": ["nearest-last"]}

    result = icl_eval.evaluate(
        few, model=trained, k=[0, 2], metrics=["bleu"], out=tmp_path / "run", **unread
    )

    made = [each.arm for each in result.scores.arms if each.arm.model]
    assert [arm.name.removeprefix(f"{arm.model}/") for arm in made] == arms
    assert not any(arm.context or arm.order or arm.prompt != "default" for arm in made)


def test_a_finished_checkpoint_takes_another_example_weight_and_keeps_its_weights(few, tmp_path):
    train("cnn-rnn", few, out=tmp_path, **QUICK)
    weights = (tmp_path / "model.safetensors").read_bytes()

    train("cnn-rnn", few, out=tmp_path, example_weight=2, **QUICK)

    design = json.loads((tmp_path / "checkpoint.json").read_text())["network"]["design"]
    assert design["example_weight"] == 2
    assert (tmp_path / "model.safetensors").read_bytes() == weights
    with pytest.raises(InputError, match="beams = 3, not 4"):
        train("cnn-rnn", few, out=tmp_path, beams=4, **QUICK)
