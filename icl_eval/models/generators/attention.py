"""Multi-head attention that never holds a whole attention matrix.

Attention weights get no dropout: on a CPU, asking torch for it silently selects the kernel that
holds the matrix, 1.6 GB a layer at 10,000 patches. Each sublayer's output is dropped instead.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

LONG = 1024  # Keys.
QUERIES_AT_ONCE = 256


class Attention(nn.Module):
    """Keys and values are made apart from their use, so that a decoder can keep them."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def keys_and_values(self, source: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self._split(self.key(source)), self._split(self.value(source))
        return keys.contiguous(), values.contiguous()

    def forward(
        self,
        x: Tensor,
        keys: Tensor,
        values: Tensor,
        *,
        present: Tensor | None = None,
        causal: bool = False,
    ) -> Tensor:
        """`x` may have several rows, such as beams, for each row of keys: they share it uncopied.

        `present` (rows x keys) is false at padding.
        """
        queries = self._split(self.query(x).reshape(len(keys), -1, x.shape[-1]))
        mixed = _attend(queries, keys, values, present=present, causal=causal)
        output: Tensor = self.output(mixed.transpose(1, 2).reshape(x.shape))
        return output

    def within(self, x: Tensor, sizes: Sequence[int]) -> Tensor:
        """`x` holds bags of these sizes, one after another. A patch attends to its own bag."""
        parts = (
            self._split(each(x)[None]).split(list(sizes), dim=2)
            for each in (self.query, self.key, self.value)
        )
        mixed = [
            _attend(queries, keys.contiguous(), values.contiguous()).transpose(1, 2)
            for queries, keys, values in zip(*parts, strict=True)
        ]
        output: Tensor = self.output(torch.cat(mixed, dim=1).view(x.shape))
        return output

    def _split(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:-1], self.heads, -1).transpose(1, 2)


def _attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    present: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    if present is None and not causal and _suits_blocks(keys):
        scaled = queries * queries.shape[-1] ** -0.5
        mixed: Tensor = BlockAttention.apply(scaled, keys, values)  # type: ignore[no-untyped-call]
        return mixed
    mask = None if present is None else present[:, None, None]
    attend = partial(functional.scaled_dot_product_attention, attn_mask=mask, is_causal=causal)
    on_cpu = keys.device.type == "cpu" and keys.dtype == torch.bfloat16
    if on_cpu and keys.requires_grad and keys.shape[2] < LONG:
        with torch.autocast("cpu", enabled=False):  # Its gradient is slower in bfloat16.
            return attend(queries.float(), keys.float(), values.float())
    return attend(queries, keys, values)


def _suits_blocks(keys: Tensor) -> bool:
    if keys.shape[2] < LONG or keys.dtype != torch.bfloat16:
        return False
    from icl_eval.support.kernels import products_beat_fused_attention  # It imports transformers.

    return products_beat_fused_attention(keys.device, keys.dtype)


class BlockAttention(torch.autograd.Function):
    """softmax(QK')V for a block of queries at a time, computed again on the way back.

    It is for processors whose bfloat16 instructions torch's fused kernel leaves unused.
    """

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        operands = [each.flatten(0, 1).contiguous() for each in (queries, keys, values)]
        context.save_for_backward(*operands)
        blocks = [
            (block @ key.mT).softmax(-1) @ value
            for query, key, value in zip(*operands, strict=True)
            for block in query.split(QUERIES_AT_ONCE)
        ]
        return torch.cat(blocks).view(queries.shape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        queries, keys, values = context.saved_tensors
        # Sums over many blocks would lose their small terms in bfloat16.
        sums = torch.promote_types(keys.dtype, torch.float32)
        to_queries, to_keys, to_values = (
            torch.zeros_like(each, dtype=sums) for each in (queries, keys, values)
        )
        for head, from_above in enumerate(gradient.flatten(0, 1).contiguous()):
            for start in range(0, len(from_above), QUERIES_AT_ONCE):
                rows = slice(start, start + QUERIES_AT_ONCE)
                weights = (queries[head, rows] @ keys[head].mT).softmax(-1)
                to_scores = torch.ops.aten._softmax_backward_data(
                    from_above[rows] @ values[head].mT, weights, -1, weights.dtype
                )
                to_queries[head, rows] = to_scores @ keys[head]
                to_keys[head] += to_scores.mT @ queries[head, rows]
                to_values[head] += weights.mT @ from_above[rows]
        shape = gradient.shape[:2]
        return tuple(each.unflatten(0, shape) for each in (to_queries, to_keys, to_values))
