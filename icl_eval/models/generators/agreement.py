"""Draws beam search towards the wording that a slide's example reports agree on.

A word earns a reward for each phrase of one to four words that it completes, in proportion to the
share of the examples that hold that phrase. As in BLEU, an example pays for a phrase only as often
as it holds it, so repeating earns nothing.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from icl_eval.models.generators.vocabulary import END, START

LONGEST = 4  # Words in a phrase, as in BLEU-4.
ANY_WORD = 1 / 3  # What every word earns, since beam search alone stops short.
Report = Sequence[int]


class Agreement:
    """Its tensors run over slides, beams and the places of a slide's examples, laid end to end."""

    def __init__(self, examples: Sequence[Sequence[Report]], weight: float, device: torch.device):
        own = [[[START, *(word for word in r if word != END)] for r in each] for each in examples]
        tables = [
            torch.tensor([row for r in each or [[START]] for row in _table(r)]) for each in own
        ]
        table = pad_sequence(tables, batch_first=True, padding_value=START).to(device).mT
        self._words = table[:, :1].contiguous()
        # For each length of phrase: how often a beam must first write the one that ends here.
        self._waits = table[:, None, 1:].to(torch.int16).contiguous()
        self._matched = (self._words == START).to(torch.int8)  # Words in a row, ending here.
        self._shorter = torch.arange(LONGEST, dtype=torch.int8, device=device)[:, None]
        self._weight = weight
        self._counts = torch.tensor([max(1, len(each)) for each in own], device=device)
        # Rewards end at the examples' mean length: more words would only ramble.
        lengths = [fmean(map(len, each)) if each else 0.0 for each in own]
        self.lengths = torch.tensor(lengths, device=device)

    def rewards(self, chances: Tensor, length: int) -> Tensor:
        """For each word that could come next, in the shape of `chances`: a row a beam."""
        before = pad(self._matched[..., :-1], (1, 0))
        paid = (before[:, :, None] >= self._shorter) & (self._waits == 0)
        phrases = paid.sum(dim=2, dtype=chances.dtype)
        totals = chances.new_zeros(*phrases.shape[:2], chances.shape[1])
        totals.scatter_add_(2, self._words.expand_as(phrases), phrases)
        rewards = self._weight * (totals / self._counts[:, None, None] + ANY_WORD)
        return (rewards * (length < self.lengths)[:, None, None]).flatten(0, 1)

    def advance(self, slides: Tensor, parents: Tensor, words: Tensor) -> None:
        """Keep `slides`. Each of their beams is one of the rows `parents`, and one more word."""
        self._words, self._counts = self._words[slides], self._counts[slides]
        self.lengths = self.lengths[slides]
        before = pad(self._matched.flatten(0, 1)[parents][..., :-1], (1, 0))
        self._matched = (before + 1).clamp(max=LONGEST) * (self._words == words[..., None])
        written = self._matched[:, :, None] > self._shorter
        self._waits = self._waits.flatten(0, 1)[parents] - written.to(torch.int16)


def _table(report: Report) -> list[list[int]]:
    """Each word, then for each length how often the phrase that it ends has come before."""
    seen: Counter[tuple[int, ...]] = Counter()
    rows = []
    for end, word in enumerate(report, start=1):
        phrases = [(n, *report[max(0, end - n) : end]) for n in range(1, LONGEST + 1)]
        rows.append([word, *(seen[phrase] for phrase in phrases)])
        seen.update(phrases)
    return rows
