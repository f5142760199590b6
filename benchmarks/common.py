"""What the benchmarks share: the real data's place, a clock, and a child process's peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("ICL_EVAL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def measure_process(*arguments, **environment):
    """The seconds and peak megabytes of `python ARGUMENTS`."""
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | environment,
    )
    seconds, (_, status, usage) = timed(lambda: os.wait4(child.pid, 0))
    if status:
        sys.exit(f"Failed: {arguments}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
