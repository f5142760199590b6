"""Keys and values in the pages of one pool. Prompts that start alike share pages."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from icl_eval.backbones.engine.prompt import Indices, Prompt

PAGE = 8  # Tokens. A prefix is shared in whole pages.
FINISHED_KEPT = 32


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Lease:
    """The pages of one prompt and of its longest answer."""

    signature: Indices
    pages: Indices
    shared: int  # Tokens at its start that another prompt computes.

    def common(self, signature: Indices) -> int:
        length = min(len(signature), len(self.signature))
        return int((signature[:length] == self.signature[:length]).cumprod().sum())


class KeyValueCache:
    """Each layer's part is made on first use, on its device: heads x tokens x width."""

    def __init__(self, pages: int) -> None:
        self.pages = pages
        self.layers: dict[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}
        self.windows: dict[torch.nn.Module, int | None] = {}  # As each layer passed it.
        self._open: list[Lease] = []
        # A finished prompt lends its prefix until its pages are needed.
        self._finished: deque[Lease] = deque(maxlen=FINISHED_KEPT)

    def has_room(self, tokens: int) -> bool:
        return len(self._unused_by(lease.pages for lease in self._open)) >= pages_for(tokens)

    def lease(self, prompt: Prompt, tokens: int) -> Lease:
        """Pages for `tokens` tokens, which begin with those of the longest prefix in the cache."""
        shared = np.zeros(0, dtype=np.int64)
        if known := [*self._open, *self._finished]:
            donor = max(known, key=lambda lease: lease.common(prompt.signature))
            shared = donor.pages[: prompt.shareable(donor.common(prompt.signature)) // PAGE]
        needed = pages_for(tokens) - len(shared)
        while True:
            free = self._unused_by([shared, *(e.pages for e in [*self._open, *self._finished])])
            if len(free) >= needed:
                break
            self._finished.popleft()
        pages = np.concatenate([shared, free[:needed]])
        self._open.append(Lease(signature=prompt.signature, pages=pages, shared=len(shared) * PAGE))
        return self._open[-1]

    def release(self, lease: Lease) -> None:
        self._open.remove(lease)
        self._finished.append(replace(lease, pages=lease.pages[: len(lease.signature) // PAGE]))

    def of(
        self, layer: torch.nn.Module, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if layer not in self.layers:
            self.layers[layer] = self._zeros(key), self._zeros(value)
        return self.layers[layer]

    def bytes_a_token(self) -> int:
        total = sum(part.nbytes for parts in self.layers.values() for part in parts)
        return total // (self.pages * PAGE)

    def _unused_by(self, holders: Iterable[Indices]) -> Indices:
        unused = np.ones(self.pages, dtype=bool)
        for pages in holders:
            unused[pages] = False
        return np.flatnonzero(unused)

    def _zeros(self, like: torch.Tensor) -> torch.Tensor:
        """Zeros, since a masked NaN left in uninitialised memory would still spread."""
        shape = (like.shape[1], self.pages * PAGE, like.shape[3])
        if like.device.type != "cpu":
            return like.new_zeros(shape)
        # NumPy's zeros take no memory until they are written, and come in huge pages.
        return torch.from_numpy(np.zeros(shape, dtype=f"i{like.itemsize}")).view(like.dtype)
