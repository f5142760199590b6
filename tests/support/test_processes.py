import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from icl_eval.support.errors import InputError
from icl_eval.support.processes import processes
from tests.bags import finding_bags
from tests.launching import TORCHRUN

HERE = Path(__file__).parent


def run(*words):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        words,
        env=environment,
        cwd=HERE.parents[1],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="It forks after importing torch.")
def test_processes_that_exit_straight_after_a_gather_do_not_abort():
    done = run(sys.executable, HERE / "exiting_pairs.py")

    assert set(done.stdout.split()) == {"0"}, done.stderr
    assert "Traceback" not in done.stderr


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What each of two processes met in launched_script.py."""
    out = tmp_path_factory.mktemp("launched")
    sources = finding_bags(out, cases=(9, 2, 2)).sources
    script = ["-m", "tests.support.launched_script", sources.reports, sources.features, out]
    run(*TORCHRUN, *script)
    return [json.loads((out / f"{rank}.json").read_text()) for rank in (0, 1)]


@pytest.mark.parametrize("file", ["model/model.safetensors", "index/index.json", "run/report.html"])
def test_no_process_returns_before_the_results_are_written(outcomes, file):
    assert [each[file] for each in outcomes] == [True, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mixed run", "differ in the precision or version of echo"),
        ("mixed training", "differ in precision"),
        ("generate", "without a launcher"),
        ("curate", "without a launcher"),
        ("dry run", "without a launcher"),
    ],
)
def test_every_process_refuses_what_they_cannot_share(outcomes, call, message):
    assert all(message in each[call] for each in outcomes)


def test_accelerate_set_up_for_one_of_several_processes_is_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("accelerate.PartialState", lambda **_: SimpleNamespace(num_processes=1))
    with pytest.raises(InputError, match="2 processes were launched"):
        processes.__wrapped__()
