"""Mem-Transformer's parts, after R2Gen: a relational memory, and norms that it conditions."""

import torch
from torch import Tensor, nn

from icl_eval.models.generators.attention import Attention

SLOTS = 3


class RelationalMemory(nn.Module):
    """At each word the slots attend to themselves and the word, and gates let the result in."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = Attention(width, heads)
        self.refine = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.word_gates = nn.Linear(width, 2 * width)
        self.slot_gates = nn.Linear(width, 2 * width)

    def blank(self, patches: Tensor) -> Tensor:
        slides, _, width = patches.shape
        return torch.eye(SLOTS, width, device=patches.device).expand(slides, -1, -1)

    def forward(self, words: Tensor, slots: Tensor) -> Tensor:
        """The slots after each word: rows x words x slots x width."""
        steps = []
        for word, gates in zip(words.split(1, 1), self.word_gates(words).split(1, 1), strict=True):
            seen = self.attention.keys_and_values(torch.cat([slots, word], dim=1))
            proposed = slots + self.attention(slots, *seen)
            proposed = proposed + self.refine(proposed)
            admit, keep = (gates + self.slot_gates(slots.tanh())).sigmoid().chunk(2, dim=-1)
            slots = admit * proposed.tanh() + keep * slots
            steps.append(slots)
        return torch.stack(steps, dim=1)


class MemoryNorm(nn.Module):
    """A layer norm whose scale and shift the memory moves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.scale, self.shift = (
            nn.Sequential(nn.Linear(SLOTS * width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(2)
        )

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        slots = memory.flatten(-2)
        normed: Tensor = self.norm(x) * (1 + self.scale(slots)) + self.shift(slots)
        return normed
