"""Progress bars with time left, on standard error."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

T = TypeVar("T")
R = TypeVar("R")
LOG_EVERY_SECONDS = 30
log = logging.getLogger(__name__)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. Where there is no terminal, log a line at times."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=3600,  # Batches finish in bursts, minutes apart.
        disable=not live or total == 0,
    )
    task = bar.add_task(description, total=total)
    started = logged = time.monotonic()
    done = 0.0

    def advance(steps: float) -> None:
        nonlocal done, logged
        done += steps
        bar.advance(task, steps)
        now = time.monotonic()
        if not live and 0 < done < total and now - logged >= LOG_EVERY_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            log.info("%s: %d/%d, %s left", description, done, total, left)

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance


def track(items: Collection[T], description: str) -> Iterator[T]:
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def map_in_threads(
    function: Callable[[T], R], items: Collection[T], description: str, *, threads: int
) -> list[R]:
    """Each item's result, in order."""
    results = []
    with progress(description, len(items)) as advance, ThreadPoolExecutor(threads) as pool:
        for result in pool.map(function, items):
            results.append(result)
            advance(1)
    return results
