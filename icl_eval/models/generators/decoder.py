"""What training and beam search ask of a decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True, slots=True)
class Context:
    """What a decoder keeps of the slides: a row a slide, however many beams each has."""

    keys_and_values: Sequence[tuple[Tensor, Tensor]]
    present: Tensor | None  # False at padding.

    def take(self, slides: Tensor) -> "Context":
        kept = [(keys[slides], values[slides]) for keys, values in self.keys_and_values]
        return Context(kept, None if self.present is None else self.present[slides])


State = list[Tensor]  # What it keeps of the words so far: in each tensor, a row a beam.


@dataclass(frozen=True, slots=True)
class Read:
    """A batch of slides that has been read, and of which nothing is written yet."""

    context: Context
    state: State
    slides: int


class Decoder(nn.Module):
    def start(self, patches: Tensor, present: Tensor | None) -> Read:
        raise NotImplementedError

    def forward(self, tokens: Tensor, context: Context, state: State) -> tuple[Tensor, State]:
        """Logits after each token. Give whole reports at the start, or one token at a time."""
        raise NotImplementedError
