"""Groups the tokens of a step into attention calls with little padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from icl_eval.backbones.engine.cache import PAGE, pages_for
from icl_eval.backbones.engine.prompt import Indices

QUERY_CHUNK = 128  # A long prefill goes in chunks, so that early ones skip the later keys.
READ_COST = 8  # Of reading a key at all, in units of one query against one key.
ROUND_QUERIES, ROUND_KEYS = (1, 2, 4, 8, 16, 24, 64, 128), 128


class Limits(NamedTuple):
    call_cost: int  # In the units of READ_COST.
    keys: int  # In all the rows of one call.


CORE = Limits(call_cost=6_000, keys=2_048)  # They stay in the processor's cache.
ACCELERATOR = Limits(call_cost=200_000, keys=65_536)


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """Consecutive new tokens of one prompt."""

    pages: Indices
    start: int
    reach: Indices  # As in Prompt, for these tokens.

    @property
    def size(self) -> int:
        return int(self.reach.shape[1])


class _Row(NamedTuple):
    tokens: range  # Their places in the step.
    pages: Indices


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """One attention call. A row is padded with its own last token and its own last page."""

    queries: int
    keys: int
    rows: list[_Row]

    def cost(self) -> int:
        return len(self.rows) * self.keys * (self.queries + READ_COST)

    def tokens(self) -> Indices:
        slots = np.arange(self.queries)
        return np.stack([np.minimum(r.tokens.start + slots, r.tokens[-1]) for r in self.rows])

    def pages(self) -> Indices:
        slots = np.arange(self.keys // PAGE)
        return np.concatenate([row.pages.take(slots, mode="clip") for row in self.rows])


def make_blocks(spans: Sequence[Span], device: torch.device, *, few_shapes: bool) -> list[Block]:
    """Join rows of like shape while the padding costs less than another call would."""
    limits = ACCELERATOR
    if device.type == "cpu":
        limits = CORE._replace(keys=CORE.keys * torch.get_num_threads())
    blocks: list[Block] = []
    for block in sorted(_single_rows(spans, few_shapes), key=lambda b: (b.queries, b.keys)):
        if blocks:
            last = blocks[-1]
            keys, rows = max(last.keys, block.keys), last.rows + block.rows
            joined = Block(queries=block.queries, keys=keys, rows=rows)
            pays = joined.cost() <= last.cost() + block.cost() + limits.call_cost
            if pays and len(rows) * keys <= limits.keys:
                blocks[-1] = joined
                continue
        blocks.append(block)
    return blocks


def _single_rows(spans: Sequence[Span], few_shapes: bool) -> Iterator[Block]:
    offset = 0
    for span in spans:
        cuts = range(QUERY_CHUNK - span.start % QUERY_CHUNK, span.size, QUERY_CHUNK)
        for first, end in pairwise([0, *(cuts if span.size > QUERY_CHUNK else ()), span.size]):
            queries, keys = end - first, pages_for(int(span.reach[:, first:end].max()) + 1) * PAGE
            if few_shapes:
                queries = next((size for size in ROUND_QUERIES if size >= queries), queries)
                keys = -(-keys // ROUND_KEYS) * ROUND_KEYS
            row = _Row(range(offset + first, offset + end), span.pages)
            yield Block(queries=queries, keys=keys, rows=[row])
        offset += span.size
