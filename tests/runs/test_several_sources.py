"""Several runs and prediction files in one table."""

import json

import pytest

import icl_eval
from tests.cohorts import Echo, copier, rows_of, write_cohort, write_csv

METRICS = "bleu4,rouge_l"
EXPORT = ["--export", "paper", "--metrics", METRICS]


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_cohort(tmp_path, cases=24, slides_a_patient=2)
    icl_eval.evaluate(data, model=copier, k=[0, 1], metrics=METRICS, out="runs/a")
    icl_eval.evaluate(
        data, model=[copier, Echo()], k=1, exclude="hospital", metrics=METRICS, out="runs/b"
    )
    rows = [
        {"id": r["id"], "prediction": "Colon.", "reference": r["report"]} for r in rows_of(24, 2)
    ]
    write_csv(tmp_path / "theirs.csv", rows)
    return ["runs/a", "runs/b", "theirs.csv"]


def test_score_gives_each_arm_the_numbers_that_it_has_alone(sources, cli, tmp_path):
    done = cli("score", *sources, "--json", *EXPORT)
    joined = json.loads(done.out)
    arms = {arm["arm"]: arm["metrics"] for arm in joined["arms"]}
    pairs = {(one["arm"], one["baseline"], one["kind"]) for one in joined["comparisons"]}

    assert joined["patients"] == 12  # The file names none, and takes the runs'.
    for run in "ab":
        for arm in icl_eval.load_run(f"runs/{run}").scores.to_dict()["arms"]:
            for key, estimate in arm["metrics"].items():
                assert arms[f"{run}:{arm['arm']}"][key] == pytest.approx(estimate)
    assert {
        ("b:copier/k1", "a:copier/k1", "run"),
        ("b:copier/k1", "b:copy-nearest", "copy-nearest"),
        ("theirs", "a:copier/k1", "system"),
    } < pairs
    assert "b:echo/k1" in (tmp_path / "paper" / "scores.md").read_text()
    assert (tmp_path / "paper" / "bleu4.svg").exists()


def test_report_writes_one_page_and_leaves_the_runs_alone(sources, cli, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "runs").rglob("*.*")}

    assert cli("report", *sources, "--out", "all.html", *EXPORT).status == 0
    assert cli("report", *sources, "--out", "runs/a/report.html").status == 2
    assert cli("report", "theirs.csv", "--out", "theirs.csv").status == 2
    assert all(name in (tmp_path / "all.html").read_text() for name in ("a:copier/k0", "theirs"))
    assert {path: path.read_bytes() for path in before} == before


def test_compare_takes_several_sides_or_whole_runs(sources, cli):
    several = icl_eval.compare(
        "runs/a:copier/k1", "runs/b:copier/k1", "theirs.csv", metrics=METRICS
    ).table()
    two = icl_eval.compare("runs/a:copier/k1", "theirs.csv", metrics=METRICS).table()
    whole = icl_eval.compare("runs/a", "runs/b", metrics=METRICS)

    assert list(several.query("arm == 'theirs.csv'").difference) == list(two.difference)
    assert (several.query("arm == 'theirs.csv'").p.to_numpy() >= two.p.to_numpy()).all()
    assert ("runs/b:copier/k1", "runs/a:copier/k1") in {
        (o.arm, o.baseline) for o in whole.comparisons
    }
    assert "runs/b:oracle" in cli("compare", "runs/a", "runs/b", *EXPORT).out
    assert icl_eval.compare("runs/a:random-same-hospital", "runs/a:oracle").n == 24
