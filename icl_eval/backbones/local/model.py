"""Any transformers image-text-to-text or chat model."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from accelerate.utils.memory import clear_device_cache

from icl_eval.backbones.local.decoder import Decoder
from icl_eval.backbones.local.encoding import Encoder
from icl_eval.backbones.local.images import ImageEncoder, always_tiles
from icl_eval.backbones.local.weights import Weights
from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions, Request
from icl_eval.support.files import digest
from icl_eval.support.hardware import choose_device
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
        self._dtype = options.dtype or self._weights.precision_on(self._device)
        self.sees_images = self._weights.has_vision and not options.text_only
        if self.sees_images:
            self._processor = self._weights.load_processor_for_images()
        else:
            self._processor = self._weights.load_processor()
        self.fingerprint = digest(
            self._weights.revisions, self._dtype, "greedy", "unsplit images", *self._handling()
        )
        self._decoder: Decoder | None = None
        self._facts: dict[str, Any] = {}  # Kept when the weights are freed.

    @property
    def details(self) -> Mapping[str, Any]:
        return {**self._weights.revisions, "dtype": self._dtype, **self._facts}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        if self._decoder is None:
            log.info("Loading %s (%s, %s).", self.name, self._device, self._dtype)
            model = self._weights.load_model(self._device, self._dtype, spread=self._spread)
            encoder = self._adapt(model, self._processor)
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
        return ImageEncoder(processor, model, name=self.name, fingerprint=str(self.fingerprint))

    def _handling(self) -> list[str]:
        """What only some models need. Answers that were saved without it are not reused."""
        weights, encoder = self._weights, Encoder(self._processor)
        has_processor = self._processor is not encoder.tokenizer
        adapter = weights.adapter
        templated = adapter is not None and adapter.is_local and adapter.file("chat_template.jinja")
        needs = {
            "marked thoughts": encoder.has_special_markers or encoder.opening,
            "one-tile grid": self.sees_images and always_tiles(weights.config),
            "tiles by count": self.sees_images and weights.config.model_type == "llava_onevision",
            "causal model's processor": has_processor and not weights.is_image_text_model,
            "base's processor": templated and has_processor and not weights.adapter_has_processor,
            "adapter's tokenizer": not templated and weights.adapter_changed_tokenizer,
        }
        return [name for name, needed in needs.items() if needed]
