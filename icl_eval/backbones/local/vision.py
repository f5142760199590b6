"""Sends each image through the vision tower once, across arms and across runs."""

import inspect
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutputWithPooling

from icl_eval.support.files import cache_folder, content_digest, digest, replacing

IN_MEMORY_BYTES = 256 * 1024**2
ON_DISK_GIGABYTES = 10
TOWER_INTERNALS = ("last_hidden_state", "hidden_states", "attentions")

Features = dict[str, Any]  # One image's part of the model's `mm_encoder_outputs`.


class VisionCache:
    def __init__(
        self, model: Any, preprocess: Callable[[str], Mapping[str, Any]], fingerprint: str
    ) -> None:
        self._model, self._preprocess = model, preprocess
        self._identity = digest(fingerprint, model.device.type)
        self._recent: OrderedDict[str, tuple[Features, int]] = OrderedDict()
        self._folder = cache_folder("image-features")
        gigabytes = float(os.environ.get("ICL_EVAL_IMAGE_CACHE_GB", ON_DISK_GIGABYTES))
        self._limit = int(gigabytes * 1024**3)
        self._on_disk = self._evict(self._limit)

    @staticmethod
    def suits(model: Any) -> bool:
        takes_features = "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        return takes_features and hasattr(model.base_model, "get_image_features")

    def outputs(self, paths: Sequence[str]) -> dict[str, Any]:
        """The value for `mm_encoder_outputs`, as if the images had been encoded together."""
        images = [self._features(path) for path in paths]
        merged = BaseModelOutputWithPooling()
        for name in images[0]:
            merged[name] = _joined([image[name] for image in images])
        return {"image": merged}

    def _features(self, path: str) -> Features:
        if path not in self._recent:
            file = self._folder / f"{digest(self._identity, content_digest(Path(path)))}.pt"
            features = self._read(file) or self._encode(path, file)
            self._recent[path] = features, _size(list(features.values()))
            while (
                len(self._recent) > 1 and sum(n for _, n in self._recent.values()) > IN_MEMORY_BYTES
            ):
                self._recent.popitem(last=False)
        self._recent.move_to_end(path)
        return self._recent[path][0]

    def _read(self, file: Path) -> Features | None:
        try:
            features: Features = torch.load(
                file, map_location=self._model.device, weights_only=True
            )
            file.touch()  # Eviction goes by last use.
        except Exception:  # Absent, evicted by another run, or damaged: encode it again.
            return None
        return features

    def _encode(self, path: str, file: Path) -> Features:
        tower = self._model.base_model.get_image_features
        accepted = inspect.signature(tower).parameters
        inputs = {
            name: on_device(value, self._model)
            for name, value in self._preprocess(path).items()
            if name in accepted
        }
        output = tower(**inputs, return_dict=True)
        features = {name: _own(v) for name, v in output.items() if name not in TOWER_INTERNALS}
        # A full disk costs time, not results. torch reports it as a RuntimeError.
        with suppress(OSError, RuntimeError):
            with replacing(file) as scratch:
                torch.save(features, scratch)
            self._on_disk += file.stat().st_size
            if self._on_disk > self._limit:
                self._on_disk = self._evict(int(0.9 * self._limit))
        return features

    def _evict(self, limit: int) -> int:
        """Delete the least recently used files beyond `limit` bytes, and return what is left."""
        files = []
        for file in self._folder.glob("*.pt"):
            with suppress(FileNotFoundError):
                status = file.stat()
                files.append((status.st_mtime_ns, status.st_size, file))
        total = sum(size for _, size, _ in files)
        for _, size, file in sorted(files):
            if total <= limit:
                break
            file.unlink(missing_ok=True)
            total -= size
        return total


def on_device(value: Any, model: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to(model.device, model.dtype if value.is_floating_point() else None)


def _own(value: Any) -> Any:
    """Tensors copied out of the tower's larger buffers, in plain lists."""
    return value.clone() if isinstance(value, torch.Tensor) else [_own(item) for item in value]


def _size(value: Any) -> int:
    return int(value.nbytes) if isinstance(value, torch.Tensor) else sum(map(_size, value))


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(list(parts))
    if isinstance(parts[0][0], torch.Tensor):
        return [tensor for part in parts for tensor in part]
    return [_joined(layer) for layer in zip(*parts, strict=True)]  # Qwen3-VL: a list a layer.
