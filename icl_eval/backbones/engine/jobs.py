"""What a decoder takes and gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from icl_eval.backbones.protocol import Request
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import InputError

GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "temperature": None,
    "top_p": None,
    "top_k": None,
    "return_dict_in_generate": False,
}


class InputSource(Protocol):
    def inputs(self, batch: Sequence[Messages]) -> dict[str, Any]:
        """Keyword arguments for the model's `generate`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    request: Request
    prompt_tokens: int

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.request.max_new_tokens


# The new tokens, through the end-of-text token if there is one; or why there are none.
Decoded = Iterator[tuple[Job, list[int] | str]]
OUT_OF_MEMORY = "Out of memory, even with this prompt alone. Try a lower --k or --example-words."


def require_numbers(logits: torch.Tensor) -> torch.Tensor:
    """Overflow in float16 would otherwise come out as a run of token 0, and be scored."""
    if not (logits < torch.inf).all():
        raise InputError(
            "The model's logits are not numbers, as happens when float16 overflows. "
            "Try --dtype bfloat16 or float32."
        )
    return logits


def context_length(model: Any) -> int | None:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def end_tokens(model: Any) -> frozenset[int]:
    ends = model.generation_config.eos_token_id
    return frozenset([ends] if isinstance(ends, int) else ends or ())


def has_length_dependent_positions(model: Any) -> bool:
    """These rotary embeddings rescale with the longest prompt in the batch."""
    parameters = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    return "dynamic" in parameters or "longrope" in parameters
