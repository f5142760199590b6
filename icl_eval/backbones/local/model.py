"""Any transformers image-text-to-text or chat model, decoded greedily."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from accelerate.utils.memory import clear_device_cache

from icl_eval.backbones.local.decoder import Decoder
from icl_eval.backbones.local.encoding import Encoder, ImageEncoder
from icl_eval.backbones.local.weights import Weights
from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions, Request
from icl_eval.support.files import digest
from icl_eval.support.hardware import choose_device, choose_precision
from icl_eval.support.kernels import pack_linears, use_product_attention

log = logging.getLogger(__name__)


class LocalModel(Model):
    def __init__(self, name: str, options: ModelOptions, *, revision: str | None = None) -> None:
        self.name = name
        self._weights = Weights.locate(
            name, trust_remote_code=options.trust_remote_code, revision=revision
        )
        self._spread = True if options.device == "auto" else None
        self._device = choose_device(options.device)
        self._dtype = options.dtype or choose_precision(self._device)
        self.sees_images = self._weights.sees_images and not options.text_only
        self.fingerprint = digest(self._weights.revisions, self._dtype, "greedy", "unsplit images")
        self._decoder: Decoder | None = None
        self._facts: dict[str, Any] = {}  # Kept when the weights are freed.

    @property
    def details(self) -> Mapping[str, Any]:
        return {**self._weights.revisions, "dtype": self._dtype, **self._facts}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        if self._decoder is None:
            log.info("Loading %s (%s, %s).", self.name, self._device, self._dtype)
            processor = self._weights.load_processor()
            model = self._weights.load_model(self._device, self._dtype, spread=self._spread)
            encoder = self._adapt(model, processor)
            self._decoder = Decoder(model.requires_grad_(False).eval(), encoder, name=self.name)
            self._facts = self._decoder.facts
            if pack_linears(model):
                self._facts["steps"].append("packed weights")
            tower = getattr(model.config, "vision_config", None)
            use_product_attention(tower, model.device, model.dtype)
        yield from self._decoder.generate(requests)

    def close(self) -> None:
        if self._decoder is not None:
            self._decoder = None
            clear_device_cache(garbage_collection=True)

    def _adapt(self, model: Any, processor: Any) -> Encoder:
        """Fit the loaded model to its kind of input."""
        return ImageEncoder(processor, model, fingerprint=str(self.fingerprint))
