import json

import h5py
import numpy as np
import pytest

import icl_eval
from tests.cohorts import Echo, arguments, write_cohort

ECHO = ["--model", "tests.cohorts:Echo", "--json"]


def save_h5(path, vector, **attributes):
    with h5py.File(path, "w") as file:
        file["features"] = vector
        file.attrs.update(attributes)
    return path


def test_generate_sees_what_the_run_showed_and_never_the_patient(cli, tmp_path):
    data = write_cohort(tmp_path / "data", slides_a_patient=2)
    (row,) = [
        r
        for r in icl_eval.evaluate(data, model=Echo(), k=3).predictions
        if r.model and r.id == "s4"
    ]
    assert cli("index", *arguments(tmp_path / "data"), "--out", tmp_path / "index").status == 0
    vector = data.store.read("s4")
    np.save(tmp_path / "renamed.npy", vector)
    np.save(tmp_path / "new.npy", vector + 0.3)

    def generate(name, *options):
        report = json.loads(
            cli("generate", tmp_path / name, "--from", tmp_path / "index", *ECHO, *options).out
        )
        return report["report"], [example["id"] for example in report["examples"]]

    assert generate("renamed.npy") == (row.prediction, list(row.examples))
    assert {"s4", "s5"} < set(generate("new.npy")[1])
    assert not {"s4", "s5"} & set(generate("new.npy", "--patient", "P2")[1])


def test_an_index_refuses_another_encoders_features(tmp_path):
    data = write_cohort(tmp_path / "data")
    icl_eval.build_index(data, out=tmp_path / "index", encoder="uni")

    def generate(vector, stated=None, **attributes):
        path = save_h5(tmp_path / "new.h5", vector, **attributes)
        return icl_eval.generate(path, index=tmp_path / "index", model=Echo(), encoder=stated)

    assert len(generate(np.ones(16), encoder="uni").examples) == 3
    assert len(generate(np.ones(16), stated="uni").examples) == 3
    for vector, attributes, message in (
        (np.ones(16), {"encoder": "conch"}, "conch.*uni"),
        (np.ones(16), {}, "--encoder uni"),
        (np.ones(9), {"encoder": "uni"}, "width 9.*has 16"),
    ):
        with pytest.raises(icl_eval.InputError, match=message):
            generate(vector, **attributes)


def test_from_drawn_slides_to_a_report_with_the_real_encoder(cli, tmp_path):
    icl_eval.demo_dataset(tmp_path)
    slides = tmp_path / "slides"
    for number in (3, 4, 7, 8, 11, 12):
        (slides / f"synthetic-{number:02}.tiff").rename(tmp_path / f"{number}.tiff")
    assert (
        cli(
            "index", tmp_path / "reports.csv", "--slides", slides, "--out", tmp_path / "index"
        ).status
        == 0
    )
    slides.rename(tmp_path / "gone")
    model = Echo()
    report = icl_eval.generate(tmp_path / "7.tiff", index=tmp_path / "index", model=model, k=2)

    assert [example.case.category for example in report.examples] == ["sheets", "sheets"]
    assert json.dumps(model.requests[0].messages).count('"image"') == 3


def test_a_newer_or_unfinished_index_is_named(tmp_path):
    icl_eval.build_index(write_cohort(tmp_path / "data"), out=tmp_path / "index")
    manifest, slide = tmp_path / "index" / "index.json", save_h5(tmp_path / "new.h5", np.ones(16))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    for folder, message in (
        (tmp_path / "index", "newer icl-eval"),
        (tmp_path, "no finished index"),
    ):
        with pytest.raises(icl_eval.InputError, match=message):
            icl_eval.generate(slide, index=folder, model=Echo())
