"""Trains PathGenIC's connector and LoRA adapters on the tokens of each report."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import send_to_device
from peft.helpers import disable_input_dtype_casting
from torch.nn.functional import cross_entropy

from icl_eval.backbones.engine.jobs import context_length
from icl_eval.backbones.local.decoder import Decoder
from icl_eval.backbones.local.weights import Weights
from icl_eval.backbones.protocol import Failure, Request
from icl_eval.backbones.trained.pathgenic import add_lora
from icl_eval.backbones.trained.slide_tokens import TokenEncoder, slide_tokens
from icl_eval.data.case import Case
from icl_eval.methods.pipeline import TOKENS_A_WORD
from icl_eval.models.connector import Connector
from icl_eval.prompting.composer import Composer, as_tokens
from icl_eval.prompting.messages import feature_parts
from icl_eval.prompting.template import Template
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic.alignment import alignment_stage
from icl_eval.training.pathgenic.attention import use_causal_products
from icl_eval.training.pathgenic.context import training_context
from icl_eval.training.pathgenic.samples import Sampler
from icl_eval.training.pathgenic.settings import PathGenICSettings
from icl_eval.training.task import Task
from icl_eval.training.validation import validation_bleu

VALIDATION_TOKENS = 400
LENGTH_STEP = 32  # Rows are filled to a multiple of it: oneDNN compiles a kernel for each shape.
ALIGNED_RATE = 1e-4  # A higher learning rate for the connector undoes its alignment.


class _Network(torch.nn.Module):
    def __init__(self, model: Any, connector: Connector, decoder: torch.nn.Module) -> None:
        super().__init__()
        # Only these two are saved, under names that do not depend on the model around them.
        self.connector, self.decoder = connector, decoder
        self._call_model = model.__call__

    def forward(self, *, embed: Any, answers: torch.Tensor) -> torch.Tensor:
        """`answers` holds, at each place, the next token where that is the report's, else -1."""
        inputs = embed()  # Inside `forward`, so the connector runs in mixed precision.
        mixed = torch.is_autocast_enabled(answers.device.type)  # It would only undo LoRA's casts.
        # Padding lies on the right, where no token looks, so attention needs no mask.
        with disable_input_dtype_casting(self.decoder, active=mixed):
            logits = self._call_model(
                inputs_embeds=inputs["inputs_embeds"], logits_to_keep=answers >= 0, use_cache=False
            ).logits
        losses = cross_entropy(logits.float(), answers[answers >= 0], reduction="none")
        # A mean for each report, so that the loss is the same however cases are batched.
        own = losses.split((answers >= 0).sum(dim=1).tolist())
        return torch.stack([each.mean() for each in own]).mean()


class PathGenICTask(Task):
    def __init__(self, data: TrainingData, settings: PathGenICSettings) -> None:
        assert settings.device and settings.dtype
        self._data, self._settings, self.cases = data, settings, data.train
        width = settings.width or -(-data.width // settings.heads) * settings.heads
        if width % settings.heads:
            raise InputError(f"The connector's width, {width}, must be a multiple of its heads.")
        weights = Weights.locate(settings.model, trust_remote_code=settings.trust_remote_code)
        if weights.adapter is not None:
            raise InputError(f"{settings.model} is an adapter. Merge it into its base model first.")
        processor = weights.load_processor()
        template = Template.load(settings.prompt)
        composer = Composer(
            template=template, visuals=as_tokens(data.bags), example_words=settings.example_words
        )
        context = training_context(data, settings, template)

        torch.manual_seed(settings.seed)
        model = weights.load_model(settings.device, settings.dtype, spread=False)
        if settings.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        base = weights.base
        guided = any("guideline" in notes for notes in context.notes.values())
        self.description = {
            "base": str(Path(base.name).resolve()) if base.is_local else base.name,
            "base_revision": base.revision,
            "prompt": template.source,
            "max_patches": settings.max_patches,
            "categories": digest([case.category for case in data.train]) if guided else None,
            "lora": {"rank": settings.lora_rank, "alpha": settings.lora_alpha},
            "connector": {
                "feature_width": data.width,
                "width": width,
                "out_width": model.get_input_embeddings().embedding_dim,
                **settings.model_dump(include={"tokens", "layers", "heads", "dropout"}),
            },
        }
        self._connector = connector = Connector(**self.description["connector"])
        connector.standardise.fit(data.sample_patches())
        self._encoder = TokenEncoder(processor, model, connector, settings.max_patches)
        self.first_stage = alignment_stage(
            connector,
            data,
            settings,
            tokenizer=self._encoder.tokenizer,
            embeddings=model.get_input_embeddings().weight,
        )
        most = ALIGNED_RATE if self.first_stage else settings.learning_rate
        rate = settings.connector_rate or min(settings.learning_rate, most)
        self.rate_shares = {"connector": rate / settings.learning_rate}
        decoder = add_lora(model, **self.description["lora"]).model
        use_causal_products(decoder.config, model.device, model.dtype)
        self.network = _Network(model, connector, decoder)
        self._decoder = Decoder(model, self._encoder, name=settings.model)
        self._sampler = Sampler(
            composer=composer,
            context=context,
            encoder=self._encoder,
            settings=settings,
            limit=context_length(model),
        )
        self._sampler.require_room([*self.cases, *context.validation])

    def batch(self, cases: Sequence[Case]) -> dict[str, Any]:
        return self._batch(cases, thinned=True)

    def _batch(self, cases: Sequence[Case], *, thinned: bool) -> dict[str, Any]:
        rows, answers, slide_ids = [], [], []
        for case in cases:
            messages, prompt, answer = self._sampler.sample(case, thinned=thinned)
            row = (prompt + answer)[:-1]
            spare = -len(row) % LENGTH_STEP if self._sampler.has_room(len(row) + LENGTH_STEP) else 0
            rows.append(row + answer[-1:] * spare)
            answers.append(torch.tensor([-1] * (len(prompt) - 1) + answer + [-1] * spare))
            slide_ids += [part["id"] for part in feature_parts(messages)]

        def embed() -> dict[str, Any]:
            most, bags = self._settings.max_patches, self._data.bags
            slides = [slide_tokens(self._connector, bags, id_, most) for id_ in slide_ids]
            return self._encoder.embed(rows, slides, side="right")

        padded = torch.nn.utils.rnn.pad_sequence(answers, batch_first=True, padding_value=-1)
        return {"embed": embed, "answers": padded}

    def validate(self) -> dict[str, float]:
        cases = self._sampler.context.validation
        if not cases:
            return {}
        texts = {}
        for result in self._decoder.generate(map(self._request, cases)):
            if isinstance(result, Failure):
                raise InputError(f"Validation failed on '{result.id}': {result.reason}")
            texts[result.id] = result.text
        bleu4 = validation_bleu((texts[case.id] for case in cases), cases)
        return {"bleu4": bleu4, "log_likelihood": -fmean(map(self._loss, cases))}

    def _loss(self, case: Case) -> float:
        batch = send_to_device(self._batch([case], thinned=False), self._settings.device)
        return float(self.network(**batch))

    def _request(self, case: Case) -> Request:
        messages, prompt, _ = self._sampler.sample(case, thinned=False)
        wanted = min(VALIDATION_TOKENS, TOKENS_A_WORD * len(case.report.split()) + 16)
        room = (self._sampler.limit or len(prompt) + wanted) - len(prompt)
        return Request(
            id=case.id, messages=messages, max_new_tokens=min(wanted, room), bags=self._data.bags
        )


def make_task(kind: str, data: TrainingData, settings: PathGenICSettings) -> PathGenICTask:
    return PathGenICTask(data, settings)
