"""Prompt lookup: guesses that the text goes on as it did the last time it read this way.

Models copy from their examples, so guesses often hold, and one pass checks many of them.
"""

from collections.abc import Iterable

# A longer match earns a longer guess: (tokens matched, tokens guessed).
# With the last token, they fill the shapes to which attention is rounded.
GUESSES = ((24, 23), (12, 15), (6, 7), (3, 3), (2, 1))


class Drafter:
    def __init__(self, tokens: Iterable[int]) -> None:
        self._text = ""  # A character a token, so that `rfind` does the search.
        self.extend(tokens)

    def extend(self, tokens: Iterable[int]) -> None:
        self._text += "".join(map(chr, tokens))

    def guess(self, most: int) -> list[int]:
        for matched, guessed in GUESSES:
            at = self._text.rfind(self._text[-matched:], 0, len(self._text) - 1)
            if at >= 0:
                following = self._text[at + matched : at + matched + guessed]
                # A match close to the end is a loop, which is guessed to go round again.
                return list(map(ord, (following * guessed)[: min(guessed, most)]))
        return []
