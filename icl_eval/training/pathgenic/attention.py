"""Causal attention as plain products, for training on CPUs where the fused kernel is slower."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from icl_eval.support.kernels import products_beat_fused_attention

NAME = "icl_eval_causal_products"
BLOCK = 128  # Queries at a time. Each block skips the keys after it.
LONGEST = 2048  # The backward pass keeps every score, which the fused kernel does not.


def use_causal_products(config: Any, device: torch.device, dtype: torch.dtype) -> None:
    if config._attn_implementation == "sdpa" and products_beat_fused_attention(device, dtype):
        config._attn_implementation = NAME


def causal_products(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Takes rows x heads x tokens x width, and gives tokens before heads."""
    rows, heads, tokens, width = query.shape
    group = heads // key.shape[1]
    # Query heads that share a key head are folded into the token axis, so keys are not repeated.
    queries = query.unflatten(1, (-1, group)).flatten(0, 1)
    keys, values = key.flatten(0, 1), value.flatten(0, 1)
    future = query.new_full((tokens, tokens), -math.inf).triu(1)
    blocks = []
    for start, block in zip(range(0, tokens, BLOCK), queries.split(BLOCK, dim=2), strict=True):
        end = start + block.shape[2]
        scores = torch.baddbmm(
            future[start:end, :end].repeat(group, 1),
            block.flatten(1, 2),
            keys[:, :end].mT,
            alpha=scale or width**-0.5,
        )
        blocks.append((scores.softmax(dim=-1) @ values[:, :end]).unflatten(1, (group, -1)))
    return torch.cat(blocks, dim=2).view(rows, heads, tokens, -1).transpose(1, 2).contiguous()


def _attention(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    plain = attention_mask is None and not options.get("dropout") and "position_bias" not in options
    if not plain or not query.shape[2] == key.shape[2] <= LONGEST:
        return sdpa_attention_forward(layer, query, key, value, attention_mask, **options)
    query, key = query.to(value.dtype), key.to(value.dtype)
    return causal_products(query, key, value, options.get("scaling")), None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
