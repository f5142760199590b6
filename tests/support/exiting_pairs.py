"""Starts pairs of processes that exit straight after a gather, and prints their exit codes.

They are forked, so that torch is imported once. multiprocessing would skip Python's shutdown.
"""

import atexit
import os
import signal
import sys
import time
from pathlib import Path

import torch
from accelerate import Accelerator

from icl_eval.support.processes import processes

PAIRS = 4


def threads():
    return set(Path("/proc/self/task").iterdir())


def wait_until_ended(started):
    """The abort is a matter of chance. A thread that outlives the exit hooks is not."""
    while started & threads():
        time.sleep(0.01)


for pair in range(PAIRS):
    ports, announce = os.pipe()
    for rank in range(2):
        if os.fork():
            continue
        signal.alarm(60)
        if rank == 0:
            store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True)
            os.write(announce, b"%5d%5d" % (store.port, store.port))
        os.environ.update(
            RANK=str(rank),
            LOCAL_RANK=str(rank),
            WORLD_SIZE="2",
            LOCAL_WORLD_SIZE="2",
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(int(os.read(ports, 5))),
            TORCHELASTIC_USE_AGENT_STORE="True",
        )
        if pair % 2:  # A script with its own group, which it closes in its own exit hook.
            torch.distributed.init_process_group()
            atexit.register(torch.distributed.destroy_process_group)
        gathering = set()
        atexit.register(wait_until_ended, gathering)
        team = processes()
        # As in training, this keeps torch's default group alive until Python shuts down.
        network = Accelerator(cpu=True).prepare(torch.nn.Linear(2, 2))
        sys.setswitchinterval(100)  # Other threads now wait for the GIL, as on a busy machine.
        before = threads()
        assert team.gather([rank]) == [0, 1]
        gathering |= threads() - before
        assert gathering
        sys.exit()
    print(*(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)), flush=True)
