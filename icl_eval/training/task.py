"""What the training loop needs from each kind of network, and the settings that all kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from icl_eval.data.case import Case
from icl_eval.support.documents import Share
from icl_eval.support.hardware import Precision, choose_precision


class TrainSettings(BaseModel):
    """Each kind subclasses this, with its paper's defaults and its own settings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: PositiveInt
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.0
    optimizer: Literal["adam", "adamw"] = "adam"
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: Share = 0.0  # Of all steps.
    clip: PositiveFloat = 1.0  # The largest gradient norm.
    batch_size: PositiveInt = 1  # Cases in one forward pass.
    # Forward passes in a step, over all processes. By default one each, or as the checkpoint began.
    accumulate: PositiveInt | None = None
    patience: PositiveInt = 10  # Stop after this many epochs with no better validation score.
    max_patches: PositiveInt = 10_000
    gradient_checkpointing: bool = False
    seed: NonNegativeInt = 0
    dtype: Precision | None = None  # Of mixed precision; trained weights stay in float32.
    device: str | None = None

    def precision_on(self, device: str) -> Precision:
        """Unless `dtype` says otherwise."""
        return choose_precision(device)


class Stage(NamedTuple):
    title: str
    task: "Task"
    settings: TrainSettings


class Task(ABC):
    network: torch.nn.Module  # `forward(**batch)` gives the mean loss. Frozen parts are not saved.
    description: Mapping[str, Any]  # The checkpoint's `network` entry.
    cases: Sequence[Case]  # To train on.
    label: str | None = None
    first_stage: Stage | None = None  # Trains a part of `network` before this task begins.
    rate_shares: Mapping[str, float] = {}  # Of the learning rate, for children of `network`.

    @abstractmethod
    def batch(self, cases: Sequence[Case]) -> dict[str, Any]:
        """Arguments for `forward`. The loop moves tensors to the device."""

    def validate(self) -> dict[str, float]:
        """Scores on the validation split; empty if there is none. Runs on one process.

        The best epoch has the highest first score; a tie goes to the highest second, and so on.
        """
        return {}
