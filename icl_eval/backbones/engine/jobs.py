"""What a decoder takes and gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from icl_eval.backbones.protocol import Request
from icl_eval.prompting.messages import Messages

GREEDY = {"do_sample": False, "num_beams": 1, "temperature": None, "top_p": None, "top_k": None}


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


# The new tokens, through the end-of-text token if there is one. None: out of memory, even alone.
Decoded = Iterator[tuple[Job, list[int] | None]]


def end_tokens(model: Any) -> frozenset[int]:
    ends = model.generation_config.eos_token_id
    return frozenset([ends] if isinstance(ends, int) else ends or ())


def has_length_dependent_positions(model: Any) -> bool:
    """These rotary embeddings rescale with the longest prompt in the batch."""
    parameters = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    return "dynamic" in parameters or "longrope" in parameters
