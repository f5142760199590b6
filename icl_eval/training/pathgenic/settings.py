"""PathGenIC's training settings. Where the paper gives a value, it is the default."""

from typing import Annotated, Literal

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, PositiveInt

from icl_eval.backbones.local.weights import Weights
from icl_eval.support.documents import ContextParts, Share, Text
from icl_eval.support.hardware import Precision
from icl_eval.training.task import TrainSettings

# In one order however they were typed, so that resuming sees no change.
Parts = Annotated[ContextParts, AfterValidator(lambda parts: tuple(sorted(parts, key=str)[::-1]))]


class PathGenICSettings(TrainSettings):
    model: Text = "HuggingFaceTB/SmolVLM-256M-Instruct"
    trust_remote_code: bool = False
    base_url: str | None = None  # Of an openai:NAME context_model.
    epochs: PositiveInt = 2
    optimizer: Literal["adam", "adamw"] = "adamw"
    schedule: Literal["constant", "cosine"] = "cosine"
    warmup: Share = 0.03

    tokens: PositiveInt = 400
    layers: PositiveInt = 2
    heads: PositiveInt = 8
    width: PositiveInt | None = None  # Of the connector; by default, the features'.
    dropout: Share = 0.1
    alignment_epochs: NonNegativeInt | None = None  # By default, fewer for more cases.
    connector_rate: PositiveFloat | None = None  # By default learning_rate, at most 1e-4.
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt = 32

    prompt: Text = "pathgenic"
    k: NonNegativeInt = 1
    select: Text = "nearest"
    context: Parts | None = None  # By default both parts; feedback alone without categories.
    context_model: Text | None = None  # Writes the notes. By default, the base model.
    draft_model: Text | None = None  # Feedback corrects its reports. By default, the base model.
    # Each example and note is left out this often, so that one checkpoint serves a whole ablation.
    context_dropout: Share = 0.5
    note_dropout: Share | None = None  # For the notes alone. By default, context_dropout.
    exclude: Literal["patient", "hospital"] = "patient"
    example_words: PositiveInt = 100
    report_words: PositiveInt = 500
    validation_cases: PositiveInt = 200

    def precision_on(self, device: str) -> Precision:
        weights = Weights.locate(self.model, trust_remote_code=self.trust_remote_code)
        return weights.precision_on(device)
