"""Which GPU each process takes. torch is told that it has four; nothing runs on one."""

import pytest
import torch

from icl_eval.support.errors import InputError
from icl_eval.support.hardware import choose_device, choose_precision


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)

    def as_process(rank, of):
        for name, value in (("LOCAL_RANK", rank), ("LOCAL_WORLD_SIZE", of), ("WORLD_SIZE", of)):
            monkeypatch.setenv(name, str(value))

    return as_process


@pytest.mark.parametrize("requested", [None, "auto", "cuda"])
def test_each_process_takes_its_own_gpu_by_number(requested, launch):
    assert choose_device(requested) == "cuda:0"
    for rank in range(4):
        launch(rank, of=4)
        assert choose_device(requested) == f"cuda:{rank}"


def test_precision_follows_the_chosen_gpu_and_not_the_current_one(launch, monkeypatch):
    t4, a100 = (7, 5), (8, 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", {"cuda:0": t4, "cuda:1": a100}.get)

    assert [choose_precision(f"cuda:{gpu}") for gpu in (0, 1)] == ["float16", "bfloat16"]


def test_processes_never_share_a_gpu(launch):
    launch(1, of=2)
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        choose_device("cuda:1")
    launch(1, of=5)
    with pytest.raises(InputError, match="5 processes"):
        choose_device()
    assert choose_device("cpu") == "cpu"
