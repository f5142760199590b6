"""What a run's files hold, besides the scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from icl_eval.data.arm import Arm, VisualMode
from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.schema import Scores


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ModelRecord(Stored):
    """Facts found out about a model. None of them ever becomes a setting."""

    fingerprint: str | None
    visual_mode: VisualMode
    checkpoint: str | None = None
    label: str | None = None  # Set for a classifier, whose answers are classes and not reports.
    writer: str | None = None  # The model that writes its notes.
    details: dict[str, Any] = {}


class ArmRecord(Stored):
    axes: Arm
    basis: dict[str, str] = {}  # A digest of each thing that its rows were made from.


class RunConfig(Stored):
    """config.yaml. The settings lie at its top level, so that it is an experiment file too."""

    model_config = ConfigDict(extra="allow")

    format_version: int
    query_ids: list[str] = []
    recipe: dict[str, Any] = {}
    feature_origin: dict[str, Any] = {}
    models: dict[str, ModelRecord] = {}
    templates: dict[str, str] = {}  # Where each was read from.
    arms: list[ArmRecord] = []
    left_out: list[Arm] = []  # Earlier arms that are unfinished or out of date.
    notes: list[str] = []  # On the cases and the models. Scoring adds its own.
    versions: dict[str, str] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """As they were asked for."""
        return self.model_extra or {}

    def plain(self) -> dict[str, Any]:
        """As it is stored, with the settings first."""
        stored = self.model_dump(mode="json", fallback=str)
        return {name: stored[name] for name in ("format_version", *self.settings)} | stored


class CaseRecord(Stored):
    """A line of cases.jsonl: a query, or an example that was shown."""

    id: str
    report: str
    hospital: str | None = None
    category: str | None = None
    views: list[str] = []
    fields: dict[str, str] = {}
    vector: str | None = None  # A digest of its pooled features.


class LabelRecord(Stored):
    """A line of labels.jsonl."""

    arm: str
    id: str
    prediction: str | None
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Rows:
    """All that a run has made, before it is scored."""

    config: RunConfig = field(repr=False)
    predictions: tuple[Prediction, ...] = field(default=(), repr=False)
    failures: tuple[FailedCase, ...] = field(default=(), repr=False)
    cases: Mapping[str, CaseRecord] = field(default_factory=dict, repr=False)
    label_answers: Sequence[LabelRecord] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Run(Rows):
    """A finished run."""

    folder: Path | None
    scores: Scores = field(repr=False)
    labels: LabelScores | None = field(default=None, repr=False)  # With `label=`.


def prediction_lines(rows: Iterable[Prediction]) -> Iterator[dict[str, Any]]:
    """An arm's axes lie flat in each of its lines, where a DataFrame can filter by them."""
    arms: dict[str, dict[str, Any]] = {}
    for row in rows:
        if row.arm not in arms:
            arms[row.arm] = adapter(Arm).dump_python(row.axes, exclude={"name"})
        own = adapter(Prediction).dump_python(row, exclude={"axes"})
        yield {"arm": row.arm, **own, **arms[row.arm]}


class PredictionReader:
    """Keeps one copy of each arm and reference, which many lines repeat."""

    def __init__(self) -> None:
        self._arms: dict[str, Arm] = {}
        self._texts: dict[str, str] = {}

    def __call__(self, line: dict[str, Any]) -> Prediction:
        if (name := line["arm"]) not in self._arms:
            self._arms[name] = adapter(Arm).validate_python(line | {"name": name})
        for key in ("prediction", "reference"):
            line[key] = self._texts.setdefault(line[key], line[key])
        row: Prediction = adapter(Prediction).validate_python(line | {"axes": self._arms[name]})
        return row


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
