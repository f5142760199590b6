"""Turns messages with images into the inputs of `generate`, with the model's own processor."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from PIL import Image
from transformers.image_utils import make_flat_list_of_images

from icl_eval.backbones.local.encoding import MISFITS, Encoder, Inputs
from icl_eval.backbones.local.vision import VisionCache, on_device
from icl_eval.backbones.protocol import Request
from icl_eval.prompting.messages import Messages, Part, image_paths
from icl_eval.support.errors import InputError, first_line

# Each view is one model tile. These are the names that processors give to splitting it.
SPLITTING_OPTIONS = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")


def always_tiles(config: Any) -> bool:
    """LLaVA-NeXT and its kin have no such option, only a list of grids to choose from."""
    return config.model_type in ("llava_next", "llava_next_video", "granite4_vision")


class ImageEncoder(Encoder):
    def __init__(self, processor: Any, model: Any, *, name: str, fingerprint: str) -> None:
        super().__init__(processor)
        self._model, self._name, self._fingerprint = model, name, fingerprint
        self._light = copy.copy(processor)  # Gives a prompt's tokens without reading its pixels.
        self._light._process_images = _Placeholders(processor)
        self._vision: VisionCache | None = None
        self._cacheable: dict[int, bool] = {}  # By the number of images in a prompt.
        images = getattr(processor, "image_processor", None)
        self._options = {name: False for name in SPLITTING_OPTIONS if hasattr(images, name)}
        if images is not None and always_tiles(model.config):
            side = model.config.vision_config.image_size
            model.config.image_grid_pinpoints = images.image_grid_pinpoints = [[side, side]]

    def prepare(self, requests: Sequence[Request]) -> list[str]:
        # LLaVA-OneVision, for one, treats an image by how many others the prompt has.
        samples = {len(image_paths(each.messages)): each.messages for each in requests}
        for count, sample in samples.items():
            if count and count not in self._cacheable:
                self._cacheable[count] = self._try_out(sample)
        if self._vision is None and any(self._cacheable.values()):
            self._vision = VisionCache(self._model, self._pixels, self._fingerprint)
        return ["image cache"] if self._vision else []

    def length(self, messages: Messages) -> int:
        return int(self._process(self._processor_for([messages]), [messages])["input_ids"].shape[1])

    def inputs(self, batch: Sequence[Messages]) -> Inputs:
        processor = self._processor_for(batch)
        encoded = self._process(processor, batch)
        inputs = {name: on_device(value, self._model) for name, value in encoded.items()}
        if self._vision is not None and processor is self._light:
            paths = [path for messages in batch for path in image_paths(messages)]
            inputs["mm_encoder_outputs"] = self._vision.outputs(paths)
        return inputs

    def _processor_for(self, batch: Sequence[Messages]) -> Any:
        counts = {len(image_paths(messages)) for messages in batch} - {0}
        cached = counts and all(self._cacheable[count] for count in counts)
        return self._light if cached else self._processor

    def _try_out(self, sample: Messages) -> bool:
        """Whether the cache suits `sample`, whose first and last images must both leave a mark."""
        advice = "Add --text-only, or serve the model and use --model openai:NAME."
        if self._processor is self.tokenizer:
            raise InputError(f"{self._name} has no processor that puts images in a chat. {advice}")
        try:
            stock = self._process(self._processor, [sample])
        except MISFITS as error:
            raise InputError(
                f"The processor of {self._name} refuses the images ({first_line(error)}). {advice}"
            ) from error
        cacheable = self._cache_gives(sample, stock)
        quickest = self._light if cacheable else self._processor
        for place in {0, len(image_paths(sample)) - 1}:
            try:
                fewer = self._process(quickest, [_without_image(sample, place)])
            except MISFITS:  # It insists on an image, so it uses it.
                continue
            if _same(fewer["input_ids"], stock["input_ids"]):
                raise InputError(f"The chat template of {self._name} leaves images out. {advice}")
        return cacheable

    def _cache_gives(self, sample: Messages, stock: Mapping[str, Any]) -> bool:
        """Whether images that were encoded one at a time give `sample` the same tokens."""
        if not VisionCache.suits(self._model):
            return False
        try:
            ours = self._process(self._light, [sample])
        except MISFITS:
            return False
        return not any(map(_is_pixels, ours)) and all(_same(ours[n], stock.get(n)) for n in ours)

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


def _without_image(messages: Messages, place: int) -> Messages:
    places = itertools.count()

    def stays(part: Part) -> bool:
        return part["type"] != "image" or next(places) != place

    return [{"role": m["role"], "content": list(filter(stays, m["content"]))} for m in messages]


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
