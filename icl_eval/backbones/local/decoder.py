"""A loaded model answering requests, by the fastest way that gives stock `generate`'s text."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from jinja2 import TemplateError

from icl_eval.backbones.engine.batched import decode_in_batches
from icl_eval.backbones.engine.continuous import decode_continuously
from icl_eval.backbones.engine.jobs import Decoded, Job, context_length, end_tokens
from icl_eval.backbones.engine.prompt import Unsupported
from icl_eval.backbones.engine.trial import capacity_for, try_out
from icl_eval.backbones.local.encoding import Encoder
from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.support.errors import InputError

CONTINUOUS_STEPS = ("continuous batching", "shared prefixes", "prompt lookup")
log = logging.getLogger(__name__)


class Decoder:
    def __init__(self, model: Any, encoder: Encoder, *, name: str) -> None:
        self.model, self.encoder, self._name = model, encoder, name
        self.facts: dict[str, Any] = {"device": str(model.device), "steps": []}
        self._token_bytes: int | None = None  # Known once the model has passed its trial.

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        context = context_length(self.model)
        jobs = []
        for job in self._measure(requests):
            if context is None or job.total_tokens <= context:
                jobs.append(job)
            else:
                reason = (
                    f"The prompt's {job.prompt_tokens} tokens and {job.request.max_new_tokens} new "
                    f"ones exceed the model's context of {context}. Lower --max-new-tokens."
                )
                yield Failure(id=job.request.id, reason=reason, too_long=True)
        ends = end_tokens(self.model)
        for job, tokens in self._decode(jobs) if jobs else ():
            if isinstance(tokens, str):
                yield Failure(id=job.request.id, reason=tokens)
                continue
            text, stopped = self.encoder.decode(tokens), tokens[-1] in ends
            yield Generation(
                id=job.request.id,
                # Working that the prompt opened and the cap cut off would pass for a report.
                text=text if stopped else self.encoder.opening + text,
                finish="stop" if stopped else "length",
                prompt_tokens=job.prompt_tokens,
                output_tokens=len(tokens),
                messages=job.request.messages,
            )

    def _measure(self, requests: Iterable[Request]) -> list[Job]:
        safe = [replace(each, messages=self.encoder.safe(each.messages)) for each in requests]
        try:
            self._used(self.encoder.prepare(safe))
            return [Job(request=r, prompt_tokens=self.encoder.length(r.messages)) for r in safe]
        except TemplateError as error:
            raise InputError(
                f"The chat template of {self._name} refuses the prompt: {error}. "
                "Try --prompt single-turn."
            ) from error

    def _decode(self, jobs: Sequence[Job]) -> Decoded:
        if self._token_bytes is None and "fallback_reason" not in self.facts:
            try:
                with torch.inference_mode():
                    shortest = min(jobs, key=lambda job: job.prompt_tokens)
                    self._token_bytes = try_out(self.model, self.encoder, shortest)
            except Unsupported as reason:
                log.info("%s uses stock batched generation, because %s.", self._name, reason)
                self.facts["fallback_reason"] = str(reason)
        if self._token_bytes is None:
            self._used(["padded batches"])
            return decode_in_batches(self.model, self.encoder, jobs)
        self._used(CONTINUOUS_STEPS)
        capacity = capacity_for(self.model, self._token_bytes)
        return decode_continuously(self.model, self.encoder, jobs, capacity)

    def _used(self, steps: Iterable[str]) -> None:
        self.facts["steps"] = list(dict.fromkeys([*self.facts["steps"], *steps]))
