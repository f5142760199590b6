"""Aligned retrieval, on generated slides whose stain is louder than their cancer, and real ones."""

import numpy as np
import pytest

import icl_eval
from icl_eval.benchmark.tracks import draw_splits
from icl_eval.retrieval import report_map
from tests.cohorts import Echo, arguments, write_csv

CANCERS = (
    "Colon with invasive adenocarcinoma through the muscularis propria",
    "Lung lobe showing keratinising squamous carcinoma near a bronchus",
    "Kidney containing clear cell renal tumour inside its capsule",
    "Brain biopsy of glioblastoma, necrosis and microvascular proliferation",
)
HOSPITALS = 12
FAST = {"metrics": ["bleu"], "k": [3]}


def generated_rows(cases=96):
    words = np.random.default_rng(1).integers(30, size=(cases, 3))
    return [
        {
            "id": f"s{n}",
            "patient": f"p{n // 2}",
            "hospital": f"h{n // 8 % HOSPITALS}",
            "category": f"c{n // 2 % 4}",
            "report": f"{CANCERS[n // 2 % 4]}, {' '.join(f'w{word}' for word in words[n])}.",
        }
        for n in range(cases)
    ]


def generated_vectors(cases=96):
    """Every feature follows the hospital far more than the cancer."""
    rng, n = np.random.default_rng(0), np.arange(cases)
    stain = rng.normal(size=(HOSPITALS, 3))[n // 8 % HOSPITALS] @ rng.normal(size=(3, 36))
    cancer = 0.27 * rng.normal(size=(4, 36))[n // 2 % 4]
    return stain + cancer + 0.25 * rng.normal(size=(cases, 36))


def dataset(folder, rows, vectors=None):
    folder.mkdir(exist_ok=True)
    vectors = generated_vectors(len(rows)) if vectors is None else vectors
    np.savez(folder / "features.npz", ids=[row["id"] for row in rows], features=vectors)
    return icl_eval.load_dataset(
        write_csv(folder / "reports.csv", rows), features=folder / "features.npz"
    )


def found(data, **options):
    """Each query's aligned examples, with their similarities."""
    result = icl_eval.evaluate(data, model=Echo(), select=["aligned"], **FAST | options)
    return {r.id: (r.examples, r.similarities) for r in result.predictions if r.model}


def right_category(result):
    return result.table().set_index("arm").same_category


def test_it_finds_the_cancer_where_the_nearest_slide_has_the_stain(tmp_path):
    rows = generated_rows()
    result = icl_eval.evaluate(dataset(tmp_path, rows), exclude="hospital", **FAST)

    assert right_category(result)["copy-aligned"] > 0.95
    assert right_category(result)["copy-nearest"] < 0.8
    quality = result.retrieval().set_index("selector")
    assert quality.category["aligned"] > 0.95
    assert quality.hospital["aligned"] == 0


@pytest.mark.parametrize(
    ("options", "barred"),
    [
        ({}, "patient"),
        ({"exclude": "hospital"}, "hospital"),
        ({"exclude": "hospital", "folds": 3, "pool_size": [50]}, "hospital"),
    ],
)
def test_no_barred_report_or_category_moves_a_querys_examples(tmp_path, options, barred):
    rows = generated_rows()
    rows[1]["hospital"] = "h5"  # The first patient was seen at two hospitals.
    is_barred = [r["patient"] == "p0" or r[barred] == rows[0][barred] for r in rows]
    changed = [
        row | {"category": "none"} | ({"report": f"Aardvark w1 w2 {CANCERS[3]}"} if bar else {})
        for row, bar in zip(rows, is_barred, strict=True)
    ]
    before = found(dataset(tmp_path / "a", rows), **options)
    after = found(dataset(tmp_path / "b", changed), **options)

    assert after["s0"] == before["s0"]
    assert sum(after[id_] != before[id_] for id_ in before) > 30  # They do fit others' maps.


def test_a_patients_other_slide_fits_nothing_even_where_it_may_be_an_example(tmp_path):
    class Prediction:
        aligned = True

        def __call__(self, query, candidates):
            return str(query.vector)

    def predicted(folder, rows):
        options = {"exclude": "self", "baseline": [Prediction()], "limit": 4} | FAST
        result = icl_eval.evaluate(dataset(folder, rows), **options)
        return next(row for row in result.predictions if row.arm == "Prediction")

    rows = generated_rows()
    before = predicted(tmp_path / "a", rows)
    changed = [r | {"report": "Aardvark w1"} if r["patient"] == before.patient else r for r in rows]
    assert predicted(tmp_path / "b", changed).prediction == before.prediction


def test_examples_follow_neither_the_limit_nor_the_order_of_rows(tmp_path):
    # Copies of one report tie, which is where a search's batch could show.
    rows = [row | {"report": row["report"].partition(", w")[0]} for row in generated_rows()]
    data = dataset(tmp_path / "a", rows)
    everyone = {id_: examples for id_, (examples, _) in found(data).items()}
    few = found(dataset(tmp_path / "b", rows[::-1], generated_vectors()[::-1]), limit=7)

    assert len(few) == 7
    assert all(examples == everyone[id_] for id_, (examples, _) in few.items())


def test_a_saved_index_gives_the_examples_of_the_run_with_that_pool(tmp_path):
    rows, vectors = generated_rows(), generated_vectors()
    split = [row | {"split": "train" if n < 80 else "test"} for n, row in enumerate(rows)]
    expected = found(dataset(tmp_path / "all", split))
    icl_eval.build_index(dataset(tmp_path / "pool", rows[:80], vectors[:80]), out=tmp_path / "ix")
    np.save(tmp_path / "new.npy", vectors[80])

    pooled = found(dataset(tmp_path / "new", rows[80:], vectors[80:]), pool=tmp_path / "ix")
    one = icl_eval.generate(
        tmp_path / "new.npy", index=tmp_path / "ix", model=Echo(), select="aligned", k=3
    )

    assert {i: each[0] for i, each in pooled.items()} == {i: e[0] for i, e in expected.items()}
    assert tuple(example.case.id for example in one.examples) == expected["s80"][0]
    assert [e.similarity for e in one.examples] == sorted(pooled["s80"][1], reverse=True)


def test_each_set_of_features_and_each_large_enough_pool_has_its_own_map(tmp_path):
    rows = generated_rows()
    dataset(tmp_path / "good", rows)
    dataset(tmp_path / "noise", rows, np.random.default_rng(2).normal(size=(96, 20)))
    features = [f"{name}={tmp_path / name / 'features.npz'}" for name in ("good", "noise")]
    data = icl_eval.load_dataset(tmp_path / "good" / "reports.csv", features=features)

    table = icl_eval.evaluate(data, folds=3, pool_size=[20, 60], **FAST).table()

    aligned = table[table.method == "copy-aligned"].set_index("features")
    assert aligned.pool_size.tolist() == [60, 60]
    assert aligned.same_category["good"] > 0.9
    assert aligned.same_category["noise"] < 0.5


def test_a_small_pool_is_refused_only_when_aligned_is_asked_for(tmp_path, cli):
    data = dataset(tmp_path, generated_rows(24))
    assert "copy-aligned" not in right_category(icl_eval.evaluate(data, **FAST))

    done = cli("run", *arguments(tmp_path), "--select", "aligned", "--out", tmp_path / "run")
    assert done.status == 2
    assert "too small for aligned retrieval, which needs 30 cases" in done.err

    icl_eval.build_index(data, out=tmp_path / "ix")
    np.save(tmp_path / "new.npy", np.ones(36))
    with pytest.raises(icl_eval.InputError, match="There are 24"):
        icl_eval.generate(
            tmp_path / "new.npy", index=tmp_path / "ix", model=Echo(), select="aligned"
        )


@pytest.mark.parametrize("report", ["Benign.", "12.5 / 30", "肺腺癌"])
def test_reports_that_are_all_alike_still_give_examples(tmp_path, report):
    rows = [row | {"report": report} for row in generated_rows(48)]
    examples = found(dataset(tmp_path, rows), limit=3)
    assert all(np.isfinite(similarities).all() for _, similarities in examples.values())
    assert [len(ids) for ids, _ in examples.values()] == [3, 3, 3]


def test_the_regression_is_scikit_learns_kernel_ridge(monkeypatch):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import normalize

    rng = np.random.default_rng(0)
    slides, reports = normalize(rng.normal(size=(70, 12))), rng.normal(size=(60, 5))
    linear = Ridge(report_map.LINEAR_PENALTY, fit_intercept=False).fit(slides[:60], reports)
    both = normalize(np.hstack([slides, normalize(linear.predict(slides))]))
    kernel = KernelRidge(
        report_map.KERNEL_PENALTY, kernel="rbf", gamma=report_map.KERNEL_SHARPNESS / 2
    )
    expected = kernel.fit(both[:60], reports - reports.mean(axis=0)).predict(both[60:])
    monkeypatch.setattr(report_map, "ROWS_AT_ONCE", 7)

    predicted = report_map.predict_reports(slides[:60], reports, slides[60:])

    np.testing.assert_allclose(predicted, expected, atol=1e-3)


@pytest.mark.parametrize(("shuffled", "low", "high"), [(False, 0.43, 0.7), (True, 0, 0.1)])
def test_real_slides_find_their_cancer_unless_the_reports_are_shuffled(
    real_data, tmp_path, shuffled, low, high
):
    cases = icl_eval.load_dataset(real_data / "pan-cancer" / "reports.csv").cases
    others = np.random.default_rng(0).permutation(cases) if shuffled else cases
    splits = draw_splits(cases, "hospital")
    rows = [
        {
            "id": case.id,
            "report": other.report,
            "category": other.category,
            "split": splits[case.id],
        }
        for case, other in zip(cases, others, strict=True)
    ]
    data = icl_eval.load_dataset(
        write_csv(tmp_path / "reports.csv", rows), features=real_data / "pan-cancer" / "means.npz"
    )
    result = icl_eval.evaluate(data, exclude="hospital", queries="val", **FAST)

    assert low < right_category(result)["copy-aligned"] < high
