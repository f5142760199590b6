"""Continuous batching: finished prompts leave, waiting ones enter, and prefixes are shared."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch.nn.functional import pad

from icl_eval.backbones.engine.attention import IMPLEMENTATION, Step
from icl_eval.backbones.engine.blocks import Span
from icl_eval.backbones.engine.cache import PAGE, KeyValueCache, Lease, pages_for
from icl_eval.backbones.engine.drafting import Drafter
from icl_eval.backbones.engine.jobs import (
    OUT_OF_MEMORY,
    Decoded,
    InputSource,
    Job,
    end_tokens,
    require_numbers,
)
from icl_eval.backbones.engine.prompt import LAYER_KINDS, Indices, Prompt, capture, language_model
from icl_eval.backbones.engine.sampling import with_noise


@dataclass(frozen=True, slots=True, kw_only=True)
class Capacity:
    rows: int  # Prompts in flight.
    tokens: int  # In the cache, unless one prompt alone needs more.
    prefill_tokens: int  # A step admits prompts until it holds this many new tokens.


@dataclass(slots=True, kw_only=True)
class _Sequence:
    job: Job
    prompt: Prompt
    drafter: Drafter
    lease: Lease
    cached: int  # Tokens whose keys and values are in its pages.
    output: list[int] = field(default_factory=list)
    guess: list[int] = field(default_factory=list)

    def adjusted(self, logits: torch.Tensor) -> torch.Tensor:
        """The logits after the model's own processors; row i assumes that i guesses held."""
        prompt = self.prompt.token_tensor.to(logits.device)
        ids = torch.cat([prompt, prompt.new_tensor([self.output + self.guess])], dim=1)
        known = ids.shape[1] - len(self.guess)
        rows = enumerate(logits.split(1))
        return torch.cat([self.prompt.adjust_logits(ids[:, : known + n], row) for n, row in rows])


@dataclass(frozen=True, slots=True, kw_only=True)
class _Feed:
    """What one sequence puts into a step: the rest of its prompt, or its last token and a guess."""

    span: Span
    positions: Indices
    embeddings: torch.Tensor | None = None
    tokens: Sequence[int] = ()


def decode_continuously(
    model: Any, source: InputSource, jobs: Sequence[Job], capacity: Capacity
) -> Decoded:
    """Out of memory halves the batch, and the prompts that were in flight start again."""
    waiting = deque(jobs)
    while waiting:
        batch = Batch(model, source, waiting, capacity)
        try:
            yield from batch.run()
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
        else:
            return
        waiting.extendleft(reversed([sequence.job for sequence in batch.active]))
        rows, tokens = batch.rows, batch.cache.pages * PAGE
        del batch
        clear_device_cache(garbage_collection=True)
        if rows == 1:
            longest = max(waiting, key=lambda job: job.total_tokens)
            waiting.remove(longest)
            yield longest, OUT_OF_MEMORY
        capacity = Capacity(
            rows=max(rows // 2, 1), tokens=tokens // 2, prefill_tokens=capacity.prefill_tokens // 2
        )


class Batch:
    def __init__(
        self,
        model: Any,
        source: InputSource,
        waiting: deque[Job],
        capacity: Capacity,
        **options: Any,
    ) -> None:
        largest = sorted(pages_for(job.total_tokens) for job in waiting)[-capacity.rows :]
        self.rows = len(largest)
        self.cache = KeyValueCache(max(min(capacity.tokens // PAGE, sum(largest)), largest[-1]))
        self.active: list[_Sequence] = []
        self._model, self._source, self._waiting = model, source, waiting
        self._options, self._prefill_tokens = options, capacity.prefill_tokens
        self._decoder = language_model(model)
        self._embed = self._decoder.get_input_embeddings()
        self._ends = end_tokens(model)

    def run(self) -> Decoded:
        while self._waiting or self.active:
            with torch.inference_mode():
                finished = self._step()
            yield from finished

    def _step(self) -> list[tuple[Job, list[int]]]:
        self._admit()
        sequences = self.active
        feeds = list(map(self._feed, sequences))
        ends = np.cumsum([feed.span.size for feed in feeds])
        wanted = [max(len(feed.tokens), 1) for feed in feeds]
        keep = np.concatenate(
            [np.arange(end - n, end) for end, n in zip(ends, wanted, strict=True)]
        )
        logits = self._forward(feeds, keep)
        if any(sequence.prompt.adjust_logits for sequence in sequences):
            parts = zip(sequences, logits.float().split(wanted), strict=True)
            logits = torch.cat([sequence.adjusted(part) for sequence, part in parts])
        draws = [
            (sequence.job.request, len(sequence.output) + held)
            for sequence, n in zip(sequences, wanted, strict=True)
            for held in range(n)
        ]
        top = with_noise(logits, draws).max(dim=-1)  # On a CPU, several times quicker than argmax.
        require_numbers(top.values)
        best = iter(top.indices.tolist())
        self.active, finished = [], []
        for sequence, feed, n in zip(sequences, feeds, wanted, strict=True):
            sequence.cached += feed.span.size - n
            if self._accept(sequence, list(islice(best, n))):
                self.cache.release(sequence.lease)
                finished.append((sequence.job, sequence.output))
            else:
                self.active.append(sequence)
        return finished

    def _admit(self) -> None:
        new_tokens = 0
        while self._waiting and new_tokens <= self._prefill_tokens and len(self.active) < self.rows:
            job = self._waiting[0]
            if not self.cache.has_room(job.total_tokens):
                break
            inputs = self._source.inputs([job.request.messages])
            limit = job.request.max_new_tokens
            prompt = capture(self._model, inputs, max_new_tokens=limit, **self._options)
            lease, drafter = self.cache.lease(prompt, job.total_tokens), Drafter(prompt.tokens)
            self.active.append(
                _Sequence(job=job, prompt=prompt, drafter=drafter, lease=lease, cached=lease.shared)
            )
            self._waiting.popleft()
            new_tokens += len(prompt.tokens) - lease.shared

    def _feed(self, sequence: _Sequence) -> _Feed:
        prompt, pages, start = sequence.prompt, sequence.lease.pages, sequence.cached
        if not sequence.output:
            # They are needed once, and would otherwise stay for as long as the answer takes.
            sequence.prompt = replace(prompt, embeddings=torch.empty(0))
            return _Feed(
                span=Span(pages=pages, start=start, reach=prompt.reach[:, start:]),
                positions=prompt.positions[:, start:],
                embeddings=prompt.embeddings[start:],
            )
        room = sequence.job.request.max_new_tokens - len(sequence.output) - 1
        # An image's placeholder may lie outside the vocabulary; any wrong guess will do for it.
        known = self._embed.num_embeddings
        sequence.guess = [token if token < known else 0 for token in sequence.drafter.guess(room)]
        places = np.arange(start, start + 1 + len(sequence.guess))
        return _Feed(
            span=Span(pages=pages, start=start, reach=np.tile(places, (len(LAYER_KINDS), 1))),
            positions=prompt.positions[:, -1:] + places - (len(prompt.tokens) - 1),
            tokens=[sequence.output[-1], *sequence.guess],
        )

    def _forward(self, feeds: Sequence[_Feed], keep: Indices) -> torch.Tensor:
        device = self._model.device
        tokens = [token for feed in feeds for token in feed.tokens]
        looked_up = self._embed(torch.tensor(tokens, dtype=torch.long, device=device))
        parts = [
            part if feed.embeddings is None else feed.embeddings
            for feed, part in zip(
                feeds, looked_up.split([len(f.tokens) for f in feeds]), strict=True
            )
        ]
        width, widest = looked_up.shape[1], max(part.shape[1] for part in parts)
        if widest > width:
            parts = [pad(part, (0, widest - part.shape[1])) for part in parts]
        first, *later = torch.cat(parts).split(width, dim=1)
        planes = torch.as_tensor(
            np.concatenate([f.positions for f in feeds], axis=1), device=device
        )
        packed: dict[str, Any] = {
            "inputs_embeds": first[None],
            "position_ids": planes if len(planes) == 1 else planes[:, None],
            "packed_step": Step(self.cache, [feed.span for feed in feeds], first),
            "use_cache": False,
        }
        if later:
            everywhere = torch.ones(1, len(first), dtype=torch.bool, device=device)
            packed |= {"deepstack_visual_embeds": later, "visual_pos_masks": everywhere}

        # The whole model is called on a dummy token, so that its own head makes the logits.
        config = self._decoder.config
        usual, config._attn_implementation = config._attn_implementation, IMPLEMENTATION
        try:
            with (
                self._decoder.register_forward_pre_hook(lambda *_: ((), packed), with_kwargs=True),
                _last_mlp_only_for(keep, self._decoder),
            ):
                output = self._model(
                    input_ids=torch.zeros(1, 1, dtype=torch.long, device=device),
                    logits_to_keep=keep,  # Not a tensor: the last layer may be on another device.
                    use_cache=False,
                )
        finally:
            config._attn_implementation = usual
        logits: torch.Tensor = output.logits[0]
        return logits

    def _accept(self, sequence: _Sequence, best: Sequence[int]) -> bool:
        """Take the model's tokens for as long as the guess held. True if the text is finished."""
        for place, token in enumerate(best):
            sequence.output.append(token)
            sequence.drafter.extend([token])
            sequence.cached += 1
            if token in self._ends or len(sequence.output) == sequence.job.request.max_new_tokens:
                return True
            if sequence.guess[place : place + 1] != [token]:
                break
        return False


@contextmanager
def _last_mlp_only_for(keep: Indices, decoder: Any) -> Iterator[None]:
    """Past the last layer's attention, a token matters only if its logits are read."""
    mlp: Any = getattr(getattr(decoder, "layers", [None])[-1], "mlp", None)
    if not type(mlp).__name__.endswith("MLP"):  # Mixtures of experts return other things too.
        yield
        return

    def spread(_: Any, __: Any, output: torch.Tensor) -> torch.Tensor:
        whole = output.new_zeros(1, keep[-1] + 1, output.shape[2])
        whole[:, keep] = output
        return whole

    with (
        mlp.register_forward_pre_hook(lambda _, inputs: tuple(each[:, keep] for each in inputs)),
        mlp.register_forward_hook(spread),
    ):
        yield
