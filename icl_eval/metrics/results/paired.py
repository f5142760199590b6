"""Two arms, from runs or from files, compared on the same cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl_eval.data.case import Case
from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import is_run, read_predictions
from icl_eval.metrics.results.comparisons import Pairing
from icl_eval.metrics.results.schema import FORMAT_VERSION, metrics_dict
from icl_eval.metrics.results.scoring import Scores, score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Difference, holm
from icl_eval.support.errors import InputError, some

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedScores:
    """B minus A. Holm's family is the metrics."""

    metrics: Mapping[str, Difference]
    scores: Scores = field(repr=False)  # Of A and B, on the same cases.

    @property
    def n(self) -> int:
        return self.scores.n

    def to_dict(self) -> dict[str, Any]:
        scores = self.scores.to_dict()
        a, b = scores["arms"]
        return {
            "format_version": FORMAT_VERSION,
            **{key: scores[key] for key in ("signature", "n", "patients", "warning", "notes")},
            "metrics": metrics_dict(self.metrics),
            "a": a,
            "b": b,
        }

    def table(self) -> "pd.DataFrame":
        """A row a metric."""
        a, b = self.scores.arms
        return self.scores.marked_frame(
            [
                {"metric": key, "a": a.metrics[key].value, "b": b.metrics[key].value, **difference}
                for key, difference in metrics_dict(self.metrics).items()
            ]
        )


def compare_sources(
    a: str, b: str, scorer: Scorer, references: Sequence[Case] | None
) -> PairedScores:
    if len(scorer.lengths) > 1:
        raise InputError("A comparison takes one --length. Run it once for each.")
    (a_path, a_rows), (b_path, b_rows) = _read_arm(a, references), _read_arm(b, references)
    if not is_run(a_path) and not is_run(b_path):  # A run's arm may have failed on some cases.
        _require_same_ids(a, a_rows, b, b_rows)
    # One side may lack a patient column; the coarser grouping is the safe one.
    patients = {
        row.id: row.patient
        for rows in sorted((a_rows, b_rows), key=_patients_per_case, reverse=True)
        for row in rows
    }
    b_name = f"{b} (again)" if a == b else b
    rows = [
        replace(row, arm=name, patient=patients[row.id])
        for name, side in ((a, a_rows), (b_name, b_rows))
        for row in side
    ]
    scores = score_arms(rows, scorer, pairings=[Pairing(b_name, a, "requested")])
    tests = scores.comparisons[0].metrics
    corrected = dict(zip(tests, holm(list(tests.values())), strict=True))
    return PairedScores(metrics=corrected, scores=scores)


def _read_arm(source: str, references: Sequence[Case] | None) -> tuple[Path, list[Prediction]]:
    path, arm = _split_source(source)
    rows = read_predictions(path, references=references)
    arms = list(dict.fromkeys(row.arm for row in rows))
    if arm is None and len(arms) == 1:
        return path, rows
    if arm not in arms:
        problem = "has several arms" if arm is None else f"has no arm '{arm}'"
        raise InputError(f"{path} {problem}. Write {path}:ARM with one of: {some(arms, 30)}.")
    return path, [row for row in rows if row.arm == arm]


def _split_source(source: str) -> tuple[Path, str | None]:
    """Paths and arms may both hold colons, so the path is the longest start that exists."""
    path = source
    while not Path(path).exists() and ":" in path:
        path = path.rpartition(":")[0]
    return Path(path), source[len(path) + 1 :] or None


def _require_same_ids(
    a: str, a_rows: Sequence[Prediction], b: str, b_rows: Sequence[Prediction]
) -> None:
    a_ids, b_ids = {row.id for row in a_rows}, {row.id for row in b_rows}
    if a_ids != b_ids:
        sides = ((a, a_ids - b_ids), (b, b_ids - a_ids))
        extra = "; ".join(f"only {name} has {some(sorted(ids))}" for name, ids in sides if ids)
        raise InputError(f"The ids differ: {extra}. Give both files the same cases.")


def _patients_per_case(rows: Sequence[Prediction]) -> float:
    return len({row.patient for row in rows}) / len(rows)
