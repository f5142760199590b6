"""Decides whether a model may use the continuous decoder, and with how large a cache."""

from collections import deque
from dataclasses import replace
from typing import Any

import psutil
import torch
from accelerate.utils.memory import should_reduce_batch_size
from transformers import DynamicCache, LogitsProcessorList

from icl_eval.backbones.engine.continuous import Batch, Capacity
from icl_eval.backbones.engine.jobs import GREEDY, InputSource, Job, has_length_dependent_positions
from icl_eval.backbones.engine.prompt import LAYER_KINDS, Unsupported
from icl_eval.support.errors import InputError, first_line

CPU = Capacity(rows=64, tokens=2**20, prefill_tokens=1024)
ACCELERATOR = Capacity(rows=256, tokens=2**22, prefill_tokens=8192)
# On a CPU, a cache much larger than the weights gains little: a step reads both.
CPU_CACHE_BYTES = 640 * 1024**2  # For a small model, whose steps are mostly overhead.
# Relative error of the logits that rounding alone explains.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.1}


def try_out(model: Any, source: InputSource, job: Job) -> int:
    """Compare logits with stock `generate` on `job`, and return the cache's bytes for a token."""
    text_config = model.config.get_text_config()
    if others := set(getattr(text_config, "layer_types", None) or ()) - set(LAYER_KINDS):
        raise Unsupported(f"it has {min(others)} layers")
    if model.config.is_encoder_decoder or getattr(text_config, "cross_attention_layers", None):
        raise Unsupported("it uses cross-attention")
    if has_length_dependent_positions(model):
        raise Unsupported("its positions rescale with the prompt's length")

    # Two copies exercise packing and a shared prefix; two tokens exercise the cache.
    job = replace(job, request=replace(job.request, max_new_tokens=2, temperature=0))
    ours, stock = _Recorder(), _Recorder()
    batch = Batch(
        model, source, deque([job, job]), CPU, logits_processor=LogitsProcessorList([ours])
    )
    try:
        list(batch.run())
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if should_reduce_batch_size(error):
            raise InputError("Out of memory on the shortest prompt. Try --device auto.") from error
        raise Unsupported(f"a trial step failed ({first_line(error)})") from error
    if len(batch.cache.layers) < text_config.num_hidden_layers:
        raise Unsupported("some of its layers do not use transformers' attention interface")
    # A short prompt would not show a window that the model applies only in its mask or cache.
    sliding = sum(window is not None for window in batch.cache.windows.values())
    if sliding != sum(DynamicCache(config=text_config).is_sliding):
        raise Unsupported("its attention is not told of its sliding window")
    model.generate(
        **source.inputs([job.request.messages]),
        **GREEDY,
        max_new_tokens=2,
        logits_processor=LogitsProcessorList([stock]),
    )
    expected = dict(stock.seen)
    for length, logits in ours.seen:
        error_size = (logits - expected[length]).norm() / expected[length].norm()
        if not error_size <= TOLERANCE[model.dtype]:
            raise Unsupported("its logits differed from stock generate's in a trial")
    return batch.cache.bytes_a_token()


def capacity_for(model: Any, token_bytes: int) -> Capacity:
    device = model.device
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = 0.7 * (torch.cuda.mem_get_info(device)[0] + spare)
    else:
        budget = 0.25 * psutil.virtual_memory().available  # The system kills; it does not refuse.
    most = ACCELERATOR
    if device.type == "cpu":
        most, budget = CPU, min(budget, max(CPU_CACHE_BYTES, model.get_memory_footprint()))
    return replace(most, tokens=min(most.tokens, int(budget // token_bytes)))


class _Recorder:
    """Notes the logits, and forces a token from the prompt so that both sides go on alike."""

    def __init__(self) -> None:
        self.seen: list[tuple[int, torch.Tensor]] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.seen.append((input_ids.shape[1], scores.nan_to_num(nan=torch.nan, neginf=0.0).cpu()))
        return torch.zeros_like(scores).scatter(1, input_ids[:, -1:], 1.0)
