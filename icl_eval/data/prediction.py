"""One generated report beside its reference: a line of a run's predictions.jsonl."""

from dataclasses import dataclass
from typing import Literal

VisualMode = Literal["pixels", "tokens", "none"]
Exclusion = Literal["patient", "hospital", "self"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    arm: str
    id: str
    prediction: str
    reference: str
    examples: tuple[str, ...] = ()  # The ids shown, nearest first.
    similarities: tuple[float, ...] = ()  # Cosine of each example to the query.

    # The case. Each line carries these so that a run can be rescored from this file alone.
    patient: str
    hospital: str | None = None
    category: str | None = None

    # The arm. `model` and `k` are None for model-free arms and for other systems' reports.
    kind: Literal["model", "model-free", "imported"] = "imported"
    model: str | None = None
    k: int | None = None
    selector: str | None = None  # None at k = 0.
    prompt: str | None = None
    visual_mode: VisualMode | None = None
    exclude: Exclusion | None = None

    # The audit: shares in [0, 1], None where there are no examples or the value is unknown.
    same_hospital: float | None = None
    same_category: float | None = None
    copied: float | None = None

    # The generation. 'length' means that the token cap ended it.
    finish: Literal["stop", "length", "refusal"] | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    answer: str | None = None  # Its key in the run's answers/.
