import json
import subprocess
import sys

import pandas as pd
import pytest

TRUTH = "Breast, excision: invasive ductal carcinoma, grade {}. HER2 is negative."


@pytest.fixture
def write(tmp_path):
    def table(name, prediction, ids=range(12), **columns):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        references = [TRUTH.format(id % 3 + 1) for id in ids]
        content = {"id": ids, "prediction": prediction, "reference": references} | columns
        pd.DataFrame(content).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return table


def test_score_prints_json_and_writes_each_case(cli, write, tmp_path):
    file = write("ours.csv", TRUTH.format(1))

    outcome = cli("score", file, "--json", "--per-case", tmp_path / "cases.csv")

    [arm] = json.loads(outcome.out)["arms"]
    assert (arm["arm"], arm["model"], arm["k"], arm["n"]) == ("ours", None, None, 12)
    cases = pd.read_csv(tmp_path / "cases.csv")
    assert cases["id"].tolist() == list(range(12))
    for key, estimate in arm["metrics"].items():
        assert estimate["value"] == pytest.approx(cases[key].mean())
        assert 0 <= estimate["low"] <= estimate["value"] <= estimate["high"] <= 1
    assert cli("score", file, "--per-case", file).status == 2


def test_score_takes_patients_and_categories_from_the_references(cli, write):
    reports = write("reports.csv", "", report="the truth", patient="one", category="lung")

    outcome = cli("score", write("ours.csv", "the truth"), "--references", reports, "--by=category")

    assert "Scores by category" in outcome.out
    assert "One patient gives no interval" in outcome.out


def test_compare_gives_b_minus_a_for_files_of_one_name(cli, write):
    worse = write("a/ours.csv", "No tumor.", patient=list("aabbccddeeff"))
    better = write("b/ours.csv", TRUTH.format(1))

    result = json.loads(cli("compare", worse, better, "--json", "--metrics", "bleu4").out)

    test = result["metrics"]["bleu4"]
    assert (result["n"], result["patients"]) == (12, 6)
    assert 0 < test["low"] < test["difference"] < test["high"]
    assert test["p"] < 0.05
    assert f"{test['difference']:+.3f}" in cli("compare", worse, better).out


def test_compare_refuses_files_about_other_cases(cli, write):
    file = write("a.csv", "x")

    other_ids = cli("compare", file, write("b.csv", "x", ids=range(1, 13)))
    other_references = cli("compare", file, write("c.csv", "x", reference="other"))

    assert other_ids.status == other_references.status == 2
    assert "a.csv has 0" in other_ids.err and "b.csv has 12" in other_ids.err
    assert "different references for 12 cases: 0, 1" in other_references.err


def test_extract_writes_a_row_a_report(cli, write, tmp_path):
    reports = write("ours.csv", TRUTH.format(2))

    assert cli("extract", reports, "--out", tmp_path / "findings.csv", "--spans").status == 0

    findings = pd.read_csv(tmp_path / "findings.csv")
    assert findings[["subtype", "her2"]].to_numpy().tolist() == [["IDC", "negative"]] * 12
    assert "ductal" in findings["subtype_text"][0]


def test_score_needs_no_heavy_library_and_no_download(write):
    command = [sys.executable, "-X", "importtime", "-m", "icl_eval", "score", write("a.csv", "x")]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "transformers", "faiss"}
