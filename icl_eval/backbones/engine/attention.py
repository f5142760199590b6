"""Attention for a step that packs tokens of many prompts into one row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from icl_eval.backbones.engine.blocks import Span, make_blocks
from icl_eval.backbones.engine.cache import PAGE, KeyValueCache
from icl_eval.backbones.engine.prompt import Indices, Unsupported
from icl_eval.support.kernels import attend_by_products, products_beat_fused_attention

IMPLEMENTATION = "icl_eval_packed"
_NOT_REPRODUCED = ("softcap", "s_aux", "position_bias", "alibi")


class _Call(NamedTuple):
    queries: torch.Tensor  # Rows of the step's queries, laid out as (tokens x heads) x width.
    pages: torch.Tensor  # Rows of the cache, laid out as (heads x pages) x (tokens x width).
    mask: torch.Tensor


class _Layout(NamedTuple):
    """The same for all layers that are alike and on one device."""

    slots: torch.Tensor  # Where the cache keeps each new token.
    calls: list[_Call]
    outputs: torch.Tensor  # For each token and head, its row among the outputs of all calls.


class Step:
    """The layout of one forward pass."""

    def __init__(self, cache: KeyValueCache, spans: Sequence[Span], like: torch.Tensor) -> None:
        self._cache = cache
        self._by_products = products_beat_fused_attention(like.device, like.dtype)
        self._blocks = make_blocks(spans, like.device, few_shapes=self._by_products)
        self._reach = np.concatenate([span.reach for span in spans], axis=1)
        places = [np.arange(span.start, span.start + span.size) for span in spans]
        pages = [span.pages[own // PAGE] for span, own in zip(spans, places, strict=True)]
        self._places = np.concatenate(places)
        self._slots = np.concatenate(pages) * PAGE + self._places % PAGE
        self._layouts: dict[tuple[Any, ...], _Layout] = {}

    def attend(
        self,
        layer: torch.nn.Module,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        heads, width, value_width = key.shape[1], key.shape[3], value.shape[3]
        kind = (query.device, query.shape[1], heads, window)
        if kind not in self._layouts:
            self._layouts[kind] = self._lay_out(query, heads, window)
        layout = self._layouts[kind]
        keys, values = self._cache.of(layer, key, value)
        self._cache.windows[layer] = window
        # All are written before any is read: a shared prefix may be new in this step.
        keys[:, layout.slots], values[:, layout.slots] = key[0], value[0]

        queries = query[0].transpose(0, 1).reshape(-1, width)
        keys, values = keys.view(-1, PAGE * width), values.view(-1, PAGE * value_width)
        attention = attend_by_products if self._by_products else scaled_dot_product_attention
        outputs = []
        for own, pages, mask in layout.calls:
            rows = mask.shape[1]
            output = attention(
                queries.index_select(0, own).view(heads, rows, -1, width),
                keys.index_select(0, pages).view(heads, rows, -1, width),
                values.index_select(0, pages).view(heads, rows, -1, value_width),
                attn_mask=mask,
                scale=scale,
            )
            outputs.append(output.reshape(-1, value_width))
        ordered = torch.cat(outputs).index_select(0, layout.outputs)
        return ordered.view(1, -1, query.shape[1], value_width)

    def _lay_out(self, query: torch.Tensor, heads: int, window: int | None) -> _Layout:
        """Query heads that share a key head are folded into the query axis."""

        def sent(indices: Indices) -> torch.Tensor:
            return torch.as_tensor(indices.ravel(), device=query.device)

        query_heads = query.shape[1]
        folded = np.arange(query_heads).reshape(heads, 1, 1, -1)
        first_pages = np.arange(heads)[:, np.newaxis] * self._cache.pages
        calls, asked = [], []
        for block in self._blocks:
            tokens = block.tokens()
            asked.append((tokens[..., np.newaxis] * query_heads + folded).ravel())
            mask = self._mask(query, tokens.repeat(query_heads // heads, 1), block.keys, window)
            calls.append(_Call(sent(asked[-1]), sent(first_pages + block.pages()), mask))
        outputs = np.empty(len(self._places) * query_heads, dtype=np.int64)
        outputs[np.concatenate(asked)] = np.arange(sum(map(len, asked)))  # Any repeat will do.
        return _Layout(sent(self._slots), calls, sent(outputs))

    def _mask(
        self, query: torch.Tensor, tokens: Indices, keys: int, window: int | None
    ) -> torch.Tensor:
        tokens = tokens[np.newaxis, ..., np.newaxis]
        reach = self._reach[0 if window is None else 1][tokens]
        seen_by_all = int(reach.min()) if self._by_products and window is None else 0
        columns = torch.arange(seen_by_all, keys, device=query.device)
        hidden = columns > torch.as_tensor(reach, device=query.device)
        if window is not None:
            hidden |= columns <= torch.as_tensor(self._places[tokens] - window, device=query.device)
        return query.new_zeros(hidden.shape).masked_fill_(hidden, -np.inf)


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
