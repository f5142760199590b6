"""How many requests are in flight."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition


class Gate:
    """Requests that overfilled a server's cache together would do so again if retried together."""

    def __init__(self, width: int) -> None:
        self._width, self._inside = width, 0
        self._changed = Condition()

    @contextmanager
    def enter(self) -> Iterator[Callable[[], None]]:
        """Yields a function that halves the width: once, however many fail side by side."""
        with self._changed:
            self._changed.wait_for(lambda: self._inside < self._width)
            self._inside += 1
            half = max(1, self._width // 2)

        def narrow() -> None:
            with self._changed:
                self._width = min(self._width, half)

        try:
            yield narrow
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()
