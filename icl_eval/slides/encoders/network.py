"""A transformers vision model as a function from tiles to feature vectors."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from icl_eval.support.errors import InputError, first_line, some
from icl_eval.support.hardware import Precision, choose_device, choose_precision
from icl_eval.support.hub import ModelSource, quiet_loading
from icl_eval.support.kernels import pack_linears

CPU_BATCH, GPU_BATCH = 4, 64  # A few tiles' activations fit a core's cache.
MOST_WORKERS, GPU_WORKERS = 16, 8
UNUSED_WEIGHTS = ("pooler.", "mask_token", "num_batches_tracked")  # They may be missing.


class TileEncoder:
    """Call it from `workers` threads, inside `shared_cores`."""

    def __init__(
        self, source: ModelSource, *, tile_size: int, dtype: Precision | None, device: str | None
    ) -> None:
        self._device = torch.device(choose_device(device))
        self._model, self._pooled, processor = _load(source)
        self._side = _input_side(processor, tile_size, source)
        self._colours, self._black = (part.to(self._device) for part in _colour_map(processor))
        self.precision = dtype or _safe_precision(self._model, str(self._device))
        _mix_precision(self._model.to(self._device), self.precision, self._device)
        pack_linears(self._model)

        on_cpu = self._device.type == "cpu"
        self.batch_size = CPU_BATCH if on_cpu else GPU_BATCH
        self.workers = min(torch.get_num_threads(), MOST_WORKERS) if on_cpu else GPU_WORKERS
        # Workers read their tiles side by side, but take turns on a GPU.
        self._turn: AbstractContextManager[Any] = nullcontext() if on_cpu else threading.Lock()

    @contextmanager
    def shared_cores(self) -> Iterator[None]:
        """Divide the cores among threads started in this block.

        A batch for each core is faster than all cores on one batch, where each operation waits
        for whichever core was taken away to read a tile.
        """
        cores = torch.get_num_threads()
        torch.set_num_threads(max(1, cores // self.workers))
        try:
            yield
        finally:
            torch.set_num_threads(cores)

    def __call__(self, tiles: Sequence[Image.Image]) -> NDArray[np.float32]:
        """A row of features for each of up to `batch_size` RGB tiles."""
        # Kernels round differently by shape. One shape keeps a tile independent of its batch.
        size = (self._side, self._side)
        batch = np.zeros((self.batch_size, *size, 3), np.uint8)
        for row, tile in enumerate(tiles):
            batch[row] = np.asarray(tile.resize(size, Image.Resampling.BICUBIC))
        with self._turn, torch.inference_mode():
            colours = torch.from_numpy(batch).to(self._device).float()
            pixels = (colours @ self._colours + self._black).permute(0, 3, 1, 2)
            with _autocast(self._device, self.precision):
                features = self._pool(self._model(pixel_values=pixels))
            return features[: len(tiles)].float().cpu().numpy().copy()

    def _pool(self, output: Any) -> torch.Tensor:
        features: torch.Tensor | None = output.get("pooler_output") if self._pooled else None
        if features is not None:
            return features.flatten(1)
        hidden: torch.Tensor = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(self._model, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(dim=1)


def _load(source: ModelSource) -> tuple[Any, bool, Any]:
    """The vision model, whether its pooler can be trusted, and its image processor."""
    options: dict[str, Any] = {**source.pin, "trust_remote_code": False}
    try:
        with quiet_loading():
            processor = AutoImageProcessor.from_pretrained(
                source.location, backend="pil", **options
            )
            model, loading = AutoModel.from_pretrained(
                source.location, dtype=torch.float32, output_loading_info=True, **options
            )
    except (OSError, ValueError, ImportError) as error:
        raise _not_an_encoder(source, first_line(error)) from error
    missing = sorted(loading["missing_keys"])
    if hasattr(model, "vision_model"):  # CLIP and SigLIP also hold a text tower.
        model = model.vision_model
        missing = [key for key in missing if key.startswith("vision_model.")]
    if model.main_input_name != "pixel_values":
        raise _not_an_encoder(source, "it does not take images alone")
    if untrained := [key for key in missing if not any(part in key for part in UNUSED_WEIGHTS)]:
        raise _not_an_encoder(source, f"its files lack the weights {some(untrained, 2)}")
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # A masked autoencoder would hide most of each tile.
    # ViT's dense pooler is never trained, though some checkpoints store its random weights.
    dense_pooler = hasattr(getattr(model, "pooler", None), "dense")
    return model, not dense_pooler and not any("pooler." in key for key in missing), processor


def _not_an_encoder(source: ModelSource, reason: str) -> InputError:
    return InputError(
        f"{source.name} cannot be used as a tile encoder ({reason}). "
        "Give --encoder a transformers vision model, such as facebook/dinov2-small."
    )


def _input_side(processor: Any, tile_size: int, source: ModelSource) -> int:
    """The size that the model expects. We scale to it; the processor would crop to it."""
    shape = processor(
        Image.new("RGB", (tile_size, tile_size)), return_tensors="pt"
    ).pixel_values.shape
    if len(shape) != 4 or shape[2] != shape[3]:
        raise _not_an_encoder(source, "it does not take one square image")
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
