"""The transformer behind MI-Gen, the vanilla Transformer and Mem-Transformer, norms first."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from icl_eval.models.dropout import Dropout
from icl_eval.models.generators.attention import Attention
from icl_eval.models.generators.decoder import Context, Decoder, Read, State
from icl_eval.models.generators.design import Design
from icl_eval.models.generators.memory import MemoryNorm, RelationalMemory
from icl_eval.models.generators.position import PositionAware


def feed_forward(design: Design) -> nn.Module:
    return nn.Sequential(
        nn.Linear(design.width, design.feed_forward),
        nn.ReLU(),
        Dropout(design.dropout),
        nn.Linear(design.feed_forward, design.width),
    )


class EncoderLayer(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.attention = Attention(design.width, design.heads)
        self.feed_forward = feed_forward(design)
        self.norms = nn.ModuleList(nn.LayerNorm(design.width) for _ in range(2))
        self.dropout = Dropout(design.dropout)

    def forward(self, x: Tensor, sizes: Sequence[int]) -> Tensor:
        mixed: Tensor = self.dropout(self.attention.within(self.norms[0](x), sizes))
        x = x + mixed
        change: Tensor = self.dropout(self.feed_forward(self.norms[1](x)))
        return x + change


class Encoder(nn.Module):
    """Takes bags one after another. Without PAM, the order of patches means nothing to it."""

    def __init__(self, design: Design, *, position_aware: bool, checkpointing: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(design) for _ in range(design.layers))
        branches = design.layers if position_aware else 0
        self.positions = nn.ModuleList(PositionAware(design.width) for _ in range(branches))
        self.norm = nn.LayerNorm(design.width)
        self._checkpointing = checkpointing

    def forward(self, x: Tensor, sizes: Sequence[int]) -> Tensor:
        branches = []
        for number, layer in enumerate(self.layers):
            again = self._checkpointing and self.training
            x = checkpoint(layer, x, sizes, use_reentrant=False) if again else layer(x, sizes)
            if self.positions:
                branches.append(self.positions[number](self.norm(x), sizes))
        encoded: Tensor = sum(branches[1:], branches[0]) if branches else self.norm(x)
        return encoded


class DecoderLayer(nn.Module):
    def __init__(self, design: Design, *, remembers: bool) -> None:
        super().__init__()
        self.to_words = Attention(design.width, design.heads)
        self.to_patches = Attention(design.width, design.heads)
        self.feed_forward = feed_forward(design)
        norm = MemoryNorm if remembers else nn.LayerNorm
        self.norms = nn.ModuleList(norm(design.width) for _ in range(3))
        self.dropout = Dropout(design.dropout)

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None,
        patches: tuple[Tensor, Tensor],
        present: Tensor | None,
        past: State,
    ) -> tuple[Tensor, State]:
        def norm(number: int, x: Tensor) -> Tensor:
            normed: Tensor = self.norms[number](*([x] if memory is None else [x, memory]))
            return normed

        normed = norm(0, x)
        words = list(self.to_words.keys_and_values(normed))
        if past:
            words = [torch.cat(pair, dim=2) for pair in zip(past, words, strict=True)]
        x = x + self.dropout(self.to_words(normed, *words, causal=not past))
        x = x + self.dropout(self.to_patches(norm(1, x), *patches, present=present))
        return x + self.dropout(self.feed_forward(norm(2, x))), words


class TransformerDecoder(Decoder):
    """Its state is the relational memory, if it has one, then each layer's keys and values."""

    def __init__(self, design: Design, words: int, *, remembers: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, design.width)
        nn.init.normal_(self.embedding.weight, std=design.width**-0.5)
        self.memory = RelationalMemory(design.width, design.heads) if remembers else None
        self.layers = nn.ModuleList(
            DecoderLayer(design, remembers=remembers) for _ in range(design.layers)
        )
        self.dropout = Dropout(design.dropout)
        self.norm = nn.LayerNorm(design.width)
        self.output = nn.Linear(design.width, words)

    def start(self, patches: Tensor, present: Tensor | None) -> Read:
        layers = (layer for layer in self.layers if isinstance(layer, DecoderLayer))
        context = Context([layer.to_patches.keys_and_values(patches) for layer in layers], present)
        return Read(context, [self.memory.blank(patches)] if self.memory else [], len(patches))

    def forward(self, tokens: Tensor, context: Context, state: State) -> tuple[Tensor, State]:
        past = state[1:] if self.memory else state
        first = past[0].shape[2] if past else 0
        x = self.embedding(tokens) * math.sqrt(self.embedding.embedding_dim)
        x = self.dropout(x + _sinusoids(first, x))
        memory = self.memory(x, state[0]) if self.memory else None
        state = [] if memory is None else [memory[:, -1]]
        for number, layer in enumerate(self.layers):
            patches, own = context.keys_and_values[number], past[2 * number : 2 * number + 2]
            x, words = layer(x, memory, patches, context.present, own)
            state += words
        return self.output(self.norm(x)), state


def _sinusoids(first: int, x: Tensor) -> Tensor:
    _, length, width = x.shape
    places = torch.arange(first, first + length, device=x.device)
    angles = places[:, None] * 1e4 ** -(torch.arange(0, width, 2, device=x.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]
