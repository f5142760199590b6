"""Turns messages into the inputs of `generate`, with the model's own processor."""

import copy
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from PIL import Image
from transformers.image_utils import make_flat_list_of_images

from icl_eval.backbones.local.vision import VisionCache, on_device
from icl_eval.backbones.protocol import Request
from icl_eval.prompting.messages import Messages, defused, image_paths, text_of

# Each view is one model tile. These are the names that processors give to splitting it.
SPLITTING_OPTIONS = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")

Inputs = dict[str, Any]


class Encoder:
    """What every kind of input shares: the tokenizer."""

    def __init__(self, processor: Any) -> None:
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        added = self.tokenizer.added_tokens_decoder.values()
        control = [t.content for t in added if t.special and t.content.strip()[1:]]
        self._control_token = re.compile("|".join(map(re.escape, control)) or "(?!)")
        self._processor = processor

    def safe(self, messages: Messages) -> Messages:
        return defused(messages, self._control_token)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def prepare(self, requests: Sequence[Request]) -> list[str]:
        """Get ready for these requests, and name the work that will be shared between them."""
        raise NotImplementedError

    def length(self, messages: Messages) -> int:
        raise NotImplementedError

    def inputs(self, batch: Sequence[Messages]) -> Inputs:
        """Padded on the left, on the model's device."""
        raise NotImplementedError

    def _chat(self, messages: Messages) -> Any:
        """A tokenizer's chat template takes each turn as one string."""
        if self._processor is not self.tokenizer:
            return messages
        return [{"role": message["role"], "content": text_of(message)} for message in messages]


class ImageEncoder(Encoder):
    def __init__(self, processor: Any, model: Any, *, fingerprint: str) -> None:
        super().__init__(processor)
        self._model, self._fingerprint = model, fingerprint
        self._text_side = processor
        self._vision: VisionCache | None = None
        images = getattr(processor, "image_processor", None)
        self._options = {name: False for name in SPLITTING_OPTIONS if hasattr(images, name)}

    def prepare(self, requests: Sequence[Request]) -> list[str]:
        sample = next((each.messages for each in requests if image_paths(each.messages)), None)
        if sample is not None and self._vision is None and VisionCache.suits(self._model):
            self._cache_images(sample)
        return ["image cache"] if self._vision else []

    def length(self, messages: Messages) -> int:
        return int(self._process(self._text_side, [messages])["input_ids"].shape[1])

    def inputs(self, batch: Sequence[Messages]) -> Inputs:
        encoded = self._process(self._text_side, batch)
        inputs = {name: on_device(value, self._model) for name, value in encoded.items()}
        paths = [path for messages in batch for path in image_paths(messages)]
        if self._vision is not None and paths:
            inputs["mm_encoder_outputs"] = self._vision.outputs(paths)
        return inputs

    def _cache_images(self, sample: Messages) -> None:
        """Keep pixels out of prompts from now on, if that gives `sample` the same tokens."""
        light = copy.copy(self._processor)
        light._process_images = _Placeholders(self._processor)
        try:
            ours, stock = (self._process(each, [sample]) for each in (light, self._processor))
        except (AttributeError, KeyError, TypeError, ValueError, IndexError):
            return
        if not any(map(_is_pixels, ours)) and all(_same(ours[n], stock.get(n)) for n in ours):
            self._text_side = light
            self._vision = VisionCache(self._model, self._pixels, self._fingerprint)

    def _process(self, processor: Any, batch: Sequence[Messages]) -> Mapping[str, Any]:
        common = {"add_generation_prompt": True, "tokenize": True, "return_tensors": "pt"}
        padding = {"padding": True, "padding_side": "left"}
        if processor is self.tokenizer:
            chats = list(map(self._chat, batch))
            encoded = processor.apply_chat_template(
                chats, padding=True, tokenizer_kwargs={"padding_side": "left"}, **common
            )
            return dict(encoded)
        with ExitStack() as opened:
            encoded = processor.apply_chat_template(
                [_with_open_images(messages, opened) for messages in batch],
                return_dict=True,
                processor_kwargs=padding | self._options,
                **common,
            )
        return dict(encoded)

    def _pixels(self, path: str) -> Mapping[str, Any]:
        alone: Messages = [{"role": "user", "content": [{"type": "image", "path": path}]}]
        return self._process(self._processor, [alone])


class _Placeholders:
    """Stands in for a processor's image step: each image's tokens and grid, without its pixels.

    They depend on the image's size alone, so each size is processed once.
    """

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._by_size: dict[tuple[int, int], tuple[dict[str, Any], list[str]]] = {}

    def __call__(self, images: Any, **options: Any) -> tuple[dict[str, Any], list[str]]:
        flat: Any = make_flat_list_of_images(images)
        known = [self._of(image, options) for image in flat]
        grids = {name: torch.cat([grid[name] for grid, _ in known]) for name in known[0][0]}
        return grids, [text for _, texts in known for text in texts]

    def _of(self, image: Any, options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        if image.size not in self._by_size:
            outputs, texts = self._processor._process_images([[image]], **options)
            grid = {
                name: value
                for name, value in outputs.items()
                if isinstance(value, torch.Tensor) and not _is_pixels(name)
            }
            self._by_size[image.size] = grid, texts
        return self._by_size[image.size]


def _with_open_images(messages: Messages, opened: ExitStack) -> list[dict[str, Any]]:
    """Opening reads the header alone; given a path, the processor would decode the pixels."""

    def part(given: Any) -> Any:
        if given["type"] != "image":
            return given
        return {"type": "image", "image": opened.enter_context(Image.open(given["path"]))}

    return [{"role": m["role"], "content": list(map(part, m["content"]))} for m in messages]


def _is_pixels(name: str) -> bool:
    return name.startswith("pixel_") or name == "image_patches"


def _same(ours: Any, stock: Any) -> bool:
    return isinstance(stock, torch.Tensor) and torch.equal(ours, stock)
