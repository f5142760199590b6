"""Starts pairs of processes that exit straight after a gather, and prints their exit codes.

They are forked, so that torch is imported once. multiprocessing would skip Python's shutdown.
"""

import os
import sys

import torch
from accelerate import Accelerator

from icl_eval.support.processes import processes

PAIRS = 10

for _ in range(PAIRS):
    ports, announce = os.pipe()
    for rank in range(2):
        if os.fork():
            continue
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
        team = processes()
        # As in training, this keeps torch's default group alive until Python shuts down.
        network = Accelerator(cpu=True).prepare(torch.nn.Linear(2, 2))
        sys.setswitchinterval(100)  # Other threads now wait for the GIL, as on a busy machine.
        assert team.gather([rank]) == [0, 1]
        sys.exit()
    print(*(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)), flush=True)
