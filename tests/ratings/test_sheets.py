import csv
import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

import icl_eval
from tests.cohorts import write_cohort, write_csv

ARMS, CASES = ("amber", "bravo", "charlie"), 30


def prediction(arm, case):
    """charlie writes what amber does in every third case."""
    arm = "amber" if arm == "charlie" and case % 3 == 0 else arm
    right = (case * len(arm) + case // 7) % 4 + 2 * (arm == "bravo")
    return " ".join(
        [*(f"w{case}x{place}" for place in range(right)), "µ" * (ord(arm[0]) - 96), "end"]
    )


def true_rating(text):
    return text.count("x")


def predictions(path, arms=ARMS, text=prediction, cases=CASES):
    reference = " ".join(f"w{{0}}x{place}" for place in range(6))
    rows = [
        {"id": f"c{n}", "arm": arm, "prediction": text(arm, n), "reference": reference.format(n)}
        for arm in arms
        for n in range(cases)
    ]
    write_csv(path, rows)
    return path


def export(folder, name="sheet.csv", source=None, **options):
    source, key = source or predictions(folder / "p.csv"), folder / f"{name}.json"
    return icl_eval.export_sheet(source, out=folder / name, key=key, **options), key


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def filled(sheet, name, rate=true_rating):
    write_csv(
        sheet.with_name(name), [r | {"rating": rate(r["prediction"])} for r in rows_of(sheet)]
    )
    return sheet.with_name(name)


def read(sheets, key, **options):
    return icl_eval.read_ratings(sheets, key=key, **{"metrics": "rouge_l"} | options)


def test_the_sheet_names_no_arm_and_its_order_owes_nothing_to_them(tmp_path):
    sheet, _ = export(tmp_path)
    other, _ = export(tmp_path, "other.csv", predictions(tmp_path / "q.csv", ARMS[::-1]))
    reseeded, _ = export(tmp_path, "reseeded.csv", seed=1)
    with zipfile.ZipFile(export(tmp_path, "sheet.xlsx")[0]) as book:
        everything = sheet.read_bytes() + b"".join(map(book.read, book.namelist()))

    assert not re.search(b"amber|bravo|charlie|>c12<|,c12,", everything)
    assert sheet.read_bytes() == other.read_bytes() != reseeded.read_bytes()
    rows = rows_of(sheet)
    assert len(rows) == len({row["item"] for row in rows}) == 3 * CASES - CASES // 3
    assert [int(row["case"]) for row in rows] == sorted(int(row["case"]) for row in rows)
    first = {row["case"]: row["prediction"].count("µ") for row in reversed(rows)}
    assert set(first.values()) == {1, 2, 3}


def test_a_larger_sample_holds_a_smaller_and_takes_its_ratings(tmp_path):
    (small, _), (large, key) = (export(tmp_path, f"{n}.csv", cases=n) for n in (4, 9))
    reseeded, _ = export(tmp_path, cases=4, seed=1)
    few, more, others = ({r["reference"] for r in rows_of(s)} for s in (small, large, reseeded))

    assert (len(few), len(more)) == (4, 9)
    assert others != few < more
    found = read(filled(small, "a.csv"), key)
    assert found.table()["n"].tolist() == [4, 4, 4]
    assert "having no rating" in found.notes[0]


def test_no_report_becomes_a_formula(tmp_path):
    texts = ["=1+1", "- Benign.\n- Free.", "@SUM(A1)", "#N/A x", "bell\x07", ""]
    source = predictions(tmp_path / "p.csv", ["a"], lambda _, case: texts[case], len(texts))

    cells = openpyxl.load_workbook(export(tmp_path, "s.xlsx", source)[0]).active["D"][1:]
    shown = {row["prediction"] for row in rows_of(export(tmp_path, "s.csv", source)[0])}

    assert {cell.data_type for cell in cells} == {"s"}
    assert {cell.value for cell in cells} == {*texts[:4], "bell ", "(no report)"}
    assert {f"'{text}" for text in texts[:3]} < shown


def test_a_rater_is_told_where_a_row_cannot_show_the_whole_report(tmp_path):
    source = predictions(tmp_path / "p.csv", ["a"], lambda _, n: "Line.\n\n" * (20 + 20 * n), 2)

    rows = list(openpyxl.load_workbook(export(tmp_path, "s.xlsx", source)[0]).active.values)[1:]

    assert {len(row[3].split("\n")): bool(row[5]) for row in rows} == {20: False, 40: True}


def test_ratings_return_to_their_arms_through_a_workbook(cli, tmp_path):
    sheet, key = tmp_path / "sheet.xlsx", tmp_path / "key.json"
    assert cli("sheet", predictions(tmp_path / "p.csv"), "--out", sheet, "--key", key).status == 0
    book = openpyxl.load_workbook(sheet)
    for row in book.active.iter_rows(min_row=2):
        row[4].value = true_rating(row[3].value)
    book.save(sheet)
    (tmp_path / "p.csv").unlink()
    words = ("ratings", sheet, "--key", key, "--metrics", "rouge_l", "--against", "amber")

    found = json.loads(cli(*words, "--json", "--per-case", tmp_path / "cases.csv").out)

    truth = {arm: [true_rating(prediction(arm, n)) for n in range(CASES)] for arm in ARMS}
    for one in found["arms"]:
        own = truth[one["arm"]]
        ends = stats.t.interval(0.95, CASES - 1, np.mean(own), stats.sem(own))
        assert one["rating"]["value"] == pytest.approx(np.mean(own))
        assert (one["rating"]["low"], one["rating"]["high"]) == pytest.approx(ends, abs=0.1)
    better, alike = found["comparisons"]
    assert (better["arm"], better["baseline"], alike["arm"]) == ("bravo", "amber", "charlie")
    assert better["test"]["difference"] == pytest.approx(
        np.mean(truth["bravo"]) - np.mean(truth["amber"])
    )
    assert better["test"]["p"] < 0.001
    expected = stats.ttest_rel(truth["charlie"], truth["amber"]).pvalue
    assert alike["test"]["p_uncorrected"] == pytest.approx(expected, abs=0.05)
    cases = pd.read_csv(tmp_path / "cases.csv").set_index(["arm", "id"])["rating"]
    assert cases.to_dict() == {(a, f"c{n}"): truth[a][n] for a in ARMS for n in range(CASES)}
    assert re.search(rf"bravo +30 +{np.mean(truth['bravo']):.2f} \(", cli(*words).out)


def test_kappa_and_correlations_equal_scikit_learns_and_scipys(tmp_path):
    sheet, key = export(tmp_path)
    draw = np.random.default_rng(0)

    def noisy(text):
        return min(true_rating(text) + draw.integers(3), 5) if draw.random() < 0.8 else ""

    def partial(prediction, reference):
        return None if "µµµ" in prediction else len(prediction)

    found = read(
        [filled(sheet, "a.csv"), filled(sheet, "b.csv", noisy)], key, metrics=["rouge_l", partial]
    )

    items = found.per_case().drop_duplicates("item")
    both = items[["rating:a", "rating:b"]].dropna().astype(int).to_numpy().T
    (pair,) = found.agreement().itertuples()
    assert pair.kappa == pytest.approx(
        cohen_kappa_score(*both, weights="quadratic", labels=range(6))
    )
    assert (pair.n, pair.same) == (both.shape[1], pytest.approx(np.mean(both[0] == both[1])))
    assert len(found.metrics) == 2
    for row in found.correlations().itertuples():
        own = items.dropna(subset=row.metric)
        columns = own[row.metric], own[["rating:a", "rating:b"]].mean(axis=1)
        assert row.n == len(own)
        assert row.pearson == pytest.approx(stats.pearsonr(*columns).statistic)
        assert row.spearman == pytest.approx(stats.spearmanr(*columns).statistic)
        assert 0 < row.pearson_low < row.pearson < row.pearson_high < 1


def test_alpha_is_that_of_krippendorffs_worked_example(tmp_path):
    """Four observers and twelve units, from his 'Computing Krippendorff's alpha-reliability'."""
    observers = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
    sheet, key = export(tmp_path)
    rows = [
        {"item": row["item"], "Rater": name, "Rating": value.strip(".")}
        for name, values in observers.items()
        for row, value in zip(rows_of(sheet), values, strict=False)
    ]
    write_csv(tmp_path / "all.csv", rows)

    found = read(tmp_path / "all.csv", key)

    assert found.raters == {"A": 9, "B": 11, "C": 10, "D": 11}
    assert found.alpha.value == pytest.approx(0.815, abs=5e-4)


def test_what_does_not_vary_has_no_agreement_and_no_correlation(tmp_path):
    sheet, key = export(tmp_path, cases=3)

    found = read([filled(sheet, name, lambda _: 3) for name in ("a.csv", "b.csv")], key)

    assert found.alpha is found.rater_pairs[0].kappa is found.metrics[0].pearson is None
    assert found.correlations()["spearman"].isna().all()
    assert "alpha: -" in str(found)


def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same_ratings(tmp_path):
    sheet, key = export(tmp_path, cases=5)
    clean = filled(sheet, "a.csv", lambda text: abs(true_rating(text) - 0.5))
    frame = pd.read_csv(clean).sort_values("rating").rename(columns=str.title)
    frame["Item"], frame["Rating 2"] = frame["Item"].str.upper(), "n/a"
    table = frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "b.csv").write_text(f"My ratings;;\r\n;;\r\n{table};;\r\n", encoding="utf-16")

    assert read(tmp_path / "b.csv", key).arms == read(clean, key).arms


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1].update(rating="6"), "row 3: the rating is '6'"),
        (lambda rows: rows[1].update(rating="3-4"), "row 3: the rating is '3-4'"),
        (lambda rows: rows[1].update(item="bcd"), "row 3: the key has no item 'bcd'"),
        (lambda rows: rows[1].update(item=rows[0]["item"]), "only some columns were sorted"),
        (lambda rows: rows.append(rows[0] | {"rating": 0.5}), "and 0.5. Keep one"),
        (lambda rows: [row.update(rating="") for row in rows], "has no ratings"),
        (lambda rows: [row.pop("rating") for row in rows], "no column 'rating'"),
        (lambda rows: [r.update(rater="A" * (r is rows[0])) for r in rows], "rater is empty"),
    ],
)
def test_a_doubtful_sheet_is_refused(change, message, tmp_path):
    sheet, key = export(tmp_path, cases=2)
    rows = rows_of(filled(sheet, "a.csv"))
    change(rows)
    write_csv(tmp_path / "a.csv", rows)

    with pytest.raises(icl_eval.InputError, match=re.escape(message)):
        read(tmp_path / "a.csv", key)


def test_a_second_raters_tab_is_not_passed_over(tmp_path):
    sheet, key = export(tmp_path, "sheet.xlsx", cases=2)
    book = openpyxl.load_workbook(sheet)
    book.copy_worksheet(book.active)
    book.save(sheet)

    with pytest.raises(icl_eval.InputError, match="several tabs"):
        read(sheet, key)


def test_no_sheet_or_key_is_overwritten_and_a_failure_leaves_neither(tmp_path):
    sheet, key = export(tmp_path, cases=2)
    for out, own_key in ((sheet, tmp_path / "new.json"), (tmp_path / "new.csv", key)):
        with pytest.raises(icl_eval.InputError, match="exists"):
            icl_eval.export_sheet(tmp_path / "p.csv", out=out, key=own_key)
    long = predictions(tmp_path / "p.csv", ["a"], lambda *_: "word " * 7000, 1)
    with pytest.raises(icl_eval.InputError, match="does not fit"):
        export(tmp_path, "new.xlsx", long)

    assert not list(tmp_path.glob("new*"))


def test_a_runs_arms_are_shown_and_scored_as_the_run_scored_them(tmp_path):
    data, run = write_cohort(tmp_path / "data"), tmp_path / "run"
    result = icl_eval.evaluate(data, out=run, metrics="rouge_l", example_words=5, repeats=2)
    sheet, key = export(tmp_path, source=[f"{run}:copy-nearest", f"{run}:random"], scale=(1, 10))

    found = read(filled(sheet, "a.csv", lambda _: 10), key)

    assert {len(row["prediction"].split()) for row in rows_of(sheet)} == {5}
    means = found.per_case().groupby("arm")["rouge_l"].mean()
    assert means["run:copy-nearest"] == pytest.approx(
        result.scores["copy-nearest"].metrics["rouge_l"].value
    )
    assert found.table()["rating"].tolist() == [10, 10]
