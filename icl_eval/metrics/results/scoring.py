"""From predictions to everything that a results table shows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.audit import audit_arm, share_statistics
from icl_eval.metrics.results.cases import ArmRows, CommonCases, common_cases
from icl_eval.metrics.results.comparisons import (
    ByArm,
    Pairing,
    find_answers,
    plan_comparisons,
    run_comparisons,
    verdict_metrics,
)
from icl_eval.metrics.results.effects import arm_effects, control_effects
from icl_eval.metrics.results.leaders import best_of_each_system, ladder_arms
from icl_eval.metrics.results.notes import write_notes
from icl_eval.metrics.results.schema import (
    PRESENT,
    ArmScores,
    AtLength,
    Breakdown,
    Effect,
    Estimates,
    Group,
    Scores,
)
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.sample import Resampler
from icl_eval.metrics.statistics.totals import Statistics
from icl_eval.support.errors import InputError
from icl_eval.support.garbage import collecting_seldom

BREAKDOWNS: tuple[Breakdown, ...] = get_args(Breakdown)
UNKNOWN = "unknown"


@collecting_seldom()
def score_arms(
    predictions: Sequence[Prediction], scorer: Scorer, *, pairings: Sequence[Pairing] | None = None
) -> Scores:
    """Score every arm on the cases that all finished. `pairings` replaces the usual comparisons."""
    common = common_cases(predictions)
    sample = Resampler([case.patient for case in common.cases], scorer.seed)
    by_row = _measure(common, scorer)
    sweep = [_by_case(_only(step, scorer.keys), common) for step in by_row]
    main = sweep[0]
    arms = _arm_scores(common, by_row[0], scorer, sample)
    is_study = pairings is None and any(row.arm.kind != "imported" for row in arms)
    if pairings is None:
        pairings = plan_comparisons(arms, scorer.primary, scorer.scales)
    comparisons = run_comparisons(pairings, common, main, sample)
    judged = {key: scorer.scales[key] for key in verdict_metrics(scorer.primary, scorer.scales)}

    places = {case.id: place for place, case in enumerate(common.cases)}
    ids = tuple(dict.fromkeys(row.id for row in predictions if row.id in places))
    as_given = [places[id] for id in ids]
    return Scores(
        signature=scorer.signature_at(scorer.lengths[0], common.word_limit),
        n=len(ids),
        patients=len(set(sample.patients)),
        primary=scorer.primary,
        scales=scorer.scales,
        arms=arms,
        comparisons=comparisons,
        answers=tuple(find_answers(comparisons, common, main, sample, judged) if is_study else ()),
        effects=tuple(_effects(arms, common, main, scorer) if is_study else ()),
        breakdown={by: tuple(_groups(common.cases, by, main, scorer.seed)) for by in BREAKDOWNS},
        lengths=tuple(
            AtLength(
                length=length,
                signature=scorer.signature_at(length, common.word_limit),
                arms=_estimate(step, sample),
            )
            for length, step in zip(scorer.lengths, sweep, strict=True)
            if len(sweep) > 1
        ),
        notes=write_notes(common, arms, main, pairings, scorer),
        ids=ids,
        case_scores={
            name: {key: score.per_case[as_given] for key, score in metrics.items()}
            | {PRESENT: np.isin(as_given, common.arms[name].places)}
            for name, metrics in main.items()
        },
    )


def _measure(common: CommonCases, scorer: Scorer) -> list[ByArm]:
    """All arms go to the scorer together, since they share references and often predictions."""
    arms = common.arms.values()
    sweep = scorer.measure(
        [text for own in arms for text in own.texts],
        [common.cases[place].reference for own in arms for place in own.places],
        [case.reference for case in common.cases],
    )
    ends = np.cumsum([len(own.rows) for own in arms])
    spans = {
        own.arm.name: slice(end - len(own.rows), end) for own, end in zip(arms, ends, strict=True)
    }
    return [
        {name: {key: each.take(span) for key, each in step.items()} for name, span in spans.items()}
        for step in sweep
    ]


def _only(statistics: ByArm, keys: Sequence[str]) -> ByArm:
    return {name: {key: metrics[key] for key in keys} for name, metrics in statistics.items()}


def _by_case(by_row: ByArm, common: CommonCases) -> ByArm:
    """A case counts once, as the mean of its repeats, so intervals hold the luck of the draws."""
    size = len(common.cases)
    return {
        name: {key: each.by_case(common.arms[name].places, size) for key, each in metrics.items()}
        for name, metrics in by_row.items()
    }


def _arm_scores(
    common: CommonCases, by_row: ByArm, scorer: Scorer, sample: Resampler
) -> tuple[ArmScores, ...]:
    with_shares = {
        name: {**metrics, **share_statistics(common.arms[name], metrics, scorer)}
        for name, metrics in by_row.items()
    }
    estimates = _estimate(_by_case(with_shares, common), sample)
    for name, found in estimates.items():
        if scorer.primary not in found:
            problem = f"The metric '{scorer.primary}' could judge no report of {name}."
            raise InputError(" ".join([problem, *scorer.notes]))
    return tuple(
        ArmScores(
            arm=own.arm,
            n=len(set(own.places.tolist())),
            finished=own.finished,
            repeats=len({row.repeat for row in own.rows}),
            metrics={key: each for key, each in estimates[name].items() if key in scorer.scales},
            repeat_sd=_repeat_scatter(own, {key: by_row[name][key] for key in scorer.keys}),
            audit=audit_arm(own, estimates[name], scorer, common.word_limit),
        )
        for name, own in common.arms.items()
    )


def _repeat_scatter(own: ArmRows, metrics: Mapping[str, Statistics]) -> dict[str, float]:
    repeats = np.array([row.repeat for row in own.rows])
    draws = [repeats == repeat for repeat in np.unique(repeats)]
    return {
        key: float(np.std([score.take(draw).value for draw in draws], ddof=1))
        for key, score in metrics.items()
        if len(draws) > 1
    }


def _effects(
    arms: Sequence[ArmScores], common: CommonCases, statistics: ByArm, scorer: Scorer
) -> Iterator[Effect]:
    keys = verdict_metrics(scorer.primary, scorer.scales)
    leaders = best_of_each_system(arms, scorer.primary, scorer.scales)
    rungs = {method: row.arm.name for method, row in ladder_arms(arms, leaders[0].arm).items()}
    yield from control_effects(rungs, common, statistics, keys, scorer.seed)
    if quick := [key for key in keys if scorer.is_quick(key)]:
        for row in leaders:
            if row.arm.name != rungs.get("random"):
                yield from arm_effects(row.arm.name, common, statistics, quick, scorer)


def _groups(
    cases: Sequence[Prediction], by: Breakdown, scores: ByArm, seed: int
) -> Iterator[Group]:
    members: dict[str, list[int]] = defaultdict(list)
    for place, case in enumerate(cases):
        members[getattr(case, by) or UNKNOWN].append(place)
    if set(members) == {UNKNOWN}:
        return
    for name, places in sorted(members.items(), key=lambda item: (-len(item[1]), item[0])):
        sample, chosen = (
            Resampler([cases[place].patient for place in places], seed),
            np.array(places),
        )
        subset = {
            arm: {key: score.take(chosen) for key, score in metrics.items()}
            for arm, metrics in scores.items()
        }
        patients = len(set(sample.patients))
        yield Group(
            by=by, name=name, n=len(places), patients=patients, arms=_estimate(subset, sample)
        )


def _estimate(statistics: ByArm, sample: Resampler) -> dict[str, Estimates]:
    found = sample.estimates(
        {(arm, key): score for arm, metrics in statistics.items() for key, score in metrics.items()}
    )
    return {
        arm: {key: found[arm, key] for key in metrics if (arm, key) in found}
        for arm, metrics in statistics.items()
    }
