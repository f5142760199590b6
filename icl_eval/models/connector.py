"""PathGenIC's connector: a bag of patch features in, a fixed number of tokens out."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from icl_eval.models.standardise import Standardise

FEED_FORWARD_FACTOR = 4


class Connector(nn.Module):
    def __init__(
        self,
        *,
        feature_width: int,
        width: int,
        out_width: int,
        tokens: int,
        layers: int,
        heads: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.out_width = out_width
        self.standardise = Standardise(feature_width)
        self.widen = nn.Identity() if width == feature_width else nn.Linear(feature_width, width)
        self.queries = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.blocks = nn.ModuleList(_Block(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.projector = nn.Sequential(
            nn.Linear(width, out_width), nn.GELU(), nn.Linear(out_width, out_width)
        )

    def forward(self, patches: torch.Tensor, chosen: torch.Tensor | None = None) -> Any:
        """A token for each query, or each chosen one. One slide at a time, so none is padded."""
        queries = self.queries if chosen is None else self.queries[chosen]
        tokens = len(queries)
        hidden = torch.cat([queries, self.widen(self.standardise(patches))])
        for block in self.blocks:
            # Only the queries leave the last block, so the patches need no update there.
            hidden = block(hidden, tokens if block is self.blocks[-1] else len(hidden))
        return self.projector(self.norm(hidden))


class _Block(nn.Module):
    """Dropout is on the residual branches: on attention weights it would rule out fused kernels."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, FEED_FORWARD_FACTOR * width),
            nn.GELU(),
            nn.Linear(FEED_FORWARD_FACTOR * width, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: torch.Tensor, kept: int) -> Any:
        normed = self.attention_norm(hidden)
        parts = (self.query(normed[:kept]), *self.key_value(normed).chunk(2, dim=-1))
        query, key, value = (p.unflatten(-1, (self.heads, -1)).transpose(0, 1)[None] for p in parts)
        attended = scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        hidden = hidden[:kept] + self.dropout(self.out(attended))
        return hidden + self.dropout(self.feed_forward(hidden))
