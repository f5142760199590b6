"""The cache's pages, and the device of each tensor. `meta` stands in for a GPU."""

import random
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as tf
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from icl_eval.backbones.engine import attention, blocks, continuous, trial
from icl_eval.backbones.engine.cache import PAGE, KeyValueCache
from icl_eval.backbones.engine.jobs import Job
from icl_eval.backbones.engine.prompt import Prompt
from icl_eval.backbones.protocol import Request
from icl_eval.support.kernels import pack_linears
from tests import tiny_models


def prompt_of(tokens, embeddings=None):
    places = np.arange(len(tokens))
    return Prompt(
        tokens=tokens,
        token_tensor=None,
        embeddings=embeddings,
        positions=places[None],
        reach=np.tile(places, (2, 1)),
        signature=np.array(tokens),
        adjust_logits=None,
    )


def test_no_prompt_loses_its_pages_however_they_are_lent_and_reused():
    draw, cache = random.Random(0), KeyValueCache(40)
    memory, running, shared = np.zeros((40, PAGE), dtype=int), [], 0
    for number in range(1, 400):
        tokens = [draw.randrange(-3, 0)] * draw.randrange(1, 60) + [number] * draw.randrange(20)
        text = np.array(tokens + [1000 + number] * 12)
        while not cache.has_room(len(text)):
            cache.release(running.pop(draw.randrange(len(running)))[0])
        lease = cache.lease(prompt_of(tokens), len(text))
        new = np.arange(lease.shared, len(text))
        memory[lease.pages[new // PAGE], new % PAGE] = text[new]
        running.append((lease, text))
        shared += lease.shared

        assert lease.shared < len(tokens)
        for held, expected in running:
            assert memory[held.pages].ravel()[: len(expected)].tolist() == expected.tolist()
    assert shared > 400 * PAGE


def jobs_of(*lengths):
    request = Request(id="a", messages=[], max_new_tokens=8)
    return deque(Job(request=request, prompt_tokens=length) for length in lengths)


def test_one_long_prompt_does_not_set_the_room_for_all():
    model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=50, **tiny_models.TEXT))

    def room(tokens):
        capacity = continuous.Capacity(rows=11, tokens=tokens, prefill_tokens=1)
        return continuous.Batch(model, None, jobs_of(992, *[32] * 50), capacity).cache.pages * PAGE

    assert [room(10**6), room(1200), room(0)] == [1000 + 10 * 40, 1200, 1000]


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would, and more: `meta` alone lets many mixed operations pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert len({each.device for each in tensors if each.ndim}) <= 1, func
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("window", [None, 5])
def test_each_layer_keeps_its_cache_and_masks_on_its_own_device(window):
    spans = [
        blocks.Span(pages=np.arange(3) + 3 * n, start=0, reach=np.tile(np.arange(size), (2, 1)))
        for n, size in enumerate([20, 3])
    ]
    cache = KeyValueCache(6)
    step = attention.Step(cache, spans, torch.empty(0, device="meta"))
    for device in ("meta", "cpu"):
        layer = torch.nn.Identity()
        query, key = (torch.ones(1, heads, 23, 8, device=device) for heads in (4, 2))
        with OneDevice():
            output = step.attend(layer, query, key, key, None, window)

        assert output.shape == (1, 23, 4, 8)
        assert {each.device.type for each in (output, *cache.layers[layer])} == {device}


def test_a_step_sends_every_tensor_to_the_models_device():
    with torch.device("meta"):
        model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=50, **tiny_models.TEXT))
    waiting = jobs_of(10, 10)
    batch, feeds = continuous.Batch(model, None, waiting, trial.ACCELERATOR), []
    for job, output in zip(waiting, ([], [7]), strict=True):
        prompt = prompt_of([1] * 10, torch.empty(10, model.config.hidden_size, device="meta"))
        sequence = continuous._Sequence(
            job=job,
            prompt=prompt,
            drafter=SimpleNamespace(guess=lambda most: [3, 4]),
            lease=batch.cache.lease(prompt, job.total_tokens),
            cached=10 * len(output),
            output=output,
        )
        feeds.append(batch._feed(sequence))

    assert not pack_linears(model)
    with torch.no_grad(), OneDevice():
        logits = batch._forward(feeds, np.arange(9, 13))
    assert (logits.shape, logits.device.type) == ((4, 50), "meta")


def test_the_cache_is_sized_by_the_free_memory_of_the_models_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: ([10**6, 10**9][gpu.index], 10**10))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda gpu: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda gpu: 0)
    small, large = (
        trial.capacity_for(SimpleNamespace(device=torch.device("cuda", gpu)), 1000).tokens
        for gpu in (0, 1)
    )

    assert 500 < small < 1000
    assert 500_000 < large < 1_000_000


def test_a_gpu_serves_a_step_in_a_few_calls():
    draw = random.Random(0)
    spans = []
    for _ in range(256):
        start, size = draw.randrange(100, 2000), draw.choice([1, 1, 1, 4, 24])
        reach = np.tile(np.arange(start, start + size), (2, 1))
        spans.append(blocks.Span(pages=np.arange(256), start=start, reach=reach))

    assert len(blocks.make_blocks(spans, torch.device("cuda"), few_shapes=False)) < 12
