"""Features from a user's own function or object."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
import torch

import icl_eval
from icl_eval import InputError, check, evaluate, load_dataset
from icl_eval.retrieval.saved import open_index
from tests.cohorts import Echo, model_rows, write_cohort, write_csv


@pytest.fixture
def reports(tmp_path):
    write_cohort(tmp_path, cases=8, splits=["train", "train", "val", "test"])
    return tmp_path / "reports.csv"


@pytest.fixture
def bags(reports):
    with np.load(reports.with_name("features.npz")) as file:
        return dict(zip(file["ids"].tolist(), file["features"], strict=True))


class Store:
    def __init__(self, bags, **attributes):
        self.bags, self.reads = bags, 0
        vars(self).update(attributes)

    def read(self, name):
        self.reads += 1
        return self.bags[name]


def examples(reports, features, out=None):
    data = load_dataset(reports, features=features)
    result = evaluate(data, model=Echo(), k=[2], metrics=["bleu"], out=out)
    return [(row.examples, row.similarities, row.prediction) for row in model_rows(result)]


def test_any_store_gives_what_the_file_gives(reports, bags):
    buffer = torch.zeros(1, 16, dtype=torch.float64)
    with closing(sqlite3.connect(":memory:")) as database:  # It refuses other threads.
        database.execute("create table bags (name, bag)")
        database.executemany(
            "insert into bags values (?, ?)", [(n, b.tobytes()) for n, b in bags.items()]
        )

        def from_database(name):
            (blob,) = database.execute("select bag from bags where name = ?", [name]).fetchone()
            return buffer.copy_(torch.tensor(np.frombuffer(blob)))

        expected = examples(reports, reports.with_name("features.npz"))
        for store in (from_database, Store(bags), Store(bags, names=bags.keys)):
            assert examples(reports, store) == expected


def test_names_are_matched_as_files_are(tmp_path):
    bags = {
        b"TCGA-AA-0001-01Z": [[0, 2]],
        "TCGA-AA-0001-01A": [[2, 0]],
        17: [5, 1],
        "spare": [1, 1],
    }
    rows = [{"id": id_, "report": "x"} for id_ in ("TCGA-AA-0001", "17", "absent")]
    data = load_dataset(write_csv(tmp_path / "r.csv", rows), features=Store(bags, names=list(bags)))

    read = [[data.store.read(key).tolist() for key in case.features] for case in data.cases]
    assert read == [[[[0, 2]], [[2, 0]]], [[[5, 1]]], []]
    assert (data.unmatched_files, data.sources.features) == (("spare",), "<Store>")


def test_only_a_fingerprint_lets_vectors_be_reused(reports, bags, tmp_path):
    moved = dict(zip(bags, np.roll(list(bags.values()), 1, axis=0), strict=True))
    before, after = (examples(reports, each.get) for each in (bags, moved))
    assert before != after

    assert examples(reports, Store(bags), tmp_path / "run") == before
    assert examples(reports, Store(moved), tmp_path / "run") == after
    assert examples(reports, Store(bags, fingerprint=1)) == before
    assert examples(reports, again := Store(bags, fingerprint=1)) == before
    assert again.reads == 0
    assert examples(reports, Store(moved, fingerprint=2)) == after
    assert examples(reports, Store(moved, fingerprint=1, name="another")) == after


@pytest.mark.parametrize(
    ("store", "message"),
    [
        (Store({}), r"'Store' failed on 's0' \(KeyError"),
        (Store({"s0": "text"}), r"'Store' returned str .* for 's0'"),
        (Store({"s0": np.ones((2, 3, 4))}), r"'Store' returned ndarray .*\(2, 3, 4\)"),
        (Store({"s0": [1, 2], "s1": [1]}), "'Store' returned widths of 2 for 's0' and 1 for 's1'"),
        (Store({}, names="s0"), "'Store' has 's0' as its `names`"),
        (Store({}, names=lambda: 1 / 0), "'Store' raised ZeroDivisionError"),
        (3, "3 cannot be a feature store"),
        ("no_such_module:read", "Cannot load no_such_module:read"),
    ],
)
def test_a_faulty_store_is_named(store, message, reports):
    with pytest.raises(InputError, match=message):
        check(load_dataset(reports, features=store))


def test_a_slide_with_no_usable_features_fails_alone(reports, bags):
    store = Store(bags | {"s1": None, "s2": np.full(16, np.nan), "s3": np.zeros((0, 16))})
    unreadable = check(load_dataset(reports, features=store)).unreadable

    assert list(unreadable) == ["s1", "s2", "s3"]
    assert all("feature store 'Store'" in reason for reason in unreadable.values())


def test_every_command_takes_module_and_attribute(reports, bags, cli, tmp_path, monkeypatch):
    (tmp_path / "lab_store.py").write_text(
        "import numpy as np\n"
        "def read(name):\n"
        "    return np.load('features.npz')['features'][int(name[1:])]\n"
        "read.encoder = 'lab-encoder'\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    given = [reports, "--features", "lab_store:read"]
    for command in (
        ["run", *given, "--metrics", "bleu", "--out", "run"],
        ["run", "run/config.yaml"],
        ["index", *given, "--out", "index"],
        ["train", "max-pool", *given, "--label", "hospital", "--epochs", 1, "--out", "model"],
        ["check", *given],
    ):
        done = cli(*command)
        assert done.status == 0, (command, done.err)
    saved = open_index(tmp_path / "index")

    assert "Feature width: 16, from lab-encoder" in done.out
    np.testing.assert_allclose(saved.bags(saved.pool).read("s1"), [bags["s1"]], rtol=1e-6)


def test_an_index_says_that_a_store_given_in_python_is_gone(reports, bags, tmp_path):
    saved = icl_eval.build_index(load_dataset(reports, features=bags.get), out=tmp_path / "index")
    with pytest.raises(InputError, match=r"<get> was given in Python.*module:attribute"):
        saved.bags(saved.pool)
