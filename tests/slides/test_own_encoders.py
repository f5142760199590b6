"""A user's function or object as the patch encoder."""

import json
import sys
import threading

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import icl_eval
from icl_eval.support.errors import CaseError, InputError
from tests.cohorts import Echo, write_cohort

PLUG_IN = """
def colours(tiles):
    return tiles.mean(axis=(1, 2))

colours.fingerprint = "1"
"""


def colours(tiles):
    return tiles.mean(axis=(1, 2))


class Counting:
    name = "counting"

    def __init__(self, fingerprint=None, encode=colours):
        self.fingerprint, self.encode, self.calls = fingerprint, encode, []

    def __call__(self, tiles):
        self.calls.append((tiles.shape, tiles.dtype, threading.current_thread()))
        return self.encode(tiles)


@pytest.fixture
def slides(tmp_path, texture):
    (tmp_path / "slides").mkdir()
    for name, side in {"a": 448, "b": 224, "c": 224}.items():
        Image.fromarray(texture(side)).save(tmp_path / "slides" / f"{name}.png")
    return tmp_path / "slides"


@pytest.fixture
def data(tmp_path):
    write_cohort(tmp_path, cases=6, images=True)
    return icl_eval.load_dataset(tmp_path / "reports.csv", slides=tmp_path / "slides")


def features(file):
    with h5py.File(file) as content:
        return content["features"][:]


def test_it_is_given_rgb_tiles_in_the_callers_thread(slides, tmp_path, texture):
    encoder = Counting()
    encoder.batch_size, encoder.input_size = 3, 112
    files = icl_eval.embed(slides, out=tmp_path / "out", encoder=encoder).files

    sizes, here = [3, 1, 1, 1], threading.current_thread()
    assert encoder.calls == [((size, 112, 112, 3), np.uint8, here) for size in sizes]
    np.testing.assert_allclose(features(files["b"]), colours(texture(224)[None]), atol=0.5)


@pytest.mark.parametrize("threads", [1, 3])
def test_tensors_and_reused_arrays_are_taken(slides, tmp_path, threads):
    buffer = threading.local()

    def encode(tiles):
        out = vars(buffer).setdefault("out", torch.zeros(1, 3, requires_grad=True))
        out.detach().copy_(torch.tensor(colours(tiles)))
        return out

    encode.batch_size, encode.threads = 1, threads
    ours = icl_eval.embed(slides, out=tmp_path / "ours", encoder=encode).files["a"]
    plain = icl_eval.embed(slides, out=tmp_path / "plain", encoder=colours).files["a"]
    np.testing.assert_allclose(features(ours), features(plain))


def test_a_fingerprint_decides_what_is_reused(slides, tmp_path):
    def calls(encoder, out):
        icl_eval.embed(slides, out=tmp_path / out, encoder=encoder)
        return len(encoder.calls)

    assert calls(Counting("1"), "one") == 3
    assert calls(Counting("1"), "one") == calls(Counting("1"), "again") == 0
    assert calls(Counting("2"), "two") == 3
    namesake = Counting("1")
    namesake.__module__ = "another_project"
    assert calls(namesake, "theirs") == 3
    for other in (Counting("2"), Counting()):
        with pytest.raises(InputError, match="was made with revision 1"):
            calls(other, "one")


def test_without_a_fingerprint_nothing_is_reused_or_mixed(slides, tmp_path):
    out = tmp_path / "out"
    before = features(icl_eval.embed(slides, out=out, encoder=Counting()).files["a"])
    doubled = Counting(encode=lambda tiles: 2 * colours(tiles))
    after = features(icl_eval.embed(slides, out=out, encoder=doubled).files["a"])
    np.testing.assert_allclose(after, 2 * before)

    with pytest.raises(InputError, match=r"b\.h5 was made with revision"):
        icl_eval.embed(slides / "a.png", out=out, encoder=Counting())


def raises(error):
    def encode(tiles):
        raise error

    return encode


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (raises(KeyError("oops")), "raised KeyError: 'oops'"),
        (raises(CaseError("oops")), "raised CaseError: oops"),
        (lambda tiles: None, "returned NoneType"),
        (lambda tiles: [["1", "2", "3"]], "returned list"),
        (lambda tiles: colours(tiles)[0], r"returned shape \(3,\) for 1 tile"),
        (lambda tiles: np.ones((2, 3)), r"returned shape \(2, 3\)"),
        (lambda tiles: np.ones((1, 0)), r"returned shape \(1, 0\)"),
        (lambda tiles: np.ones((1, 5)), "returned width 3, then 5"),
    ],
)
def test_a_fault_is_named_and_loses_no_finished_slide(slides, tmp_path, bad, message):
    out = tmp_path / "out"
    encoder = Counting("1", lambda tiles: (colours if len(encoder.calls) < 3 else bad)(tiles))
    with pytest.raises(InputError, match=f"The encoder 'counting' {message}"):
        icl_eval.embed(slides, out=out, encoder=encoder)
    assert sorted(file.name for file in out.iterdir()) == ["a.h5", "b.h5"]

    mended = Counting("1")
    assert len(icl_eval.embed(slides, out=out, encoder=mended).files) == 3
    assert len(mended.calls) == 1


def test_values_that_are_not_finite_fail_their_slide(slides, tmp_path):
    encoder = Counting(encode=lambda tiles: colours(tiles) * (np.nan if len(tiles) > 1 else 1))
    result = icl_eval.embed(slides, out=tmp_path / "out", encoder=encoder)
    assert list(result.files) == ["b", "c"]
    assert "counting gave features that are not finite" in result.failures["a"]


def test_a_run_follows_an_encoder_that_has_no_fingerprint(data, tmp_path):
    def similarities(encode, out):
        options = {"k": [2], "metrics": ["bleu"], "encoder": Counting(encode=encode)}
        result = icl_eval.evaluate(data, model=Echo(), out=tmp_path / out, **options)
        return [row.similarities for row in result.predictions if row.model]

    def corners(tiles):
        return tiles[:, 0, 0]

    first = similarities(colours, "run")
    assert first != similarities(corners, "run") == similarities(corners, "fresh")


def test_an_index_asks_for_an_encoder_that_was_given_in_python(data, tmp_path):
    saved = icl_eval.build_index(data, out=tmp_path / "index", encoder=colours).folder
    manifest = json.loads((saved / "index.json").read_text())
    assert manifest["origin"]["encoder"] == "colours"

    def generate(**options):
        return icl_eval.generate(tmp_path / "slides/s0.png", index=saved, model=Echo(), **options)

    assert len(generate(encoder=colours).examples) == 3
    with pytest.raises(InputError, match="<colours> was given in Python"):
        generate()
    with pytest.raises(InputError, match="features from counting"):
        generate(encoder=Counting())


def test_the_commands_take_module_and_attribute(cli, data, tmp_path, monkeypatch):
    (tmp_path / "lab_encoders.py").write_text(PLUG_IN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    own = ("--encoder", "lab_encoders:colours")
    for command in (
        ("embed", "slides", "--out", "features", *own),
        ("run", "reports.csv", "--slides", "slides", "--out", "run", "--metrics", "bleu", *own),
        ("index", "reports.csv", "--slides", "slides", "--out", "from-slides", *own),
        ("index", "reports.csv", "--features", "features", "--out", "from-features", *own),
    ):
        done = cli(*command)
        assert done.status == 0, done.err

    reports = [
        icl_eval.generate("slides/s0.png", index=index, model=Echo()).to_dict()["examples"]
        for index in ("from-slides", "from-features")
    ]
    assert reports[0] == reports[1]
    done = cli("embed", "slides", "--out", "other", "--encoder", "lab_encoders:color")
    assert (done.status, "Cannot load lab_encoders:color" in done.err) == (2, True)
