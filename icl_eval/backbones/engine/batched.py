"""Stock `generate` in padded batches, for models that the continuous decoder cannot take."""

from collections import deque
from collections.abc import Sequence
from itertools import count
from typing import Any

from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from icl_eval.backbones.engine.jobs import (
    GREEDY,
    OUT_OF_MEMORY,
    Decoded,
    InputSource,
    Job,
    end_tokens,
    has_length_dependent_positions,
    require_numbers,
)
from icl_eval.backbones.engine.sampling import with_noise

CPU_BATCH_TOKENS = 16_384
GPU_BATCH_TOKENS = 65_536


def decode_in_batches(model: Any, source: InputSource, jobs: Sequence[Job]) -> Decoded:
    budget = CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS
    # A repetition penalty would count the padding, so the batch could change the text.
    penalised = model.generation_config.repetition_penalty not in (None, 1.0)
    if penalised or has_length_dependent_positions(model):
        budget = 0
    waiting = deque(sorted(jobs, key=lambda job: job.prompt_tokens))
    while waiting:
        batch = [waiting.popleft()]
        while waiting and (len(batch) + 1) * waiting[0].total_tokens <= budget:
            batch.append(waiting.popleft())
        try:
            outputs = _generate(model, source, batch)
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
        else:
            yield from zip(batch, outputs, strict=True)
            continue
        clear_device_cache(garbage_collection=True)
        if len(batch) == 1:
            yield batch[0], OUT_OF_MEMORY
        else:
            budget = len(batch) * batch[-1].total_tokens // 2
            waiting.extendleft(reversed(batch))


def _generate(model: Any, source: InputSource, batch: Sequence[Job]) -> list[list[int]]:
    inputs = source.inputs([job.request.messages for job in batch])
    limits = [job.request.max_new_tokens for job in batch]
    places = count()

    def choose(_: Any, scores: Any) -> Any:
        place = next(places)
        return with_noise(require_numbers(scores), [(job.request, place) for job in batch])

    rows = model.generate(**inputs, **GREEDY, max_new_tokens=max(limits), logits_processor=[choose])
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    ends = end_tokens(model)
    outputs = []
    for tokens, limit in zip(rows[:, start:].tolist(), limits, strict=True):
        end = next((place + 1 for place, token in enumerate(tokens) if token in ends), limit)
        outputs.append(tokens[: min(end, limit)])
    return outputs
