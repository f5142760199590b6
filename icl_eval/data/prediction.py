"""One generated report beside its reference: a line of a run's predictions.jsonl."""

from dataclasses import dataclass
from typing import Literal

from icl_eval.data.arm import Arm, ArmKind, Exclusion, VisualMode


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    axes: Arm
    id: str
    prediction: str
    reference: str
    examples: tuple[str, ...] = ()  # The ids, in the order shown.
    similarities: tuple[float, ...] = ()  # Cosine of each example to the query.
    repeat: int = 0  # Which draw, in an arm that has chance in it.

    # The case. Each line carries these so that a run can be rescored from this file alone.
    patient: str
    hospital: str | None = None
    category: str | None = None
    fold: int | None = None

    # The audit: shares in [0, 1], None where there are no examples or the value is unknown.
    same_hospital: float | None = None
    same_category: float | None = None
    copied: float | None = None

    # The generation. 'length' means that the token cap ended it.
    finish: Literal["stop", "length", "refusal"] | None = None
    thoughts: str | None = None  # A reasoning model's working, which is never scored.
    shown_slide: str | None = None  # The case whose slide stood in for the query's.
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    answer: str | None = None  # Its key in the run's answers/.

    @property
    def arm(self) -> str:
        return self.axes.name

    @property
    def kind(self) -> ArmKind:
        return self.axes.kind

    @property
    def model(self) -> str | None:
        return self.axes.model

    @property
    def k(self) -> int | None:
        return self.axes.k

    @property
    def selector(self) -> str | None:
        return self.axes.selector

    @property
    def prompt(self) -> str | None:
        return self.axes.prompt

    @property
    def visual_mode(self) -> VisualMode | None:
        return self.axes.visual_mode

    @property
    def exclude(self) -> Exclusion | None:
        return self.axes.exclude


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedCase:
    """A line of failures.jsonl."""

    id: str
    arm: str | None  # None: the case's own files failed, so it is in no arm.
    reason: str
