"""PathGenIC on generated bags, with a tiny random-weight language model as its base."""

import json
import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import icl_eval
from icl_eval.backbones.engine.prompt import Unsupported
from icl_eval.backbones.loading import open_models
from icl_eval.backbones.local import decoder
from icl_eval.backbones.protocol import ModelOptions
from icl_eval.data.features.bags import Bags
from icl_eval.models.connector import Connector
from icl_eval.prompting.messages import feature_parts
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic.settings import PathGenICSettings
from icl_eval.training.pathgenic.task import PathGenICTask
from tests import tiny_models
from tests.bags import finding_bags, shuffle_features
from tests.cohorts import Echo, model_rows

SMALL = {"tokens": 4, "heads": 2, "dtype": "float32", "device": "cpu"}
RUN = {"max_new_tokens": 24, "metrics": "bleu", "dtype": "float32"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pathgenic")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICL_EVAL_CACHE", str(folder / "cache"))
        data = finding_bags(folder / "data", cases=(240, 16, 32))
        texts = [case.report for case in data.cases] + [
            "The slide: Write its pathology report."
        ] * 9
        base = tiny_models.save_model("llama", folder / "base", texts=texts)
        settings = {"k": 0, "context": "none", "epochs": 6, "learning_rate": 5e-3, "batch_size": 8}
        icl_eval.train(
            "pathgenic", data, model=base, out=folder / "checkpoint", width=32, **SMALL, **settings
        )
    return folder


def dataset(folder, features=None, **options):
    reports = folder / "data" / "reports.csv"
    return icl_eval.load_dataset(
        reports, features=features or folder / "data" / "features", **options
    )


def share_right(result):
    return np.mean([row.prediction == row.reference for row in model_rows(result)])


def test_it_reports_the_findings_of_unseen_slides_and_not_of_shuffled_ones(trained, tmp_path):
    result = icl_eval.evaluate(dataset(trained), model=trained / "checkpoint", k=0, **RUN)
    assert {row.visual_mode for row in model_rows(result)} == {"tokens"}
    assert share_right(result) >= 0.9

    shuffle_features(trained / "data" / "features", tmp_path)
    shuffled = icl_eval.evaluate(
        dataset(trained, tmp_path), model=trained / "checkpoint", k=0, **RUN
    )
    assert share_right(shuffled) <= 0.5  # Chance is a quarter.


def test_a_moved_checkpoint_and_stock_generate_give_the_same_text(trained, tmp_path, monkeypatch):
    def texts(checkpoint):
        result = icl_eval.evaluate(dataset(trained), model=checkpoint, k=[0, 1, 2], limit=6, **RUN)
        return [row.prediction for row in model_rows(result)]

    fast = texts(trained / "checkpoint")
    shutil.copytree(
        trained / "checkpoint", tmp_path / "moved", ignore=shutil.ignore_patterns("training")
    )

    def refuse(*_):
        raise Unsupported("of the test")

    monkeypatch.setattr(decoder, "try_out", refuse)
    assert texts(tmp_path / "moved") == fast


def test_a_run_takes_the_checkpoints_split_and_refuses_its_patients(trained, tmp_path):
    checkpoint, options = trained / "checkpoint", {"k": 0, "limit": 20, **RUN}
    lines = (trained / "data" / "reports.csv").read_text().replace(",split,", ",unused,")
    (tmp_path / "reports.csv").write_text(lines)
    unsplit = icl_eval.load_dataset(
        tmp_path / "reports.csv", features=trained / "data" / "features"
    )
    test_ids = {case.id for case in dataset(trained).split("test")}
    assert {
        row.id for row in icl_eval.evaluate(unsplit, model=checkpoint, **options).predictions
    } < test_ids

    redrawn = dataset(trained, splits="50,0,50")
    with pytest.raises(icl_eval.InputError, match=r"was trained on \d+ query patients"):
        icl_eval.evaluate(redrawn, model=checkpoint, **options)
    marked = icl_eval.evaluate(redrawn, model=checkpoint, exclude="self", **options)
    assert marked.scores.warning
    unseen = icl_eval.evaluate(redrawn, model=checkpoint, unseen_only=True, **options)
    assert not {row.id for row in unseen.predictions} & {
        case.id for case in dataset(trained).split("train")
    }
    assert "slide1" not in (checkpoint / "checkpoint.json").read_text()


def test_features_of_another_width_are_refused_with_both_widths_and_the_file(trained, tmp_path):
    for file in (trained / "data" / "features").iterdir():
        np.save(tmp_path / file.name, np.load(file)[:, :9])
    with pytest.raises(
        icl_eval.InputError, match=r"slide256\.npy has features of width 9.*width 16"
    ):
        icl_eval.evaluate(dataset(trained, tmp_path), model=trained / "checkpoint")


def test_retrieval_by_the_connectors_tokens_equals_brute_force(trained):
    data, checkpoint = dataset(trained), trained / "checkpoint"
    result = icl_eval.evaluate(data, model=checkpoint, k=1, retrieve_by="tokens", limit=8, **RUN)
    (model,) = open_models(checkpoint, ModelOptions())
    bags = Bags(store=data.store, keys={case.id: case.features for case in data.cases})
    pool = np.array([model.slide_vector(bags, case.id) for case in data.split("train")])

    for row in model_rows(result):
        query = (model.slide_vector(bags, row.id) - pool.mean(axis=0)) / pool.std(axis=0)
        assert row.examples == (f"slide{cdist([query], zscore(pool), 'cosine').argmin()}",)


def test_generate_reads_a_new_slides_features(trained, tmp_path):
    data, checkpoint = dataset(trained), trained / "checkpoint"
    icl_eval.build_index(data, out=tmp_path / "index")
    (row,) = model_rows(icl_eval.evaluate(data, model=checkpoint, k=1, limit=1, **RUN))
    file = trained / "data" / "features" / f"{row.id}.npy"
    report = icl_eval.generate(
        file, index=tmp_path / "index", model=checkpoint, k=1, max_new_tokens=24, dtype="float32"
    )

    assert (report.text, report.visual_mode) == (row.prediction, "tokens")


@pytest.mark.parametrize("family", ["llava", "gemma3"])
def test_a_vlm_trains_with_context_and_runs_the_ablation(family, cli, tmp_path):
    finding_bags(tmp_path, cases=(4, 1, 2))
    reports = tmp_path / "reports.csv"
    reports.write_text(reports.read_text().replace(",subtype,", ",category,"))
    inputs = [reports, "--features", tmp_path / "features"]
    base, out = tiny_models.save_model(family, tmp_path / family), tmp_path / "checkpoint"
    small = [
        "--set",
        "tokens=3",
        "--set",
        "example_words=5",
        "--epochs",
        1,
        "--gradient-checkpointing",
    ]
    done = cli("train", "pathgenic", *inputs, "--model", base, "--out", out, *small)
    assert done.status == 0, done.err
    ablation = ["--k", "0,1", "--context", "guideline,feedback", "--max-new-tokens", 4]
    done = cli("run", *inputs, "--model", out, *ablation, "--out", tmp_path / "run")
    arms = json.loads((tmp_path / "run" / "scores.json").read_text())["arms"]

    assert done.status == 0, done.err
    assert [arm["arm"].removeprefix(f"{out}/") for arm in arms if arm["model"]] == [
        "k0",
        "k1",
        "k0/guideline+feedback",
        "k1/guideline+feedback",
    ]

    reports.write_text(reports.read_text().replace(",IDC,", ",ductal,"))
    done = cli("train", "pathgenic", *inputs, "--model", base, "--out", out, *small)
    assert "trained with other categories" in done.err


def test_the_connector_equals_torchs_own_transformer_layers():
    torch.manual_seed(0)
    connector = Connector(
        feature_width=8, width=8, out_width=5, tokens=3, layers=2, heads=2, dropout=0
    )
    patches = torch.randn(7, 8)
    hidden = torch.cat([connector.queries, patches])
    for block in connector.blocks:
        layer = torch.nn.TransformerEncoderLayer(8, 2, 32, 0, "gelu", norm_first=True)
        layer.self_attn.in_proj_weight.data = torch.cat(
            [block.query.weight, block.key_value.weight]
        )
        layer.self_attn.in_proj_bias.data = torch.cat([block.query.bias, block.key_value.bias])
        layer.self_attn.out_proj, layer.linear1, layer.linear2 = (
            block.out,
            *block.feed_forward[1::2],
        )
        hidden = layer(hidden)

    torch.testing.assert_close(connector(patches), connector.projector(connector.norm(hidden[:3])))


def test_trained_cases_are_known_under_other_patient_names_and_as_a_note_writer(trained, tmp_path):
    lines = (trained / "data" / "reports.csv").read_text().replace("id,patient,", "id,unused,")
    (tmp_path / "reports.csv").write_text(lines)
    features, checkpoint = trained / "data" / "features", trained / "checkpoint"
    data = icl_eval.load_dataset(tmp_path / "reports.csv", features=features, splits="50,0,50")
    for models in ({"model": checkpoint}, {"model": Echo(), "context_model": checkpoint}):
        with pytest.raises(icl_eval.InputError, match="was trained on"):
            icl_eval.evaluate(data, context="feedback", **models)


def test_training_prompts_take_the_selectors_examples_and_drop_each_on_its_own(tmp_path):
    data = finding_bags(tmp_path / "bags", cases=(44, 1, 1))
    base = str(tiny_models.save_model("llama", tmp_path / "base"))
    given = {"model": base, "k": 3, "context": (), "tokens": 2, "dtype": "float32", "device": "cpu"}
    settings = PathGenICSettings(select="aligned", alignment_epochs=0, **given)
    sampler = PathGenICTask(TrainingData.of(data), settings)._sampler
    pool = replace(data, cases=tuple(replace(case, split=None) for case in data.split("train")))
    run = icl_eval.evaluate(
        pool,
        model=lambda messages: "x",
        k=[3],
        select=["aligned"],
        metrics=["bleu"],
        out=tmp_path / "run",
    )
    row = next(row for row in run.predictions if row.model)
    case = next(case for case in data.cases if case.id == row.id)

    def shown(thinned):
        messages = sampler.sample(case, thinned=thinned).messages
        return tuple(part["id"] for part in feature_parts(messages)[:-1])

    torch.manual_seed(0)
    assert shown(False) == tuple(row.examples)
    subsets = {each for size in range(4) for each in combinations(row.examples, size)}
    assert {shown(True) for _ in range(100)} == subsets


def test_it_trains_in_a_half_precision_that_the_device_cannot_mix(tmp_path):
    data = finding_bags(tmp_path / "bags", cases=(2, 0, 1))
    base = tiny_models.save_model("llama", tmp_path / "base")
    quick = {**SMALL, "k": 0, "context": "none", "epochs": 1, "alignment_epochs": 0}

    def loss(dtype):
        settings = quick | {"model": base, "dtype": dtype}
        return icl_eval.train("pathgenic", data, out=tmp_path / dtype, **settings).epochs[0]["loss"]

    assert loss("float16") == pytest.approx(loss("float32"), rel=0.02)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_bfloat16_keeps_what_the_adapters_learned_however_small(scale, trained, tmp_path):
    folder = tmp_path / "scaled"
    shutil.copytree(trained / "checkpoint", folder, ignore=shutil.ignore_patterns("training"))
    saved = load_file(folder / "model.safetensors")
    saved = {name: each * scale if "lora_B" in name else each for name, each in saved.items()}
    save_file(saved, folder / "model.safetensors")
    (model,) = open_models([folder], ModelOptions(dtype="bfloat16", device="cpu"))
    loaded, name = model._weights.load_model("cpu", "bfloat16"), "layers.0.self_attn.q_proj"
    before = loaded.model.get_submodule(name).weight.detach().float()

    model._adapt(loaded, model._processor)

    layer = loaded.model.get_submodule(name)
    merged = not hasattr(layer, "lora_A")
    change = layer.weight.float() - before if merged else layer.get_delta_weight("default")
    down, up = (saved[f"decoder.{name}.lora_{part}.default.weight"] for part in "AB")
    learned = 2 * up @ down  # Alpha over rank.
    assert (change - learned).norm() < 0.05 * learned.norm()
    assert merged == (scale == 1)
