"""Finds and loads a transformers model, its processor and any PEFT adapter."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from safetensors import SafetensorError

from icl_eval.support.errors import InputError, some
from icl_eval.support.hardware import Precision
from icl_eval.support.hub import ModelSource, locate_model, quiet_loading
from icl_eval.support.processes import processes

WEIGHTS_SHARE_OF_A_GPU = 0.8  # Larger models are spread, to leave room for the attention cache.


@dataclass(frozen=True, slots=True, kw_only=True)
class Weights:
    base: ModelSource
    adapter: ModelSource | None
    config: Any
    trust_remote_code: bool

    @classmethod
    def locate(cls, name: str, *, trust_remote_code: bool, revision: str | None = None) -> Self:
        source, adapter = locate_model(name, revision), None
        with _explained(name):
            if source.is_adapter:
                adapter = source
                base = json.loads(source.config_file.read_bytes()).get("base_model_name_or_path")
                if not base:
                    raise InputError(f"{source.config_file} names no base_model_name_or_path.")
                source = locate_model(base)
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
    def sees_images(self) -> bool:
        return self.auto_class is transformers.AutoModelForImageTextToText

    @property
    def revisions(self) -> dict[str, str]:
        if self.adapter is None:
            return {"revision": self.base.revision}
        base = {"base": self.base.name, "base_revision": self.base.revision}
        return {"revision": self.adapter.revision, **base}

    def load_processor(self) -> Any:
        """A processor for a model that sees images, else a tokenizer."""
        source = self.base
        if self.adapter and self.adapter.config_file.with_name("chat_template.jinja").exists():
            source = self.adapter
        auto: Any = transformers.AutoProcessor if self.sees_images else transformers.AutoTokenizer
        with _explained(source.name):
            processor = auto.from_pretrained(
                source.location, trust_remote_code=self.trust_remote_code, **source.pin
            )
        if not getattr(processor, "chat_template", None):
            raise InputError(
                f"{source.name} has no chat template. Use its instruction-tuned version."
            )
        return processor

    def load_model(self, device: str, dtype: Precision, *, spread: bool | None = None) -> Any:
        """By default the model is spread over devices only if it does not fit one."""
        spread = self._too_large(device, dtype) if spread is None else spread
        with _explained(self.base.name):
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
                f"{self.base.name} lacks weights, which would be random: {some(missing, 3)}."
            )
        return (_adapted(model, self.adapter) if self.adapter else model).eval()

    def _too_large(self, device: str, dtype: Precision) -> bool:
        if not device.startswith("cuda") or processes().count > 1:
            return False
        with torch.device("meta"):
            shell = self.auto_class.from_config(
                self.config, trust_remote_code=self.trust_remote_code
            )
        size = shell.num_parameters() * getattr(torch, dtype).itemsize
        return bool(size > WEIGHTS_SHARE_OF_A_GPU * torch.cuda.mem_get_info(device)[0])


def _adapted(model: Any, adapter: ModelSource) -> Any:
    with _explained(adapter.name), warnings.catch_warnings():
        from peft import PeftModel

        # PEFT only warns when an adapter does not fit, and the base model would answer for it.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        wrapped = PeftModel.from_pretrained(model, adapter.location, **adapter.pin)
    if wrapped.active_peft_config.is_prompt_learning:
        raise InputError(f"{adapter.name} is a prompt-learning adapter. Use one such as LoRA.")
    return wrapped.get_base_model()  # Not merged: in half precision that rounds the update away.


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn a loading error into one line."""
    try:
        with quiet_loading():
            yield
    except InputError:
        raise
    except (ImportError, OSError, ValueError, RuntimeError, SafetensorError, UserWarning) as error:
        raise InputError(_explanation(name, " ".join(str(error).split()))) from error


def _explanation(name: str, problem: str) -> str:
    if "trust_remote_code" in problem:
        return f"{name} runs its own code. If you trust it, add --trust-remote-code."
    if "torchvision" in problem.lower():
        return f'{name} needs torchvision. In the checkout, run: pip install ".[vision]"'
    return f"{name} cannot be loaded: {problem[:400]}"
