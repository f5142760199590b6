"""A table of scores and its parts. scores.json is these types as pydantic writes them."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    computed_field,
    model_serializer,
    model_validator,
)

from icl_eval.data.arm import Arm
from icl_eval.metrics.base import Scale
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
LEAK_WARNING = "--exclude self: examples may come from the query's own patient"
PRESENT = ""  # In `case_scores`, which cases the arm has.
SHARES = ("same_hospital", "same_category", "copied", "zero_bleu4", "grave_errors")
Breakdown = Literal["category", "hospital"]
Estimates = Mapping[str, Estimate]  # By metric key. A metric that scored no case is absent.
ByArm = Annotated[
    Mapping[str, Estimates],
    BeforeValidator(lambda v: {e["arm"]: e["metrics"] for e in v} if isinstance(v, list) else v),
    PlainSerializer(
        lambda arms: [
            {"arm": name, "metrics": {key: _ends(each) for key, each in metrics.items()}}
            for name, metrics in arms.items()
        ]
    ),
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Audit(Record):
    # Means over cases; None where there are no examples or the value is unknown.
    same_hospital: Estimate | None
    same_category: Estimate | None
    copied: Estimate | None
    zero_bleu4: Estimate | None  # None under corpus BLEU, which has no score for a case.
    grave_errors: Estimate | None = None  # Reports with one, where `clinical` is scored.
    distinct: float
    # Counts of predictions.
    empty: int
    refusals: int
    capped: int  # Ended by the token cap.
    capped_early: int  # Of those, the ones that end before the last word that is scored.


class ArmScores(Record):
    arm: Arm
    n: int  # The cases scored. Only a control may have fewer than the table.
    finished: int  # Its own cases, of which only those common to all arms are scored.
    repeats: int = 1
    metrics: Estimates
    repeat_sd: Mapping[str, float] = {}  # How far the scores of single repeats scatter.
    audit: Audit

    @model_validator(mode="before")
    @classmethod
    def _gather_arm(cls, row: Any) -> Any:
        is_flat = isinstance(row, dict) and isinstance(row.get("arm"), str)
        return row | {"arm": row | {"name": row["arm"]}} if is_flat else row

    @model_serializer(mode="wrap")
    def _spread_arm(self, usual: Any) -> dict[str, Any]:
        row: dict[str, Any] = usual(self)
        arm: dict[str, Any] = row.pop("arm")
        first = {"arm": arm.pop("name"), "model": arm["model"], "k": arm["k"], "n": self.n}
        return first | arm | {"no_input": self.arm.has_no_input} | dict(row)


class Comparison(Record):
    """`arm` minus `baseline`."""

    arm: str
    baseline: str
    kind: str  # A key of comparisons.MEANINGS.
    metrics: Mapping[str, Difference]
    changed: float | None = None  # For a swapped slide: the share of reports that differ,
    changed_words: float | None = None  # and the share of their words, as 1 - ROUGE-L.


class Answer(Record):
    """One question about one system, on one metric."""

    system: str
    question: str  # The `kind` of the comparisons that it rests on.
    metric: str
    arm: str  # Of those comparisons, the one that speaks best for the system.
    baseline: str
    test: Difference
    tried: int
    held_out: float | None  # Where several were tried: the gain of an arm chosen on other patients.


class Effect(Record):
    """What an arm's score owes to one thing that a report can have in common with the query."""

    arm: str
    source: Literal["category", "hospital", "patient", "hospital-or-patient"]
    n: int
    metrics: Mapping[str, Difference]


class RetrievalQuality(Record):
    """The share of a selector's k examples that have the query's category, and its hospital."""

    selector: str
    k: int
    features: str | None = None
    pool_size: int | None = None
    category: Estimate | None
    category_chance: float | None  # The same share among all that a query may see.
    hospital: Estimate | None
    hospital_chance: float | None


class Group(Record):
    """The cases of one category or hospital."""

    by: Breakdown
    name: str
    n: int
    patients: int
    arms: ByArm

    @model_serializer(mode="wrap")
    def _with_heading(self, usual: Any) -> dict[str, Any]:
        return {self.by: self.name, **usual(self)}


class AtLength(Record):
    """One step of a length sweep."""

    length: int | None
    signature: str
    arms: ByArm


class Scores(Record):
    format_version: int = FORMAT_VERSION
    signature: str
    n: int  # The cases that every arm finished, controls aside.
    patients: int
    primary: str  # The metric of the verdict.
    scales: Mapping[str, Scale] = Field(repr=False)  # By metric key.
    notes: tuple[str, ...]
    arms: tuple[ArmScores, ...] = Field(repr=False)
    comparisons: tuple[Comparison, ...] = Field(repr=False)
    answers: tuple[Answer, ...] = Field(default=(), repr=False)
    effects: tuple[Effect, ...] = Field(default=(), repr=False)
    retrieval: tuple[RetrievalQuality, ...] = Field(default=(), repr=False)
    lengths: tuple[AtLength, ...] = Field(repr=False)  # Empty unless several were asked for.
    breakdown: Mapping[str, tuple[Group, ...]] = Field(repr=False)  # Empty where none is known.
    # These two are stored as case-scores.csv. Arrays follow `ids`, with NaN for no score.
    ids: tuple[str, ...] = Field((), repr=False, exclude=True)
    case_scores: Mapping[str, Mapping[str, Any]] = Field({}, repr=False, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warning(self) -> str | None:
        """The mark that every table of these scores must carry, if any."""
        marks = [LEAK_WARNING] if any(row.arm.exclude == "self" for row in self.arms) else []
        if fields := dict.fromkeys(name for row in self.arms for name in row.arm.fields):
            marks.append(f"--fields: models were told the query's {', '.join(fields)}")
        return "; ".join(marks) or None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scores) and self.to_dict() == other.to_dict()

    def __getitem__(self, arm: str) -> ArmScores:
        return {row.arm.name: row for row in self.arms}[arm]

    def with_notes(self, *first: str) -> "Scores":
        return self.model_copy(update={"notes": (*first, *self.notes)})

    def to_dict(self) -> dict[str, Any]:
        """The content of scores.json."""
        return self.model_dump(mode="json")

    def table(self) -> "pd.DataFrame":
        """A row an arm. A length sweep adds columns such as bleu4_at200."""
        rows = []
        for row in self.arms:
            swept = {
                f"{key}_at{step.length}": estimate
                for step in self.lengths
                for key, estimate in step.arms[row.arm.name].items()
            }
            audit = {name: getattr(value, "value", value) for name, value in row.audit}
            scatter = {f"{key}_repeat_sd": value for key, value in row.repeat_sd.items()}
            metrics = flat({**row.metrics, **swept}) | scatter
            rows.append(_axes(row) | metrics | audit | {"signature": self.signature})
        types = {"k": "Int64", "pool_size": "Int64"} | dict.fromkeys(SHARES, "float64")
        return self.marked_frame(rows).astype(types)

    def _repr_html_(self) -> str:
        return self.table().to_html(index=False, float_format="{:.3f}".format)

    def per_case(self) -> "pd.DataFrame":
        """A row an arm and case, over its repeats. A corpus metric reads each case alone."""
        columns: dict[str, Any] = {
            "arm": [name for name in self.case_scores for _ in self.ids],
            "id": list(self.ids) * len(self.arms),
        }
        for key in self.scales:
            columns[key] = np.concatenate([scores[key] for scores in self.case_scores.values()])
        scored = np.concatenate([own[PRESENT] for own in self.case_scores.values()])
        return self.marked_frame(columns)[scored].reset_index(drop=True)

    def by(self, column: str) -> "pd.DataFrame":
        """A row an arm and group, where `column` is 'category' or 'hospital'."""
        return self.marked_frame(
            [
                {column: group.name, **_axes(row), "n": group.n} | flat(group.arms[row.arm.name])
                for group in self.breakdown[column]
                for row in self.arms
                if group.arms[row.arm.name]
            ]
        )

    def tests(self) -> "pd.DataFrame":
        """A row for each comparison and metric."""
        return self.marked_frame(
            [
                {"arm": one.arm, "baseline": one.baseline, "kind": one.kind, "metric": key}
                | asdict(result)
                for one in self.comparisons
                for key, result in one.metrics.items()
            ]
        )

    def retrieval_quality(self) -> "pd.DataFrame":
        """A row for each selector and k."""
        rows = []
        for one in self.retrieval:
            shares = {name: getattr(one, name) for name in ("category", "hospital")}
            known = {name: estimate for name, estimate in shares.items() if estimate}
            rows.append(one.model_dump(exclude=set(shares)) | flat(known))
        return self.marked_frame(rows)

    def marked_frame(self, data: Any) -> "pd.DataFrame":
        """A DataFrame of `data`, with a column for the warning if there is one."""
        import pandas as pd

        frame = pd.DataFrame(data)
        return frame.assign(warning=self.warning) if self.warning else frame


def is_column(name: str) -> bool:
    """Does a table of scores use this name for something other than a metric?"""
    others = ("id", "no_input", "signature", "warning", "category", "hospital", "rung", "length")
    axes = (axis.name for axis in fields(Arm))
    return name in (*others, *axes, *ArmScores.model_fields, *Audit.model_fields, PRESENT)


def flat(estimates: Estimates) -> dict[str, float | None]:
    """Columns for a table: bleu4, bleu4_low, bleu4_high, ..."""
    return {
        f"{key}{suffix}": getattr(estimate, part)
        for key, estimate in estimates.items()
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }


def _ends(estimate: Estimate) -> dict[str, float | None]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def _axes(row: ArmScores) -> dict[str, Any]:
    cells = row.model_dump(exclude={"metrics", "audit", "repeat_sd"})
    return cells | {name: "+".join(cells[name]) or None for name in ("context", "fields")}
