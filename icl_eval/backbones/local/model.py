"""Any transformers image-text-to-text or chat model, decoded greedily."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from accelerate.utils.memory import clear_device_cache
from jinja2 import TemplateError

from icl_eval.backbones.engine.batched import decode_in_batches
from icl_eval.backbones.engine.continuous import decode_continuously
from icl_eval.backbones.engine.jobs import Decoded, Job, end_tokens
from icl_eval.backbones.engine.prompt import Unsupported
from icl_eval.backbones.engine.trial import capacity_for, try_out
from icl_eval.backbones.local.encoding import Encoder
from icl_eval.backbones.local.weights import Weights
from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions, Request
from icl_eval.prompting.messages import image_paths
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest
from icl_eval.support.hardware import choose_device, choose_precision
from icl_eval.support.kernels import pack_linears, use_product_attention

CONTINUOUS_STEPS = ("continuous batching", "shared prefixes", "prompt lookup")
log = logging.getLogger(__name__)


class LocalModel(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        self.name = name
        self._weights = Weights.locate(name, trust_remote_code=options.trust_remote_code)
        self._spread = options.device == "auto"
        self._device = choose_device(options.device)
        self._dtype = options.dtype or choose_precision(self._device)
        self.sees_images = self._weights.sees_images and not options.text_only
        self._identity = digest(self._weights.revisions, self._dtype, "greedy", "unsplit images")
        self.fingerprint = self._identity
        self._loaded: tuple[Any, Encoder] | None = None
        self._token_bytes: int | Unsupported | None = None  # The outcome of the trial.
        self._kernels: list[str] = []
        self._facts: dict[str, Any] = {}

    @property
    def details(self) -> Mapping[str, Any]:
        return {**self._weights.revisions, "dtype": self._dtype, **self._facts}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        model, encoder = self._loaded = self._loaded or self._load()
        requests = [replace(each, messages=encoder.safe(each.messages)) for each in requests]
        context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        jobs = []
        for job in self._measure(requests, encoder):
            if context is None or job.total_tokens <= context:
                jobs.append(job)
            else:
                reason = (
                    f"The prompt's {job.prompt_tokens} tokens and {job.request.max_new_tokens} new "
                    f"ones exceed the model's context of {context}. Lower --max-new-tokens."
                )
                yield Failure(id=job.request.id, reason=reason, too_long=True)
        ends = end_tokens(model)
        for job, tokens in self._decode(model, encoder, jobs) if jobs else ():
            if tokens is None:
                reason = f"Out of memory on a prompt of {job.prompt_tokens} tokens, even alone."
                yield Failure(id=job.request.id, reason=reason)
                continue
            yield Generation(
                id=job.request.id,
                text=encoder.decode(tokens),
                finish="stop" if tokens[-1] in ends else "length",
                prompt_tokens=job.prompt_tokens,
                output_tokens=len(tokens),
                messages=job.request.messages,
            )

    def close(self) -> None:
        if self._loaded is not None:
            self._loaded = None
            clear_device_cache(garbage_collection=True)

    def _load(self) -> tuple[Any, Encoder]:
        log.info("Loading %s (%s, %s).", self.name, self._device, self._dtype)
        processor = self._weights.load_processor()
        model = self._weights.load_model(self._device, self._dtype, spread=self._spread)
        model.requires_grad_(False)
        self._kernels = ["packed weights"] if pack_linears(model) else []
        tower = getattr(model.config, "vision_config", None)
        use_product_attention(tower, model.device, model.dtype)
        return model, Encoder(processor, model)

    def _measure(self, requests: Sequence[Request], encoder: Encoder) -> list[Job]:
        sample = next((each.messages for each in requests if image_paths(each.messages)), None)
        try:
            if sample is not None and encoder.vision is None:
                encoder.cache_images(sample, self._identity)
            return [Job(request=r, prompt_tokens=encoder.length(r.messages)) for r in requests]
        except TemplateError as error:
            raise InputError(
                f"The chat template of {self.name} refuses the prompt: {error}. "
                "Try --prompt single-turn."
            ) from error

    def _decode(self, model: Any, encoder: Encoder, jobs: Sequence[Job]) -> Decoded:
        if self._token_bytes is None:
            try:
                with torch.inference_mode():
                    shortest = min(jobs, key=lambda job: job.prompt_tokens)
                    self._token_bytes = try_out(model, encoder, shortest)
            except Unsupported as reason:
                log.info("%s uses stock batched generation, because %s.", self.name, reason)
                self._token_bytes = Unsupported(str(reason))
        steps = self._kernels + (["image cache"] if encoder.vision else [])
        self._facts = {"device": self._device, "steps": steps}
        if isinstance(self._token_bytes, Unsupported):
            steps.append("padded batches")
            self._facts["fallback_reason"] = str(self._token_bytes)
            return decode_in_batches(model, encoder, jobs)
        steps += CONTINUOUS_STEPS
        row_bytes = self._token_bytes * max(job.total_tokens for job in jobs)
        return decode_continuously(model, encoder, jobs, capacity_for(model, row_bytes))
