"""Work that a large cohort cannot afford to repeat, or to hold twice."""

import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import icl_eval
from icl_eval.retrieval import index, word_counts
from icl_eval.retrieval.index import SlideIndex
from icl_eval.support.files import digest, long_digest
from tests.cohorts import Echo, rows_of, write_cohort, write_csv


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *given, **more: calls.append(given) or real(*given, **more)
    )
    return calls


def test_the_axes_of_a_run_share_features_indexes_words_and_answers(tmp_path, monkeypatch):
    write_cohort(tmp_path, cases=90)
    read, model = [], Echo()

    def other(name):
        read.append(name)
        return np.random.default_rng(int(name[1:])).normal(size=8)

    data = icl_eval.load_dataset(
        tmp_path / "reports.csv", features=[tmp_path / "features.npz", other]
    )
    built = calls_of(monkeypatch, SlideIndex, "build")
    counted = calls_of(monkeypatch, word_counts, "_counted")
    axes = {
        "folds": 2,
        "pool_size": [40, "all"],
        "order": ["nearest-last", "shuffled"],
        "repeats": 2,
    }
    icl_eval.evaluate(
        data, model=model, k=[0, 2], select=["nearest", "aligned"], limit=8, metrics="bleu4", **axes
    )

    assert sorted(read) == sorted(case.id for case in data.cases)
    assert len(built) == 2 * 2 * 2 * 2  # Folds, sizes, features, and of slides or of reports.
    assert [len(reports) for reports, _ in counted] == [90]
    assert len({repr(request.messages) for request in model.requests}) == len(model.requests)


def test_a_hospital_that_fills_the_pool_is_never_searched_for_its_own_queries(
    tmp_path, monkeypatch
):
    rows = rows_of(100, splits=["train", "train", "test"])
    rows = [row | {"hospital": "large" if n % 10 else f"small{n}"} for n, row in enumerate(rows)]
    searches = calls_of(monkeypatch, index, "_exact")
    result = icl_eval.evaluate(write_cohort(tmp_path, rows), exclude="hospital", metrics="bleu4")

    assert {len(queries) for queries, units, _ in searches if len(units) > 10} == {3}
    assert {row.same_hospital for row in result.predictions} == {0}


def test_a_table_is_never_in_memory_twice(tmp_path):
    text = "Colon: adenocarcinoma. " * 1000
    table = write_csv(
        tmp_path / "t.csv", [r | {"report": f"{r['id']} {text}"[:-1]} for r in rows_of(200)]
    )
    icl_eval.load_dataset(table)
    tracemalloc.start()
    icl_eval.load_dataset(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 1.5 * table.stat().st_size


def test_words_are_counted_as_scikit_learn_counts_them(monkeypatch):
    monkeypatch.setattr(word_counts, "REPORTS_AT_ONCE", 2)
    reports = [
        "Grade 2, 2.5 cm; pT2 (3+4).",
        "GRADE grade\n癌 腺癌 µm",
        "...",
        "x " * 300,
        "a.1 2. b",
    ]
    wanted = CountVectorizer(token_pattern=f"{word_counts.WORD.pattern}|$").fit_transform(reports)

    assert np.array_equal(word_counts.WordCounts(reports).matrix.toarray(), wanted.toarray())


@pytest.mark.parametrize("size", [0, 1, 600])
def test_a_long_digest_is_the_one_that_earlier_runs_stored(size):
    items = [(f"s{number}", "µm", None) for number in range(size)]

    assert long_digest(iter(items), 100) == digest(items, 100)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 65504, -65504])
def test_half_precision_features_fail_only_if_they_are_not_finite(value, tmp_path):
    write_csv(tmp_path / "reports.csv", rows_of(3))
    (tmp_path / "bags").mkdir()
    for number in range(3):
        bag = np.array([[number, 1], [2, value if number == 0 else 3]], dtype=np.float16)
        np.save(tmp_path / "bags" / f"s{number}.npy", bag)
    data = icl_eval.load_dataset(tmp_path / "reports.csv", features=tmp_path / "bags")

    assert bool(icl_eval.evaluate(data, metrics="bleu4").failures) == (not np.isfinite(value))
