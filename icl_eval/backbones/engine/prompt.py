"""A prompt as the language model would receive it from stock `generate`.

The model itself merges images and works out positions and masks. We stop it at the door of its
language model and keep what it was carrying, so nothing here knows one family from another.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from icl_eval.backbones.engine.jobs import GREEDY

Indices = NDArray[np.int64]
LAYER_KINDS = ("full_attention", "sliding_attention")
_UNDERSTOOD = {"input_ids", "inputs_embeds", "position_ids", "attention_mask", "visual_pos_masks"}


class Unsupported(Exception):
    """The model does something that the continuous decoder does not reproduce."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    tokens: list[int]
    token_tensor: torch.Tensor
    # Tokens x (width x layers). Most models feed the first layer alone; Qwen3-VL adds to others.
    embeddings: torch.Tensor
    positions: Indices  # Planes x tokens; Qwen-VL has time, height and width.
    # For each of LAYER_KINDS, the last token that each token sees. Gemma 3's images look ahead.
    reach: Indices
    signature: Indices  # Where two prompts' signatures start alike, so do their keys and values.
    adjust_logits: Any  # The model's own logits processors, such as a repetition penalty.

    def shareable(self, common: int) -> int:
        """How much of a common prefix can be reused: nothing in it may look past its end."""
        common = min(common, len(self.tokens) - 1)  # The last token's logits are needed.
        furthest = np.maximum.accumulate(self.reach[:, :common].max(axis=0))
        closed = np.flatnonzero(furthest == np.arange(common))
        return int(closed[-1]) + 1 if len(closed) else 0


def language_model(model: Any) -> Any:
    decoder = model.get_decoder()
    return decoder.base_model if hasattr(decoder, "lm_head") else decoder


def capture(model: Any, inputs: Mapping[str, Any], **options: Any) -> Prompt:
    def prepared(
        model: Any,
        input_ids: Any,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **rest: Any,
    ) -> Any:
        first = model.prepare_inputs_for_generation(input_ids, is_first_iteration=True, **rest)
        return logits_processor, _handed_on(model, first)

    adjust, handed = model.generate(**inputs, **GREEDY, **options, custom_generate=prepared)
    stacked = handed.pop("deepstack_visual_embeds", None) or []
    for name, value in handed.items():
        if isinstance(value, torch.Tensor | list) and name not in _UNDERSTOOD:
            raise Unsupported(f"its language model takes {name}")
    if handed.get("position_ids") is None:
        raise Unsupported("its language model takes no positions")

    embeddings = handed.get("inputs_embeds")
    if embeddings is None:
        embeddings = language_model(model).get_input_embeddings()(handed["input_ids"])
    layers = [embeddings[0]]
    for visual in stacked:
        layers.append(torch.zeros_like(embeddings[0]))
        layers[-1][handed["visual_pos_masks"][0]] = visual.to(embeddings)
    embeddings = torch.cat(layers, dim=-1)
    length = len(embeddings)
    positions = handed["position_ids"].reshape(-1, length).cpu().numpy()
    reach = _reach(handed.get("attention_mask"), length)
    return Prompt(
        tokens=inputs["input_ids"][0].tolist(),
        token_tensor=inputs["input_ids"],
        embeddings=embeddings,
        positions=positions,
        reach=reach,
        signature=_hash(embeddings.cpu().view(torch.int32).numpy())
        + _hash(np.concatenate([positions, reach]).T),
        adjust_logits=adjust,
    )


class _Arrived(Exception):
    pass


def _handed_on(model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    handed: dict[str, Any] = {}

    def intercept(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        handed.update(zip(["input_ids"], args, strict=False), **kwargs)
        raise _Arrived

    with language_model(model).register_forward_pre_hook(intercept, with_kwargs=True):
        try:
            model(**inputs)
        except _Arrived:
            return handed
    raise Unsupported("its language model could not be found")


def _reach(masks: Any, length: int) -> Indices:
    reach = np.tile(np.arange(length), (len(LAYER_KINDS), 1))
    for place, kind in enumerate(LAYER_KINDS):
        mask = masks.get(kind) if isinstance(masks, dict) else masks
        if mask is not None and mask.ndim == 4:
            rows = mask[0, 0, :, :length]
            visible = (rows if rows.dtype == torch.bool else rows == 0).cpu().numpy()
            reach[place] = length - 1 - visible[:, ::-1].argmax(axis=1)
    return reach


def _hash(rows: NDArray[np.integer[Any]]) -> Indices:
    """A 64-bit number for each row."""
    return np.asarray(rows.astype(np.int64) @ _multipliers(rows.shape[1]))


@cache
def _multipliers(width: int) -> Indices:
    return np.random.default_rng(width).integers(-(2**63), 2**63, width) | 1
