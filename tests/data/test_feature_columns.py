"""Which columns of a feature table are read, and features in one pickle."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from icl_eval import InputError, check, evaluate, load_dataset
from tests.cohorts import write_csv
from tests.data.test_features import Trap, save

IDS = [3, 5, 1, 0, 4, 2]  # Taking the row numbers for these would still match every case.
VALUES = np.random.default_rng(0).normal(size=(6, 4)).round(3)
NUMBERED = ["f0", "f1", "f2", "f3"]
NAMED = ["AREA [STROMA]", "mitotic index at the site of invasion", "CD3", "CD8"]
AGES = [61, 70, 55, 48, 80, 66]


@pytest.fixture
def load(tmp_path):
    reports = write_csv(tmp_path / "r.csv", [{"id": id_, "report": f"text {id_}"} for id_ in IDS])
    return lambda name: load_dataset(reports, features=f"{tmp_path}/{name}")


@pytest.fixture
def table(tmp_path, load):
    def table(before, features=NUMBERED, naming=""):
        frame = pd.concat([pd.DataFrame(before), pd.DataFrame(VALUES, columns=features)], axis=1)
        frame.to_csv(tmp_path / "f.csv")
        return load(f"f.csv{naming}")

    return table


def matrix(data):
    return np.vstack([data.store.read(*case.features) for case in data.cases])


@pytest.mark.parametrize("features", [NUMBERED, NAMED, ["0", "1", "2", "3"]])
@pytest.mark.parametrize(
    "index", ["Unnamed: 0", "Unnamed: 0.1", "level_0", "index", "X", "X.1", "...1", "V1"]
)
def test_an_index_saved_twice_is_neither_id_nor_feature(index, features, table):
    data = table({index: range(1, 7), "wsi": IDS, "remarks": "fine"}, features)
    np.testing.assert_array_equal(matrix(data), VALUES)


def test_metadata_is_left_out_and_the_columns_are_named(table, tmp_path):
    metadata = {"age": AGES, "survival_months": AGES, "fold_0": 1, "fold_1": 0, "OS.time": AGES}
    data = table({"slide_id": IDS, **metadata})
    note = (
        "ids are in the column 'slide_id', and features in 4 columns: f0, f1, f2, f3. "
        "Not features: (unnamed), age, survival_months, fold_0, fold_1, OS.time."
    )
    evaluate(data, k=[1], metrics=["bleu"], out=tmp_path / "run")

    np.testing.assert_array_equal(matrix(data), VALUES)
    assert note in str(check(data))
    assert note in (tmp_path / "run" / "scores.json").read_text()


@pytest.mark.parametrize(
    ("before", "features", "naming"),
    [
        ({"barcode": IDS}, NUMBERED, "#id=barcode"),
        ({"barcode": IDS}, NAMED, "#id=barcode"),
        ({"id": range(6), "slide_id": IDS}, NUMBERED, "#id=slide_id"),
        ({"id": IDS, "purity": AGES}, NUMBERED, "#f*"),
        ({"id": IDS, "Age": AGES, "cvFold": 1}, NAMED, "#-Age,-cvFold"),
        ({"id": IDS, "nr": range(1, 7)}, NAMED, "#-nr"),
    ],
)
def test_a_doubtful_column_is_refused_with_a_naming_that_works(before, features, naming, table):
    with pytest.raises(InputError) as refusal:
        table(before, features)

    assert f"f.csv{naming}'" in str(refusal.value)
    np.testing.assert_array_equal(matrix(table(before, features, naming)), VALUES)


def test_columns_can_be_chosen(table):
    before = {"id": IDS, "age": AGES, "label": 1}
    with_age = np.column_stack([AGES, VALUES])

    np.testing.assert_array_equal(matrix(table(before, naming="#*")), with_age)
    np.testing.assert_array_equal(matrix(table(before, NAMED, "#area [*,AGE")), with_age[:, :2])
    np.testing.assert_array_equal(matrix(table({}, naming="#id=")), VALUES[IDS])
    with pytest.raises(InputError, match="no column 'g\\*'"):
        table(before, naming="#g*")


def test_finished_work_refuses_columns_in_another_order(table, tmp_path):
    def run(features):
        evaluate(table({"id": IDS}, features), k=[1], metrics=["bleu"], out=tmp_path / "run")

    run(NUMBERED)
    run(["V1", "V2", "V3", "V4"])
    with pytest.raises(InputError, match="columns 4 in order"):
        run(["f0", "f2", "f1", "f3"])


def test_padded_ids_find_their_cases(table):
    np.testing.assert_array_equal(matrix(table({"id": np.array(IDS, float)})), VALUES)


def test_a_row_with_an_empty_cell_is_not_a_header(load, tmp_path):
    (tmp_path / "f.csv").write_text("barcode,f0,f1\n3,,0.5\n5,1,2\n")
    with pytest.raises(InputError, match=r"no header row .*#id=COLUMN"):
        load("f.csv")


def test_real_named_features_are_all_read(real_data):
    folder = real_data / "lung-hif"
    data = load_dataset(folder / "reports.csv", features=folder / "features.csv")
    frame = pd.read_csv(folder / "features.csv", index_col="id")

    np.testing.assert_allclose(matrix(data), frame.loc[[case.id for case in data.cases]])


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "content",
    [
        {"filenames": [f"{id_}.h5" for id_ in IDS], "embeddings": VALUES},
        {"filenames": np.array(IDS, dtype=object), "embeddings": torch.tensor(VALUES)},
        dict(zip(np.array(IDS, dtype=str), VALUES, strict=True)),
    ],
)
def test_one_pickle_of_arrays(content, protocol, load, tmp_path):
    (tmp_path / "f.pkl").write_bytes(pickle.dumps(content, protocol))
    np.testing.assert_array_equal(matrix(load("f.pkl")), VALUES)


class TrapInTensor(Trap):
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(Trap(self.path), 2),)


@pytest.mark.parametrize("trap", [Trap, TrapInTensor])
def test_pickled_code_is_never_run(trap, load, tmp_path):
    content = {"filenames": ["3"], "embeddings": np.array([trap(str(tmp_path / "ran"))])}
    (tmp_path / "f.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=r"f\.pkl cannot be read"):
        load("f.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("other", "stated", "message"),
    [
        ("5x_256px_0px_overlap/features_uni", {}, "magnification 5"),
        ("20x_512px_0px_overlap/features_uni", {}, "patch_size 512"),
        ("renamed", {"target_magnification": 10}, "magnification 10"),
    ],
)
def test_two_scales_under_one_path_are_refused(other, stated, message, load, tmp_path):
    save(tmp_path / "f" / "20x_256px_0px_overlap" / "features_uni" / "3.h5")
    save(tmp_path / "f" / "20.0x_256px_0px_overlap" / "features_uni" / "4.h5")
    assert len(load("f").store.names) == 2

    save(tmp_path / "f" / other / "5.h5", **stated)
    with pytest.raises(InputError, match=f"(?=.*magnification 20, patch_size 256)(?=.*{message})"):
        load("f")
