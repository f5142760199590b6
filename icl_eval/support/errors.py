"""The two ways in which input can be wrong."""

from collections.abc import Iterable


class InputError(ValueError):
    """The job cannot go on. The message names the file, the row or slide, and the fix."""


class CaseError(InputError):
    """One case cannot be processed. A job over many cases records it and goes on."""


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names for a message: 'a, b, c and 12 more'."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """'1 case', '3 cases'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def install_line(extra: str) -> str:
    """By path, since the project's name would fetch whatever a package index has under it."""
    return f'In your clone of the project, run: pip install ".[{extra}]"'


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that none reaches the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
