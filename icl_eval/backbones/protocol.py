"""What the runner asks of anything that writes reports."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.bags import Bags
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.prompting.messages import Messages
from icl_eval.support.hardware import Precision


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    id: str
    messages: Messages
    max_new_tokens: int
    temperature: float = 0  # 0 is greedy.
    seed: int = 0  # A sampled text depends on the request and on this alone.
    # Requests of one group arrive together, shortest first, and their prompts share prefixes.
    group: str = ""
    bags: Bags | None = field(default=None, repr=False)  # In visual mode `tokens`.


@dataclass(frozen=True, slots=True, kw_only=True)
class Generation:
    id: str
    text: str
    finish: Literal["stop", "length", "refusal"] = "stop"
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    thoughts: str | None = None  # A reasoning model's working. Kept, and never scored.
    messages: Messages | None = None  # What the model saw, if that differs from the request.


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """No report came back. It is never scored, and the next run asks again."""

    id: str
    reason: str
    too_long: bool = False  # Over the model's context: the runner drops an example and retries.


class Backbone(Protocol):
    """May also have `fingerprint`, `name`, `sees_images`, `details` and `close`: see Model."""

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        """Take the whole sweep, and yield results as they finish, in any order."""


class Model:
    """A backbone with every optional part filled in. Making one loads no weights."""

    name: str
    # Model, revision and decoding settings; never timeouts or keys. None: never reuse answers.
    fingerprint: str | None = None
    sees_images: bool = True
    checkpoint: Checkpoint | None = None  # Set for models from `train`, which read features.
    takes_examples: bool = True  # If not, its one arm is k = 0.
    reads_prompts: bool = True  # If not, wording, notes, fields and order cannot reach it.
    samples: bool = True  # If not, it gives one answer whatever the temperature.
    own_prompt: str | None = None  # The template that it was trained with.

    @property
    def details(self) -> Mapping[str, Any]:
        """Facts for the run's config.yaml."""
        return {}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        raise NotImplementedError

    @property
    def prompt_source(self) -> str | None:
        """The template that stands in for `default`. Without examples, it is the slide alone."""
        return self.own_prompt if self.takes_examples else "{{ query.images }}"

    def note_writer(self) -> "Model":
        """The model that writes this one's guidelines and feedback, unless another is named."""
        return self

    def slide_vector(self, bags: Bags, case_id: str) -> NDArray[np.float64]:
        """For --retrieve-by tokens."""
        raise NotImplementedError

    def close(self) -> None:
        """Its arms are done."""

    def release(self) -> None:
        """Free memory for another model. It may be asked again afterwards."""
        self.close()


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelOptions:
    dtype: Precision | None = None
    device: str | None = None
    trust_remote_code: bool = False
    base_url: str | None = None
    concurrency: int = 8
    timeout: float = 600
    text_only: bool = False
    model_option: Mapping[str, Any] = field(default_factory=dict)  # For a user's own backbone.
