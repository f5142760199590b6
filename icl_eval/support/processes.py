"""Shares work between the processes that `accelerate launch` or `torchrun` started."""

import atexit
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from icl_eval.support.errors import InputError

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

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
        from torch.distributed import all_gather_object

        shares: list[list[T]] = [[]] * self.count
        all_gather_object(shares, list(items), group=_gathering_group())
        return [item for share in shares for item in share]

    def wait(self) -> None:
        """Returns once every process has got here."""
        self.gather([])

    def agreed(self, value: T, what: str) -> T:
        """`value`, if every process has the same. Each picks a precision for its own hardware."""
        if any(other != value for other in self.gather([value])):
            raise InputError(
                f"The processes differ in {what}. Give them all one --dtype and the same files."
            )
        return value

    def require_one(self, command: str) -> None:
        if self.count > 1:
            raise InputError(f"`{command}` runs in one process. Start it without a launcher.")


@cache
def processes() -> Processes:
    launched = int(os.environ.get("WORLD_SIZE", 1))
    if launched == 1:
        return Processes(rank=0, count=1)
    import torch
    from accelerate import PartialState

    state = PartialState(cpu=not torch.cuda.is_available(), timeout=LONGEST_WAIT)
    if state.num_processes != launched:
        raise InputError(
            f"{launched} processes were launched, but accelerate was already set up for "
            f"{state.num_processes}. Without GPUs, make yours with Accelerator(cpu=True)."
        )
    return Processes(rank=state.process_index, count=state.num_processes)


@cache
def _gathering_group() -> "ProcessGroup | None":
    """On CPUs, a group that nothing else refers to, so that its threads can be ended in time.

    A gloo thread takes the GIL to free a gather's tensors, and aborts the process if Python is
    shutting down by then. Those threads end only with the last reference to their group, and a
    wrapped network keeps one to the default group.
    """
    import torch.distributed as distributed

    if "gloo" not in distributed.get_backend_config():
        return None
    group: ProcessGroup = distributed.new_group(backend="gloo", timeout=LONGEST_WAIT)
    atexit.register(_end_gathering)
    return group


def _end_gathering() -> None:
    import torch.distributed as distributed

    with suppress(ValueError):  # A caller's own script may have destroyed every group.
        distributed.destroy_process_group(_gathering_group())
    _gathering_group.cache_clear()
