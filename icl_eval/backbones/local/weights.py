"""Finds and loads a transformers model, its processor and any PEFT adapter."""

import json
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
import transformers

from icl_eval.backbones.local.encoding import takes_chat_parts
from icl_eval.backbones.local.explaining import explained
from icl_eval.support.errors import InputError, some
from icl_eval.support.hardware import Precision, choose_precision
from icl_eval.support.hub import ModelSource, locate_model
from icl_eval.support.processes import processes

WEIGHTS_SHARE_OF_A_GPU = 0.8  # Larger models are spread, to leave room for the attention cache.
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
# What models with their own code call the vision tower in their configuration.
TOWER_NAMES = ("vision_config", "visual", "mm_vision_tower", "visual_tokenizer_config")
# Trained in bfloat16, with activations beyond float16's range.
OVERFLOW_FLOAT16 = ("gemma2", "gemma3_text", "glm4")


@dataclass(frozen=True, kw_only=True)
class Weights:
    base: ModelSource
    adapter: ModelSource | None
    config: Any
    trust_remote_code: bool

    @classmethod
    def locate(cls, name: str, *, trust_remote_code: bool, revision: str | None = None) -> Self:
        source, adapter = locate_model(name, revision), None
        with explained(name):
            _refuse_original_llava(source)
            if source.is_adapter:
                adapter = source
                base = json.loads(source.config_file.read_bytes()).get("base_model_name_or_path")
                if not base:
                    raise InputError(
                        f"{source.config_file} names no base_model_name_or_path. "
                        "Set it to the model that the adapter was trained on."
                    )
                source = locate_model(base)
                _refuse_original_llava(source)
            config = transformers.AutoConfig.from_pretrained(
                source.location, trust_remote_code=trust_remote_code, **source.pin
            )
        weights = cls(
            base=source, adapter=adapter, config=config, trust_remote_code=trust_remote_code
        )
        if weights.auto_class is None:
            raise InputError(
                f"{name} is a {config.model_type} model, which does not write text. "
                "Give an image-text-to-text model or a chat model."
            )
        return weights

    @property
    def auto_class(self) -> Any:
        for auto, known in (
            (transformers.AutoModelForImageTextToText, "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING"),
            (transformers.AutoModelForCausalLM, "MODEL_FOR_CAUSAL_LM_MAPPING"),
        ):
            remote = getattr(self.config, "auto_map", {}) if self.trust_remote_code else {}
            if type(self.config) in getattr(transformers, known) or auto.__name__ in remote:
                return auto
        return None

    @property
    def is_image_text_model(self) -> bool:
        return self.auto_class is transformers.AutoModelForImageTextToText

    @cached_property
    def has_vision(self) -> bool:
        """Some models with a vision tower are registered only as causal language models."""
        if self.is_image_text_model or "vision_config" in self.config.sub_configs:
            return True
        if self.auto_class.__name__ not in getattr(self.config, "auto_map", {}):
            return False
        named = any(getattr(self.config, name, None) for name in TOWER_NAMES)
        return named or self.base.file("preprocessor_config.json") is not None

    def precision_on(self, device: str) -> Precision:
        precision = choose_precision(device)
        overflows = self.config.get_text_config().model_type in OVERFLOW_FLOAT16
        return "float32" if precision == "float16" and overflows else precision

    @property
    def revisions(self) -> dict[str, str]:
        if self.adapter is None:
            return {"revision": self.base.revision}
        base = {"base": self.base.name, "base_revision": self.base.revision}
        return {"revision": self.adapter.revision, **base}

    def load_processor(self) -> Any:
        """A processor for an image-text-to-text model, else a tokenizer."""
        processor = self._processor() if self.is_image_text_model else self._tokenizer()
        if not getattr(processor, "chat_template", None):
            name = (self.adapter or self.base).name
            raise InputError(f"{name} has no chat template. Use its instruction-tuned version.")
        return processor

    def load_processor_for_images(self) -> Any:
        """Also for a causal model with a vision tower, if it has one that takes images in chats."""
        if not self.is_image_text_model:
            with suppress(InputError):
                if takes_chat_parts(processor := self._processor()):
                    return processor
        return self.load_processor()

    @cached_property
    def adapter_changed_tokenizer(self) -> bool:
        """Trainers save the tokenizer beside an adapter, whether they changed it or not."""
        if self.adapter is None or not self.adapter.file("tokenizer_config.json"):
            return False
        own, base = (self._load(transformers.AutoTokenizer, s) for s in (self.adapter, self.base))
        return (own.chat_template or base.chat_template, own.get_vocab()) != (
            base.chat_template,
            base.get_vocab(),
        )

    @cached_property
    def adapter_has_processor(self) -> bool:
        return self.adapter is not None and any(map(self.adapter.file, PROCESSOR_FILES))

    def _tokenizer(self) -> Any:
        source = self.adapter if self.adapter and self.adapter_changed_tokenizer else self.base
        return self._load(transformers.AutoTokenizer, source)

    def _processor(self) -> Any:
        """The base model's, with whichever parts an adapter brings."""
        if self.adapter and self.adapter_has_processor and self.adapter.file("chat_template.jinja"):
            return self._load(transformers.AutoProcessor, self.adapter)
        processor = self._load(transformers.AutoProcessor, self.base)
        if self.adapter_changed_tokenizer:
            tokenizer = self._tokenizer()
            if tokenizer.chat_template not in (None, processor.tokenizer.chat_template):
                processor.chat_template = tokenizer.chat_template
            processor.tokenizer = tokenizer
        return processor

    def _load(self, auto: Any, source: ModelSource) -> Any:
        options: dict[str, Any] = {"trust_remote_code": self.trust_remote_code, **source.pin}
        with explained(source.name):
            loaded = auto.from_pretrained(source.location, **options)
            # Installing torchvision must not change the pixels. With video, it is always there.
            backend = getattr(getattr(loaded, "image_processor", None), "backend", None)
            if backend == "torchvision" and not hasattr(loaded, "video_processor"):
                loaded.image_processor = transformers.AutoImageProcessor.from_pretrained(
                    source.location, backend="pil", **options
                )
        return loaded

    def load_model(self, device: str, dtype: Precision, *, spread: bool | None = None) -> Any:
        """By default the model is spread over devices only if it does not fit one."""
        if processes().count > 1:
            spread = False  # The other GPUs are the other processes'.
        elif spread is None:
            spread = self._too_large(device, dtype)
        with explained(self.base.name):
            model, report = self.auto_class.from_pretrained(
                self.base.location,
                dtype=getattr(torch, dtype),
                device_map="auto" if spread else device,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
                **self.base.pin,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.base.name} lacks weights, which would be random: {some(missing, 3)}. "
                "Download or save the whole model again."
            )
        return (_adapted(model, self.adapter) if self.adapter else model).eval()

    def _too_large(self, device: str, dtype: Precision) -> bool:
        if not device.startswith("cuda"):
            return False
        with torch.device("meta"):
            shell = self.auto_class.from_config(
                self.config, trust_remote_code=self.trust_remote_code
            )
        size = shell.num_parameters() * getattr(torch, dtype).itemsize
        return bool(size > WEIGHTS_SHARE_OF_A_GPU * torch.cuda.mem_get_info(device)[0])


def _refuse_original_llava(source: ModelSource) -> None:
    """Such a folder, or its LoRA, would load as another model: without its vision tower."""
    file = source.file("config.json")
    config = json.loads(file.read_bytes()) if file else {}
    if "mm_vision_tower" in config and not config.keys() & {"vision_config", "auto_map"}:
        raise InputError(
            f"{source.name} is in LLaVA's original format, which transformers does not read. "
            "Give a copy in transformers' format (the names of these often end in -hf), or make "
            "one with convert_llava_weights_to_hf.py from transformers' repository."
        )


def _adapted(model: Any, adapter: ModelSource) -> Any:
    with explained(adapter.name), warnings.catch_warnings():
        from peft import PeftModel

        # PEFT only warns when an adapter does not fit, and the base model would answer for it.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        wrapped = PeftModel.from_pretrained(model, adapter.location, **adapter.pin)
    if wrapped.active_peft_config.is_prompt_learning:
        raise InputError(f"{adapter.name} is a prompt-learning adapter. Use one such as LoRA.")
    return wrapped.get_base_model()  # Not merged: in half precision that rounds the update away.
