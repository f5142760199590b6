"""One thing that a report states, and where."""

from dataclasses import dataclass

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Finding:
    value: str
    span: Span  # text[start:end] of the original report.
    hedged: bool = False  # Only suspected: 'suspicious for', 'cannot be excluded'.
