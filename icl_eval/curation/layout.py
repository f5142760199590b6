"""Puts a page's phrases into lines, so that a form's answer follows its question."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Phrase:
    """Points are x + yj, with y growing down the page; dividing by a direction turns them."""

    text: str
    start: complex  # The two ends of its middle line.
    end: complex
    height: float


def lines_of(phrases: Sequence[Phrase]) -> list[list[Phrase]]:
    """From the top, each from the left, in the direction that most of the text runs."""
    across = sum(phrase.end - phrase.start for phrase in phrases) or 1  # Scans are seldom straight.

    def middle(phrase: Phrase) -> complex:
        return (phrase.start + phrase.end) / 2 * abs(across) / across

    lines: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: middle(phrase).imag):
        first = lines[-1][0] if lines else None
        if first and (middle(phrase) - middle(first)).imag < min(phrase.height, first.height) / 2:
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return [sorted(line, key=lambda phrase: (phrase.start / across).real) for line in lines]


def text_of(lines: Sequence[Sequence[Phrase]]) -> str:
    return "\n".join(" ".join(phrase.text for phrase in line) for line in lines)
