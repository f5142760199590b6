import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bags import finding_bags

HERE = Path(__file__).parent


def python(*words):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, *words], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="It forks after importing torch.")
def test_processes_that_exit_straight_after_a_gather_do_not_abort():
    done = python(HERE / "exiting_pairs.py")

    assert set(done.stdout.split()) == {"0"}, done.stderr


def test_no_process_returns_before_the_results_are_written(tmp_path):
    sources = finding_bags(tmp_path, cases=(9, 2, 2)).sources
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = [HERE / "slow_writer.py", sources.reports, sources.features, tmp_path]

    python(*torchrun, "--nproc-per-node=2", *script)

    seen = {path.stem: path.read_text() for path in tmp_path.glob("*.seen")}
    files = ["model.safetensors", "index.json", "report.html"]
    assert seen == {f"{name}-{rank}": "True" for name in files for rank in (0, 1)}
