"""The parts of a table of scores, and their shape in scores.json."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from icl_eval.metrics.results.audit import Audit
from icl_eval.metrics.results.cases import Arm
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate

FORMAT_VERSION = 1
Estimates = Mapping[str, Estimate]  # By metric key.


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmScores:
    arm: Arm
    metrics: Estimates
    audit: Audit


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """The cases of one category or hospital."""

    name: str
    n: int
    patients: int
    arms: Mapping[str, Estimates]


@dataclass(frozen=True, slots=True, kw_only=True)
class AtLength:
    """One step of a length sweep."""

    length: int | None
    signature: str
    arms: Mapping[str, Estimates]


def metrics_dict(metrics: Mapping[str, Estimate | Difference]) -> dict[str, Any]:
    return {key: asdict(result) for key, result in metrics.items()}


def arms_list(arms: Mapping[str, Estimates]) -> list[dict[str, Any]]:
    return [{"arm": name, "metrics": metrics_dict(metrics)} for name, metrics in arms.items()]


def flat(estimates: Estimates) -> dict[str, float | None]:
    """Columns for a table: bleu4, bleu4_low, bleu4_high, ..."""
    return {
        f"{key}{suffix}": number
        for key, estimate in estimates.items()
        for suffix, number in (
            ("", estimate.value),
            ("_low", estimate.low),
            ("_high", estimate.high),
        )
    }
