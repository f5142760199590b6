"""Keeps Python's cycle collector from searching a large cohort's records again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 50_000  # Between two collections. Python's 700 costs a tenth of a large run's time.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Also a decorator. It is for work that makes many small records and few cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], NEW_OBJECTS))  # 0 means never.
    try:
        yield
    finally:
        gc.set_threshold(*usual)
