"""A PathGenIC checkpoint: its base model with LoRA adapters, reading slides through a connector."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from transformers.pytorch_utils import Conv1D

from icl_eval.backbones.engine.prompt import language_model
from icl_eval.backbones.local.encoding import Encoder
from icl_eval.backbones.local.model import LocalModel
from icl_eval.backbones.protocol import Model, ModelOptions
from icl_eval.backbones.trained.slide_tokens import TokenEncoder, slide_tokens
from icl_eval.data.features.bags import Bags
from icl_eval.models.checkpoint import MANIFEST, Checkpoint
from icl_eval.models.connector import Connector
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import digest, remembered_array

# As a share of the adapters' size. In bfloat16, 0.09 left SmolLM2's loss as it was; 0.4 raised it.
MOST_MERGING_ERROR = 0.15


class PathGenIC(LocalModel):
    def __init__(self, name: str, checkpoint: Checkpoint, options: ModelOptions) -> None:
        self._network = network = checkpoint.manifest.network
        try:
            text_only = replace(options, text_only=True)  # Slides reach it as tokens.
            super().__init__(network["base"], text_only, revision=network["base_revision"])
        except InputError as error:
            raise InputError(
                f"{name} needs its base model. {error} If that folder has moved, put its new path "
                f"under `base` in {checkpoint.folder / MANIFEST}."
            ) from error
        self.name, self.checkpoint = name, checkpoint
        self.own_prompt = network["prompt"]
        self._options, self._weights_file = options, checkpoint.weights
        self._revision = checkpoint.revision()
        self.fingerprint = digest(self.fingerprint, self._revision)

    @property
    def details(self) -> Mapping[str, Any]:
        base = {"base": self._network["base"], "base_revision": self._network["base_revision"]}
        return {**super().details, "revision": self._revision, **base}

    def note_writer(self) -> Model:
        """The base model: training has taught this one to write reports and nothing else."""
        return LocalModel(
            self._network["base"], self._options, revision=self._network["base_revision"]
        )

    def slide_vector(self, bags: Bags, case_id: str) -> NDArray[np.float64]:
        @torch.no_grad()
        def mean_token() -> NDArray[np.float64]:
            tokens = slide_tokens(self._connector, bags, case_id, self._network["max_patches"])
            return tokens.mean(dim=0).cpu().double().numpy()

        return remembered_array("vectors", digest(self._revision, bags.stamp(case_id)), mean_token)

    def close(self) -> None:
        vars(self).pop("_connector", None)
        super().close()

    def _handling(self) -> list[str]:
        return []  # It reads no pixels, and writes no working.

    @cached_property
    def _connector(self) -> Connector:
        connector = Connector(**self._network["connector"])
        connector.load_state_dict(self._saved("connector."))
        return connector.requires_grad_(False).to(self._device).eval()

    def _adapt(self, model: Any, processor: Any) -> Encoder:
        lora = self._network["lora"]
        adapted = add_lora(model, rank=lora["rank"], alpha=lora["alpha"])
        decoder, saved = adapted.model, self._saved("decoder.")
        adapters = {name: each for name, each in decoder.named_parameters() if each.requires_grad}
        if absent := sorted(adapters.keys() - saved.keys()):
            raise InputError(
                f"{self._weights_file} does not fit its base model: {some(absent, 2)}. "
                "Check that `base` in its checkpoint.json is the model that it was trained on."
            )
        decoder.load_state_dict(saved, strict=False)
        if _survive_merging(decoder):
            adapted.merge_and_unload()  # Each layer is then one product, not three.
        else:
            for each in adapters.values():
                each.data = each.data.to(model.dtype)  # As mixed precision did in training.
        return TokenEncoder(processor, model, self._connector, self._network["max_patches"])

    def _saved(self, prefix: str) -> dict[str, torch.Tensor]:
        tensors = load_file(self._weights_file).items()
        return {name.removeprefix(prefix): v for name, v in tensors if name.startswith(prefix)}


@torch.no_grad()
def _survive_merging(decoder: torch.nn.Module) -> bool:
    """In half precision, a small change to a large weight is rounded away."""
    from peft.tuners.lora import LoraLayer

    error = size = 0.0
    layers: list[Any] = [each for each in decoder.modules() if isinstance(each, LoraLayer)]
    for layer in layers:
        weight = layer.get_base_layer().weight
        if weight.is_meta or weight.itemsize < 2:  # Offloaded, or quantised.
            return False
        change = layer.get_delta_weight("default")
        kept = (weight + change).to(weight.dtype).float() - weight
        error += float((kept - change).square().sum())
        size += float(change.square().sum())
    return error <= MOST_MERGING_ERROR**2 * size


def add_lora(model: Any, *, rank: int, alpha: int) -> Any:
    """Freeze the model and adapt each linear layer of its language model, the result's `.model`."""
    from peft import LoraConfig, LoraModel

    decoder = language_model(model.requires_grad_(False))
    targets = [
        name
        for name, layer in decoder.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D)
    ]
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets)
    adapted = LoraModel(decoder, config, "default")
    for parameter in decoder.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()  # Small updates vanish in half precision.
    return adapted
