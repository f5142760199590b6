"""Attention for a step that packs tokens of many prompts into one row, over a cache made once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from icl_eval.backbones.engine.prompt import Indices, Unsupported
from icl_eval.support.kernels import attend_by_products, products_beat_fused_attention

IMPLEMENTATION = "icl_eval_packed"
QUERY_CHUNK = 128  # A long prefill goes in chunks, so that early ones skip the later keys.
# Costs in units of one query against one key: of reading a key at all, and of one more call.
READ_COST = 8
CALL_COST = {"cpu": 3_000}
ACCELERATOR_CALL_COST = 200_000
# From this many queries, products are the faster attention on some CPUs. Their shapes are rounded.
PRODUCT_QUERIES, ROUND_QUERIES, ROUND_KEYS = 4, 8, 128
_NOT_REPRODUCED = ("softcap", "s_aux", "position_bias", "alibi")


class KeyValueCache:
    """A row for each prompt in flight. Each layer's part is made on first use, on its device."""

    def __init__(self, rows: int, length: int) -> None:
        self.rows, self.length = rows, _rounded(length, ROUND_KEYS)
        self.layers: dict[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}
        self.windows: dict[torch.nn.Module, int | None] = {}  # As each layer passed it.

    def of(
        self, layer: torch.nn.Module, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if layer not in self.layers:
            self.layers[layer] = self._zeros(key), self._zeros(value)
        return self.layers[layer]

    def _zeros(self, like: torch.Tensor) -> torch.Tensor:
        """Zeros, since a masked NaN left in uninitialised memory would still spread."""
        shape = (self.rows, like.shape[1], self.length, like.shape[3])
        if like.device.type != "cpu":
            return like.new_zeros(shape)
        # NumPy's zeros take no memory until they are written, and short prompts never write most.
        return torch.from_numpy(np.zeros(shape, dtype=f"i{like.itemsize}")).view(like.dtype)

    def bytes_a_token(self) -> int:
        total = sum(part.nbytes for parts in self.layers.values() for part in parts)
        return total // (self.rows * self.length)


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """Consecutive new tokens of one cache row."""

    row: int
    start: int
    reach: Indices  # As in Prompt, for these tokens.

    @property
    def size(self) -> int:
        return int(self.reach.shape[1])


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    """A shared prefix, taken from another row rather than computed."""

    source: int
    target: int
    length: int


@dataclass(slots=True, kw_only=True)
class _Block:
    """Neighbouring rows that one padded attention call serves."""

    first_row: int
    rows: int
    queries: int
    keys: int
    by_products: bool = False
    members: list[tuple[int, int, int]] = field(default_factory=list)  # Row, packed offset, size.

    def cost(self) -> int:
        return self.rows * self.keys * (self.queries + READ_COST)


class Step:
    """The layout of one forward pass. Spans come in the order of their rows."""

    def __init__(
        self,
        cache: KeyValueCache,
        spans: Sequence[Span],
        copies: Sequence[Copy],
        like: torch.Tensor,
    ) -> None:
        self._cache, self._copies = cache, copies
        self._reach = np.concatenate([span.reach for span in spans], axis=1)
        self._places = np.concatenate([np.arange(s.start, s.start + s.size) for s in spans])
        self._blocks = _blocks(spans, CALL_COST.get(like.device.type, ACCELERATOR_CALL_COST))
        if products_beat_fused_attention(like.device, like.dtype):
            for block in self._blocks:
                if block.queries >= PRODUCT_QUERIES:
                    block.by_products = True
                    block.queries = _rounded(
                        block.queries, max(ROUND_QUERIES, _half_power(block.queries))
                    )
                    block.keys = _rounded(block.keys, ROUND_KEYS)
        rows = np.repeat([span.row for span in spans], [span.size for span in spans])
        self._padded, unpadded = _padding(self._blocks)
        self._indices = [rows, self._places, np.concatenate(self._padded, axis=None), unpadded]
        self._on_device: dict[torch.device, list[torch.Tensor]] = {}
        self._masks: dict[tuple[Any, ...], list[torch.Tensor]] = {}

    def attend(
        self,
        layer: torch.nn.Module,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        if query.device not in self._on_device:
            self._on_device[query.device] = [
                torch.as_tensor(i, device=query.device) for i in self._indices
            ]
        rows, places, padded, unpadded = self._on_device[query.device]
        keys, values = self._cache.of(layer, key, value)
        self._cache.windows[layer] = window
        for stored, new in ((keys, key), (values, value)):
            stored[rows, :, places] = new[0].transpose(0, 1)
            for copy in self._copies:  # After the write: the source may be new in this step.
                stored[copy.target, :, : copy.length] = stored[copy.source, :, : copy.length]

        # Query heads that share a key head are folded into the query axis; keys are never repeated.
        heads, group = key.shape[1], query.shape[1] // key.shape[1]
        queries = query[0].unflatten(0, (heads, group)).transpose(1, 2).index_select(1, padded)
        parts = queries.split([block.rows * block.queries for block in self._blocks], dim=1)
        outputs = []
        for block, part, mask in zip(
            self._blocks, parts, self._masks_for(query, group, window), strict=True
        ):
            own = slice(block.first_row, block.first_row + block.rows)
            attention = attend_by_products if block.by_products else scaled_dot_product_attention
            output = attention(
                part.view(heads, block.rows, -1, query.shape[3]).transpose(0, 1),
                keys[own, :, : block.keys],
                values[own, :, : block.keys],
                attn_mask=mask,
                scale=scale,
            )
            outputs.append(output.transpose(1, 2).reshape(-1, group, heads, value.shape[3]))
        return torch.cat(outputs).index_select(0, unpadded).transpose(1, 2).flatten(1, 2)[None]

    def _masks_for(self, query: torch.Tensor, group: int, window: int | None) -> list[torch.Tensor]:
        kind = (query.device, group, window)
        if kind not in self._masks:
            reach = self._reach[0 if window is None else 1]
            self._masks[kind] = []
            for block, tokens in zip(self._blocks, self._padded, strict=True):
                folded = np.repeat(tokens, group, axis=1)[:, np.newaxis, :, np.newaxis]
                columns = torch.arange(block.keys, device=query.device)
                hidden = columns > torch.as_tensor(reach[folded], device=query.device)
                if window is not None:
                    earliest = self._places[folded] - window + 1
                    hidden |= columns < torch.as_tensor(earliest, device=query.device)
                self._masks[kind].append(
                    query.new_zeros(hidden.shape).masked_fill_(hidden, -np.inf)
                )
        return self._masks[kind]


def _blocks(spans: Sequence[Span], call_cost: int) -> list[_Block]:
    """Join neighbouring rows while the padding costs less than another call would."""
    blocks: list[_Block] = []
    offset = 0
    for span in spans:
        for at in range(0, span.size, QUERY_CHUNK):
            reach = span.reach[:, at : at + QUERY_CHUNK]
            size = reach.shape[1]
            block = _Block(first_row=span.row, rows=1, queries=size, keys=int(reach.max()) + 1)
            if blocks and at == 0:
                last = blocks[-1]
                joined = _Block(
                    first_row=last.first_row,
                    rows=span.row - last.first_row + 1,
                    queries=max(last.queries, size),
                    keys=max(last.keys, block.keys),
                    members=last.members,
                )
                if joined.cost() <= last.cost() + block.cost() + call_cost:
                    block = joined
                    blocks.pop()
            block.members.append((span.row, offset, size))
            blocks.append(block)
            offset += size
    return blocks


def _rounded(size: int, step: int) -> int:
    return -(-size // step) * step


def _half_power(size: int) -> int:
    return 1 << max(size.bit_length() - 2, 0)


def _padding(blocks: Sequence[_Block]) -> tuple[list[Indices], Indices]:
    """The packed token in each slot of each block, and the slot of each packed token."""
    padded, unpadded = [], []
    slots = 0
    for block in blocks:
        # A spare slot repeats a real token, so that its mask hides no whole row.
        tokens = np.full((block.rows, block.queries), block.members[0][1])
        for row, offset, size in block.members:
            tokens[row - block.first_row, :size] = np.arange(offset, offset + size)
            unpadded.append(slots + (row - block.first_row) * block.queries + np.arange(size))
        padded.append(tokens)
        slots += tokens.size
    return padded, np.concatenate(unpadded)


def _attention(
    layer: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    sliding_window: int | None = None,
    packed_step: Step | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    if packed_step is None:
        raise Unsupported("its layers do not pass arguments on to attention")
    for name in _NOT_REPRODUCED:
        if others.get(name) is not None:
            raise Unsupported(f"its attention uses {name}")
    return packed_step.attend(layer, query, key, value, scaling, sliding_window), None


AttentionInterface.register(IMPLEMENTATION, _attention)
