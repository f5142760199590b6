"""From predictions to everything that a results table shows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.audit import SHARES, Audit, audit_arm, share_statistics
from icl_eval.metrics.results.cases import Arm, CommonCases, common_cases
from icl_eval.metrics.results.comparisons import (
    Comparison,
    Pairing,
    plan_comparisons,
    run_comparisons,
)
from icl_eval.metrics.results.notes import LEAK_WARNING, write_notes
from icl_eval.metrics.results.schema import (
    FORMAT_VERSION,
    ArmScores,
    AtLength,
    Estimates,
    Group,
    arms_list,
    flat,
    metrics_dict,
)
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Bootstrap
from icl_eval.metrics.statistics.totals import Floats, Integers, Statistics

if TYPE_CHECKING:
    import pandas as pd

ByArm = Mapping[str, Mapping[str, Statistics]]  # By arm, then by metric key.
BREAKDOWNS = ("category", "hospital")
UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scores:
    signature: str
    n: int  # The cases that every arm finished.
    patients: int
    primary: str  # The metric that picks the best model-free arm.
    arms: tuple[ArmScores, ...]
    comparisons: tuple[Comparison, ...]
    breakdown: Mapping[str, tuple[Group, ...]] = field(repr=False)  # Empty where none is known.
    lengths: tuple[AtLength, ...]  # Empty unless several lengths were asked for.
    notes: tuple[str, ...]
    ids: tuple[str, ...] = field(repr=False)
    case_scores: Mapping[str, Mapping[str, Floats]] = field(repr=False)  # In the order of `ids`.

    @property
    def warning(self) -> str | None:
        """The mark that every table of these scores must carry, if any."""
        return LEAK_WARNING if any(row.arm.exclude == "self" for row in self.arms) else None

    def to_dict(self) -> dict[str, Any]:
        """The content of scores.json."""
        return {
            "format_version": FORMAT_VERSION,
            "signature": self.signature,
            "n": self.n,
            "patients": self.patients,
            "primary": self.primary,
            "warning": self.warning,
            "notes": list(self.notes),
            "arms": [
                self._settings(row.arm)
                | {"metrics": metrics_dict(row.metrics), "audit": asdict(row.audit)}
                for row in self.arms
            ],
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "lengths": [
                {"length": step.length, "signature": step.signature, "arms": arms_list(step.arms)}
                for step in self.lengths
            ],
            "breakdown": {
                by: [
                    {by: g.name, "n": g.n, "patients": g.patients, "arms": arms_list(g.arms)}
                    for g in groups
                ]
                for by, groups in self.breakdown.items()
            },
        }

    def table(self) -> "pd.DataFrame":
        """A row an arm. A length sweep adds columns such as bleu4_at200."""
        rows = []
        for row in self.arms:
            swept = {
                f"{key}_at{step.length}": estimate
                for step in self.lengths
                for key, estimate in step.arms[row.arm.name].items()
            }
            audit = {part.name: getattr(row.audit, part.name) for part in fields(Audit)}
            audit |= {name: audit[name] and audit[name].value for name in SHARES}
            metrics = flat({**row.metrics, **swept})
            rows.append(self._settings(row.arm) | metrics | audit | {"signature": self.signature})
        return self.marked_frame(rows).astype({"k": "Int64"} | dict.fromkeys(SHARES, "float64"))

    def _repr_html_(self) -> str:
        return self.table().to_html(index=False, float_format="{:.3f}".format)

    def per_case(self) -> "pd.DataFrame":
        """A row an arm and case. A corpus metric is computed on each case alone."""
        columns: dict[str, Any] = {
            "arm": [name for name in self.case_scores for _ in self.ids],
            "id": list(self.ids) * len(self.arms),
        }
        for key in self.arms[0].metrics:
            columns[key] = np.concatenate([scores[key] for scores in self.case_scores.values()])
        return self.marked_frame(columns)

    def by(self, column: str) -> "pd.DataFrame":
        """A row an arm and group, where `column` is 'category' or 'hospital'."""
        return self.marked_frame(
            [
                {column: group.name, **self._settings(row.arm), "n": group.n}
                | flat(group.arms[row.arm.name])
                for group in self.breakdown[column]
                for row in self.arms
            ]
        )

    def _settings(self, arm: Arm) -> dict[str, Any]:
        first = {"arm": arm.name, "model": arm.model, "k": arm.k, "n": self.n}
        rest = {name: value for name, value in asdict(arm).items() if name != "name"}
        return first | rest | {"no_input": arm.has_no_input}

    def marked_frame(self, data: Any) -> "pd.DataFrame":
        """A DataFrame of `data`, with a column for the warning if there is one."""
        import pandas as pd

        frame = pd.DataFrame(data)
        return frame.assign(warning=self.warning) if self.warning else frame


def score_arms(
    predictions: Sequence[Prediction], scorer: Scorer, *, pairings: Sequence[Pairing] | None = None
) -> Scores:
    """Score every arm on the cases that all finished. `pairings` replaces the usual comparisons."""
    common = common_cases(predictions)
    sweep = _measure(common, scorer)
    main = sweep[0]
    bootstrap = Bootstrap([case.patient for case in common.cases], seed=scorer.seed)
    arms = _arm_scores(common, main, scorer, bootstrap)
    if pairings is None:
        primary_scores = {row.arm.name: row.metrics[scorer.primary].value for row in arms}
        pairings = plan_comparisons(common.arms, primary_scores)

    places = {case.id: place for place, case in enumerate(common.cases)}
    ids = tuple(dict.fromkeys(row.id for row in predictions if row.id in places))
    as_given = [places[id] for id in ids]
    return Scores(
        signature=scorer.signature,
        n=len(ids),
        patients=bootstrap.patients,
        primary=scorer.primary,
        arms=arms,
        comparisons=run_comparisons(pairings, main, scorer.keys, bootstrap),
        breakdown={by: _groups(common.cases, by, main, scorer.seed) for by in BREAKDOWNS},
        lengths=tuple(
            AtLength(length=at, signature=scorer.signature_at(at), arms=_estimate(step, bootstrap))
            for at, step in zip(scorer.lengths, sweep, strict=True)
            if len(sweep) > 1
        ),
        notes=write_notes(common, [row.audit for row in arms], pairings, scorer),
        ids=ids,
        case_scores={
            name: {key: score.per_case[as_given] for key, score in metrics.items()}
            for name, metrics in main.items()
        },
    )


def _measure(common: CommonCases, scorer: Scorer) -> list[ByArm]:
    """All arms go to the scorer together, since they share references and often predictions."""
    size = len(common.cases)
    sweep = scorer.measure(
        [row.prediction for rows in common.rows for row in rows],
        [case.reference for case in common.cases] * len(common.arms),
    )
    spans = {arm.name: slice(i * size, (i + 1) * size) for i, arm in enumerate(common.arms)}
    return [{name: _take(metrics, span) for name, span in spans.items()} for metrics in sweep]


def _arm_scores(
    common: CommonCases, statistics: ByArm, scorer: Scorer, bootstrap: Bootstrap
) -> tuple[ArmScores, ...]:
    with_shares = {
        name: {**metrics, **share_statistics(rows, metrics, scorer)}
        for rows, (name, metrics) in zip(common.rows, statistics.items(), strict=True)
    }
    estimates = _estimate(with_shares, bootstrap)
    return tuple(
        ArmScores(
            arm=arm,
            metrics={key: estimates[arm.name][key] for key in scorer.keys},
            audit=audit_arm(rows, estimates[arm.name], scorer),
        )
        for arm, rows in zip(common.arms, common.rows, strict=True)
    )


def _groups(cases: Sequence[Prediction], by: str, scores: ByArm, seed: int) -> tuple[Group, ...]:
    members: dict[str, list[int]] = {}
    for place, case in enumerate(cases):
        members.setdefault(getattr(case, by) or UNKNOWN, []).append(place)
    if set(members) == {UNKNOWN}:
        return ()
    groups = []
    for name, places in sorted(members.items(), key=lambda item: (-len(item[1]), item[0])):
        bootstrap = Bootstrap([cases[place].patient for place in places], seed=seed)
        subset = {arm: _take(metrics, np.array(places)) for arm, metrics in scores.items()}
        arms = _estimate(subset, bootstrap)
        groups.append(Group(name=name, n=len(places), patients=bootstrap.patients, arms=arms))
    return tuple(groups)


def _take(metrics: Mapping[str, Statistics], cases: Integers | slice) -> dict[str, Statistics]:
    return {key: score.take(cases) for key, score in metrics.items()}


def _estimate(statistics: ByArm, bootstrap: Bootstrap) -> dict[str, Estimates]:
    """One set of resamples serves every arm and metric."""
    scores = [score for metrics in statistics.values() for score in metrics.values()]
    found = iter(bootstrap.estimates(scores))
    return {name: {key: next(found) for key in metrics} for name, metrics in statistics.items()}
