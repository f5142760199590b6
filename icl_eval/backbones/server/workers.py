"""Runs lanes on threads, and hands over every reply received, however the run ends."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from threading import Event, Thread, current_thread, main_thread

from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.backbones.server.lanes import Lanes

GRACE_SECONDS = 10.0  # After Ctrl-C, for replies that are on their way and already paid for.
Result = Generation | Failure
log = logging.getLogger(__name__)


def run_lanes(
    lanes: Lanes, ask: Callable[[Request], Result | None], concurrency: int, stop: Event
) -> Iterator[Result]:
    """An error or Ctrl-C sets `stop`, and is raised after the last result."""
    events: SimpleQueue[Result | BaseException | None] = SimpleQueue()  # None: a worker is done.

    def work() -> None:
        try:
            for request in lanes.follow():
                if (result := ask(request)) is None:
                    break
                events.put(result)
        except Exception as error:
            stop.set()
            events.put(error)
        finally:
            events.put(None)

    working = min(concurrency, lanes.size)
    ending: BaseException | None = None
    deadline: float | None = None
    try:
        with _ctrl_c_calls(lambda: events.put(KeyboardInterrupt())):
            for _ in range(working):
                Thread(target=work, daemon=True).start()  # A hung server must not block the exit.
            while working or not events.empty():
                try:
                    event = events.get(timeout=deadline and max(0, deadline - time.monotonic()))
                except Empty:
                    break
                if event is None:
                    working -= 1
                elif isinstance(event, KeyboardInterrupt):
                    stop.set()
                    if deadline is None:
                        log.warning("Waiting for replies on their way. Ctrl-C again stops now.")
                    ending, deadline = event, time.monotonic() + (0 if deadline else GRACE_SECONDS)
                elif isinstance(event, BaseException):
                    ending = ending or event
                else:
                    yield event
    finally:
        stop.set()
    if ending is not None:
        raise ending


@contextmanager
def _ctrl_c_calls(handler: Callable[[], None]) -> Iterator[None]:
    """Raised as usual, KeyboardInterrupt could strike the caller while it saves a reply."""
    usual = signal.default_int_handler
    if current_thread() is not main_thread() or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
