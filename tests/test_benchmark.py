"""The benchmark, built from generated repositories. Nothing here reaches a network."""

import csv
import hashlib
import runpy
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import icl_eval
from icl_eval.benchmark import building
from icl_eval.benchmark.git import open_snapshot
from icl_eval.benchmark.sources import FEATURES, REPORTS
from icl_eval.benchmark.tracks import TRACKS, draw_splits
from tests.cohorts import Echo
from tests.repositories import (
    EMBEDDINGS,
    as_options,
    commit,
    generated_cases,
    git,
    write_repositories,
)

EXPERIMENTS = Path(__file__).parents[1] / "experiments" / "tcga"
ROWS, BAGS = generated_cases()


@pytest.fixture
def clones(tmp_path):
    return write_repositories(tmp_path, ROWS, BAGS)


def as_urls(clones):
    return clones | {name: clones[name].as_uri() for name in ("features_repo", "reports_repo")}


def build(folder, options):
    features, reports = (
        replace(s, repository=str(options[f"{s.part}_repo"]), commit=options[f"{s.part}_commit"])
        for s in (FEATURES, REPORTS)
    )
    building.build(folder, features, reports)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def spoil(clones, row):
    """As HIPT's later commits are."""
    file = clones["features_repo"] / EMBEDDINGS / f"{row['id']}.pt"
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    return commit(clones["features_repo"])


def test_one_command_builds_the_given_commit_and_scores_both_tracks(clones, tmp_path, cli):
    spoil(clones, ROWS[0])
    out = tmp_path / "out"

    done = cli("benchmark", "--out", out, *as_options(as_urls(clones)))

    assert done.status == 0, done.err
    assert "non-commercial" in done.err
    assert all(text in done.out for text in ("Patients apart", "Hospitals apart", "copy-nearest"))
    assert read_csv(out / "data" / "reports.csv") == ROWS
    saved = {file.stem: np.load(file) for file in (out / "data" / "bags").iterdir()}
    np.testing.assert_equal(saved, BAGS)
    for track in TRACKS:  # The experiment files say the same as the command.
        ours = icl_eval.load_run(out / "runs" / track)
        assert "not the benchmark's own" in ours.scores.notes[0]
        again = icl_eval.run_experiment(shutil.copy(EXPERIMENTS / f"{track}.yaml", out), out=None)
        assert again.table().equals(ours.table())


def test_a_finished_folder_needs_no_repository(clones, tmp_path):
    build(tmp_path / "out" / "data", clones)
    for name in ("features_repo", "reports_repo"):
        shutil.rmtree(clones[name])

    results = icl_eval.run_benchmark(tmp_path / "out", **clones)

    assert results["hospitals"].table().same_hospital.max() == 0


def test_an_interrupted_build_fetches_only_the_rest(clones, tmp_path, monkeypatch):
    converted, convert = [], building._convert

    def interrupted(content, tensor, bag):
        converted.append(bag.stem)
        if len(converted) == 8:
            raise KeyboardInterrupt
        convert(content, tensor, bag)

    monkeypatch.setattr(building, "_convert", interrupted)
    monkeypatch.setattr(building, "SLIDES_AT_ONCE", 10)
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "data", as_urls(clones))
    build(tmp_path / "data", as_urls(clones))

    assert converted == [row["id"] for row in (*ROWS[:8], *ROWS[7:])]
    assert read_csv(tmp_path / "data" / "reports.csv") == ROWS


@pytest.mark.parametrize(("filters", "downloaded"), [("true", 2), ("false", len(ROWS) + 6)])
def test_only_the_files_read_are_downloaded_where_the_server_can(clones, filters, downloaded):
    hipt = clones["features_repo"]
    git(hipt, "config", "uploadpack.allowFilter", filters)
    paths = [f"{EMBEDDINGS}/{row['id']}.pt" for row in ROWS[:2]]

    with open_snapshot(hipt.as_uri(), "HEAD") as snapshot:
        assert snapshot.read(paths) == [(hipt / path).read_bytes() for path in paths]
        held = git(snapshot.repository, "cat-file", "--batch-all-objects", "--batch-check")

    assert held.count(" blob ") == downloaded


def test_wrong_sources_are_refused_with_the_fix(clones, tmp_path):
    def refusal(folder="new", **changes):
        with pytest.raises(icl_eval.InputError) as caught:
            build(tmp_path / folder, clones | changes)
        return str(caught.value)

    swapped = {"features_repo": clones["reports_repo"], "features_commit": "HEAD"}
    assert "a copy of HIPT" in refusal(**swapped)
    swapped = {"reports_repo": clones["features_repo"], "reports_commit": "HEAD"}
    assert "a copy of PathRep-Bench" in refusal(**swapped)
    assert "--features-commit" in refusal(features_commit=FEATURES.commit)
    assert "--reports-repo" in refusal(reports_repo=tmp_path / "absent")
    later = spoil(clones, ROWS[3])
    assert "a Git LFS pointer" in refusal("mixed", features_commit=later)
    assert "not from these commits" in refusal("mixed")


def test_the_real_cases_come_back_byte_for_byte_with_their_fixed_splits(
    real_data, tmp_path, monkeypatch
):
    original = real_data / "pan-cancer" / "reports.csv"
    rows = read_csv(original)
    # The bags' values are tested above. Here one small file stands under every name.
    monkeypatch.setattr("torch.save", lambda _, path: path.write_bytes(b""))
    monkeypatch.setattr(building, "_convert", lambda *_: None)
    bags = dict.fromkeys((row["id"] for row in rows), np.ones((1, 8)))

    build(tmp_path / "data", write_repositories(tmp_path, rows, bags))

    assert (tmp_path / "data" / "reports.csv").read_bytes() == original.read_bytes()
    assert building.is_published(tmp_path / "data")
    # Every published number rests on these splits, so they may never move.
    digests = [hashlib.sha256((tmp_path / "data" / f"{t}.csv").read_bytes()) for t in TRACKS]
    assert [each.hexdigest()[:12] for each in digests] == ["235ffa4d7957", "d98962477300"]
    hospitals = read_csv(tmp_path / "data" / "hospitals.csv")
    assert len({(row["id"][5:7], row["split"]) for row in hospitals}) == 366


def test_a_hospital_stays_whole_and_a_tiny_cohort_still_has_a_test_split():
    cases = [
        icl_eval.Case(id=f"s{n}", report="", patient=f"p{n}", hospital=f"h{n % 4}", category=kind)
        for n, kind in enumerate("aabbbbaa")
    ]
    splits = draw_splits(cases, "hospital")

    assert len({(case.hospital, splits[case.id]) for case in cases}) == 4
    assert Counter(splits.values())["test"] == 2


def test_the_results_page_takes_more_rows_but_only_from_their_own_track(clones, tmp_path):
    folder = tmp_path / "experiments" / "tcga"
    build(folder / "data", clones)
    for name in ("results.py", "patients.yaml", "hospitals.yaml"):
        shutil.copy(EXPERIMENTS / name, folder)
    run = icl_eval.run_experiment(
        folder / "patients.yaml", model=Echo(), k=[0, 2], select=["random"], metrics=["bleu"]
    )
    section = runpy.run_path(str(folder / "results.py"))["section"]

    lines = [line for line in section("patients", [str(run.folder)]) if "`echo/k2`" in line]

    assert f"| {run.scores['echo/k2'].metrics['bleu4'].value:.3f} (" in lines[0]
    assert "patients.yaml --model echo --k 2 --select random`" in lines[0]
    own, nearest = (run.scores[arm].metrics["bleu4"].value for arm in ("echo/k2", "copy-nearest"))
    assert f"| {own / nearest:.2f} and " in lines[1]
    gain = own - run.scores["echo/k0"].metrics["bleu4"].value
    assert lines[2].startswith(f"| `echo/k2` | `echo/k0` | {gain:+.3f} (")
    with pytest.raises(icl_eval.InputError, match=r"not a run of hospitals\.yaml"):
        list(section("hospitals", [str(run.folder)]))
