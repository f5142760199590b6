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
BURST_SECONDS = 1  # Results that come closer than this were made together.
ENOUGH_STEPS, ENOUGH_SHARE = 16, 0.2  # Either makes a pace worth showing.
log = logging.getLogger(__name__)


class TimeLeft:
    """Goes by the pace since the first result. The wait for that one is mostly start-up, and the
    early work of others that are in flight."""

    def __init__(self, total: float) -> None:
        self.total, self.done = total, 0.0
        self._first: float | None = None
        self._latest = 0.0
        self._seconds_a_step: float | None = None

    def advance(self, steps: float, now: float) -> None:
        if self._first is None:
            self._first = self._latest = now
        elif now - self._latest >= BURST_SECONDS:  # From the start of a burst to that of another.
            self._latest = now
            if self.done >= min(ENOUGH_STEPS, ENOUGH_SHARE * self.total) > 0:
                self._seconds_a_step = (now - self._first) / self.done
        self.done += steps

    def __str__(self) -> str:
        if self._seconds_a_step is None:
            return "time left not known yet"
        seconds = self._seconds_a_step * max(self.total - self.done, 0)
        return f"{timedelta(seconds=round(seconds))} left"


@contextmanager
def progress(
    description: str, total: int, *, clock: Callable[[], float] = time.monotonic
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. Where there is no terminal, log a line at times."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[left]}", style="progress.remaining"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not live or total == 0,
    )
    left, logged = TimeLeft(total), clock()
    task = bar.add_task(description, total=total, left=left)

    def advance(steps: float) -> None:
        nonlocal logged
        if not steps:
            return
        now = clock()
        left.advance(steps, now)
        bar.advance(task, steps)
        if not live and left.done < total and now - logged >= LOG_EVERY_SECONDS:
            logged = now
            log.info("%s: %d/%d, %s", description, left.done, total, left)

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
