"""Shares work between the processes that `accelerate launch` or `torchrun` started."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TypeVar

T = TypeVar("T")
# Shares of a long run can finish hours apart; torch's default would give up after minutes.
LONGEST_WAIT = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Processes:
    rank: int
    count: int

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of items that every process lists in the same order."""
        return items[self.rank :: self.count]

    def gather(self, items: Sequence[T]) -> list[T]:
        """Every process's items, in rank order. Waits for all processes."""
        if self.count == 1:
            return list(items)
        from accelerate.utils import gather_object

        return list(gather_object(list(items)))


@cache
def processes() -> Processes:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Processes(rank=0, count=1)
    import torch
    from accelerate import PartialState

    state = PartialState(cpu=not torch.cuda.is_available(), timeout=LONGEST_WAIT)
    return Processes(rank=state.process_index, count=state.num_processes)
