"""One thing that a report states, and where."""

from typing import NamedTuple

Span = tuple[int, int]


class Finding(NamedTuple):
    value: str
    span: Span  # text[start:end] of the original report.
    hedged: bool = False  # Only suspected: 'suspicious for', 'cannot be excluded'.
