"""Pairs of texts as integer arrays, so that numpy matches thousands of pairs at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise

import numpy as np

from icl_eval.metrics.statistics.totals import Integers

# Small enough for a batch's sorts to stay in the processor's cache.
BATCH_TOKENS = 40_000


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of different lengths, laid end to end."""

    values: Integers
    lengths: Integers

    @classmethod
    def of(cls, rows: Iterable[Iterable[int]]) -> "Ragged":
        values: list[int] = []
        ends = [0]
        for row in rows:
            values += row
            ends.append(len(values))
        return cls(np.array(values, dtype=np.int64), np.diff(ends))

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def owners(self) -> Integers:
        """The row of each value."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def take(self, rows: Integers) -> "Ragged":
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        return Ragged(self.values[np.arange(lengths.sum()) + np.repeat(shifts, lengths)], lengths)


class TokenPairs:
    """White-space tokens as indices into `words`. Each distinct text is split once."""

    def __init__(self, predictions: Sequence[str], references: Sequence[str]) -> None:
        texts, words = numbering(), numbering()
        self._predictions = np.array([texts[text] for text in predictions], dtype=np.int64)
        self._references = np.array([texts[text] for text in references], dtype=np.int64)
        self._texts = Ragged.of(map(words.__getitem__, text.split()) for text in texts)
        self.words = list(words)

    def batches(self) -> Iterator[tuple[Ragged, Ragged]]:
        """Predictions and their references, in order."""
        sizes = self._texts.lengths[self._predictions] + self._texts.lengths[self._references]
        breaks = np.flatnonzero(np.diff(np.cumsum(sizes) // BATCH_TOKENS)) + 1
        for start, stop in pairwise([0, *breaks, len(sizes)]):
            yield (
                self._texts.take(self._predictions[start:stop]),
                self._texts.take(self._references[start:stop]),
            )


def numbering() -> defaultdict[str, int]:
    """A mapping that gives each new key the next number."""
    return defaultdict(count().__next__)
