"""Runs a checkpoint's network on tiles: its colours, its precision and its pooling."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from icl_eval.slides.encoders.loading import NEEDS_RECIPE, load_model, load_processor
from icl_eval.slides.encoders.published import refusal
from icl_eval.slides.recipe import NetworkRecipe
from icl_eval.support.hardware import Precision, choose_device, choose_precision
from icl_eval.support.hub import ModelSource
from icl_eval.support.kernels import pack_linears

CPU_BATCH, GPU_BATCH = 4, 64  # A few tiles' activations fit a core's cache.
MOST_THREADS = 16


class Network:
    """Call it from up to `threads` threads, inside `shared_cores`."""

    def __init__(
        self,
        source: ModelSource,
        recipe: NetworkRecipe,
        tile_size: int,
        dtype: Precision | None,
        device: str | None,
    ) -> None:
        self._device = torch.device(choose_device(device))
        self._model, self._pooled = load_model(source, recipe)
        self._feature, self._leading = recipe.feature, _leading_tokens(self._model)
        if self._feature and not self._leading:
            raise refusal(source, "it has no class token", "Take `feature` out of the recipe.")
        if not self._feature and getattr(_inner(self._model), "global_pool", None) == "":
            raise refusal(source, "its files do not say how its tokens are pooled", NEEDS_RECIPE)
        self.input_size, colours, black = _input(source, recipe, tile_size)
        self._colours, self._black = colours.to(self._device), black.to(self._device)
        self.precision = dtype or _safe_precision(self._model, str(self._device))
        _mix_precision(self._model.to(self._device), self.precision, self._device)
        pack_linears(self._model)

        on_cpu = self._device.type == "cpu"
        self.batch_size = CPU_BATCH if on_cpu else GPU_BATCH
        self.threads = min(torch.get_num_threads(), MOST_THREADS) if on_cpu else 1

    @contextmanager
    def shared_cores(self) -> Iterator[None]:
        """Divide the cores among threads started in this block.

        A batch for each core is faster than all cores on one batch, where each operation waits
        for whichever core was taken away to read a tile.
        """
        cores = torch.get_num_threads()
        torch.set_num_threads(max(1, cores // self.threads))
        try:
            yield
        finally:
            torch.set_num_threads(cores)

    def __call__(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A row of features for each of up to `batch_size` RGB tiles of `input_size`."""
        # Kernels round differently by shape. One shape keeps a tile independent of its batch.
        batch = np.zeros((self.batch_size, *tiles.shape[1:]), np.uint8)
        batch[: len(tiles)] = tiles
        with torch.inference_mode():
            colours = torch.from_numpy(batch).to(self._device).float()
            pixels = (colours @ self._colours + self._black).permute(0, 3, 1, 2)
            with _autocast(self._device, self.precision):
                features = self._pool(self._model(pixel_values=pixels))
            return features[: len(tiles)].float().cpu().numpy()

    def _pool(self, output: Any) -> torch.Tensor:
        hidden: torch.Tensor = output.last_hidden_state
        if self._feature == "class-token":
            return hidden[:, 0]
        if self._feature == "class-token+mean":
            return torch.cat([hidden[:, 0], hidden[:, self._leading :].mean(dim=1)], dim=1)
        features: torch.Tensor | None = output.get("pooler_output") if self._pooled else None
        if features is not None:
            return features.flatten(1)
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(self._model, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(dim=1)


def _inner(model: Any) -> Any:
    return getattr(model, "timm_model", model)


def _leading_tokens(model: Any) -> int:
    """The class token and the registers, which come before the patches. 0 with no class token."""
    if getattr(_inner(model), "cls_token", None) is not None:
        return int(getattr(_inner(model), "num_prefix_tokens", 1))
    embeddings = getattr(model, "embeddings", None)
    if not hasattr(embeddings, "cls_token") and not hasattr(embeddings, "class_embedding"):
        return 0
    registers = getattr(embeddings, "register_tokens", None)
    distilled = hasattr(embeddings, "distillation_token")
    return 1 + distilled + (0 if registers is None else int(registers.shape[1]))


def _input(
    source: ModelSource, recipe: NetworkRecipe, tile_size: int
) -> tuple[int, torch.Tensor, torch.Tensor]:
    """The side that the model expects, and the matrix and offset that make its colours."""
    if recipe.input_size:
        mean, std = torch.tensor(recipe.mean), torch.tensor(recipe.std)
        return recipe.input_size, torch.diag(1 / (255 * std)), -mean / std
    processor = load_processor(source)
    return _input_side(processor, tile_size, source), *_colour_map(processor)


def _input_side(processor: Any, tile_size: int, source: ModelSource) -> int:
    """The size that the model expects. We scale to it; the processor would crop to it."""
    shape = processor(
        Image.new("RGB", (tile_size, tile_size)), return_tensors="pt"
    ).pixel_values.shape
    if len(shape) != 4 or shape[2] != shape[3]:
        raise refusal(source, "it does not take one square image")
    return int(shape[2])


def _colour_map(processor: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The processor's rescaling, normalisation and channel order, as a matrix and an offset.

    Four flat colours determine them, and one product then replaces the processor's slow loop.
    """
    probes = [Image.new("RGB", (32, 32), name) for name in ("black", "red", "lime", "blue")]
    pixels = processor(probes, return_tensors="pt").pixel_values
    centres = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2].float()
    return (centres[1:] - centres[0]) / 255, centres[0]


def _safe_precision(model: torch.nn.Module, device: str) -> Precision:
    # Batch normalisation magnifies rounding: in bfloat16, ResNet-50's cosine falls to 0.995.
    fragile = any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules())
    return "float32" if fragile else choose_precision(device)


def _autocast(device: torch.device, precision: Precision) -> torch.autocast:
    if precision == "float32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype=getattr(torch, precision))


def _mix_precision(model: torch.nn.Module, precision: Precision, device: torch.device) -> None:
    """Lower the matrix products only. Pixels, sums and norms in float32 cost little time."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.to(getattr(torch, precision))  # Once, where autocast would for every batch.
    stem = next((layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)), None)
    if stem is not None:
        forward = stem.forward

        def in_float32(pixels: torch.Tensor) -> torch.Tensor:
            with _autocast(device, "float32"):
                return forward(pixels.float())

        stem.forward = in_float32  # type: ignore[method-assign, assignment]
