"""Joins filled-in sheets to their key, and sets the ratings beside arms, raters and metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from icl_eval.metrics.api import ScoreOptions
from icl_eval.metrics.results.notes import ENOUGH_PATIENTS
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Estimate, holm
from icl_eval.metrics.statistics.sample import Resampler
from icl_eval.metrics.statistics.totals import Floats, Statistics, mean_of
from icl_eval.ratings.agreement import ordinal_alpha, pearson, spearman, weighted_kappa
from icl_eval.ratings.filled_sheets import read_sheets
from icl_eval.ratings.key import Key
from icl_eval.ratings.results import ArmRating, ArmTest, Correlation, RaterPair, Ratings
from icl_eval.runs.comparing import Sources, listed
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import StrPath


def read_ratings(
    sheets: Sources, *, key: StrPath, against: str | None = None, **options: Unpack[ScoreOptions]
) -> Ratings:
    """Ratings by arm, agreement between raters, and each metric's correlation with the ratings.

    Every pair of arms is tested, or each arm `against` one. `options` are those of `score`.
    """
    known, scorer = Key.read(Path(key)), Scorer(**options)
    if against not in (None, *known.arms):
        raise InputError(f"{key} has no arm '{against}'. Give one of: {some(known.arms, 30)}.")
    if len(scorer.lengths) > 1:
        raise InputError("Ratings take one --length. Run it once for each.")
    by_rater = read_sheets(list(map(Path, listed(sheets))), known)
    codes = sorted({code for own in by_rater.values() for code in own})
    ratings = {r: np.array([own.get(c, np.nan) for c in codes]) for r, own in by_rater.items()}
    matrix = np.stack(list(ratings.values()))
    means = np.nanmean(matrix, axis=0)
    scores = _metric_scores(known, codes, scorer)

    patients = {code: case.patient for case in known.cases for code in case.items.values()}
    items = Resampler([patients[code] for code in codes], scorer.seed)
    cases = Resampler([case.patient for case in known.cases], scorer.seed)
    by_arm = _by_arm(known, dict(zip(codes, means.tolist(), strict=True)))
    estimates = cases.estimates(by_arm)
    columns = {"rating": means} | {f"rating:{name}": own for name, own in ratings.items()} | scores
    return Ratings(
        scale=known.scale,
        raters={rater: len(own) for rater, own in by_rater.items()},
        arms=[ArmRating(arm, int(by_arm[arm].mask.sum()), estimates.get(arm)) for arm in by_arm],
        comparisons=_tests(by_arm, against, cases),
        alpha=_estimate(ordinal_alpha(matrix), items),
        rater_pairs=list(_rater_pairs(ratings, items)),
        metrics=[_correlation(name, own, means, items) for name, own in scores.items()],
        signature=scorer.signature,
        notes=[*known.notes, *_notes(known, matrix, items), *scorer.notes],
        cases=list(_case_rows(known, codes, columns)),
    )


def _metric_scores(key: Key, codes: Sequence[str], scorer: Scorer) -> dict[str, Floats]:
    (found,) = scorer.measure(
        [key.items[code].prediction for code in codes],
        [key.items[code].reference for code in codes],
        [case.reference for case in key.cases],
    )
    return {name: found[name].per_case for name in scorer.keys}


def _by_arm(key: Key, means: Mapping[str, float]) -> dict[str, Statistics]:
    def of(arm: str) -> Statistics:
        values = [means.get(case.items.get(arm, "")) for case in key.cases]
        return replace(mean_of(values, partial=True), bounds=key.scale)

    return {arm: of(arm) for arm in key.arms}


def _tests(
    by_arm: Mapping[str, Statistics], against: str | None, cases: Resampler
) -> list[ArmTest]:
    """Holm's family is all of them."""
    others = [(against, arm) for arm in by_arm if against is not None and arm != against]
    pairs = combinations(by_arm, 2) if against is None else others
    tests = cases.differences({(a, b): (by_arm[a], by_arm[b]) for a, b in pairs})
    return [
        ArmTest(arm, baseline, int((by_arm[arm].mask & by_arm[baseline].mask).sum()), test)
        for (baseline, arm), test in zip(tests, holm(list(tests.values())), strict=True)
    ]


def _rater_pairs(ratings: Mapping[str, Floats], items: Resampler) -> Iterator[RaterPair]:
    for (first, ours), (second, theirs) in combinations(ratings.items(), 2):
        if shared := int((~np.isnan(ours + theirs)).sum()):
            kappa = _estimate(weighted_kappa(ours, theirs), items)
            yield RaterPair(first, second, shared, int((ours == theirs).sum()) / shared, kappa)


def _correlation(name: str, scores: Floats, means: Floats, items: Resampler) -> Correlation:
    found = (_estimate(kind(scores, means), items) for kind in (pearson, spearman))
    return Correlation(name, int((~np.isnan(scores)).sum()), *found)


def _estimate(statistics: Statistics | None, items: Resampler) -> Estimate | None:
    return None if statistics is None else items.estimates({"": statistics})[""]


def _notes(key: Key, ratings: Floats, items: Resampler) -> Iterator[str]:
    given = ~np.isnan(ratings)
    if unrated := len(key.items) - given.shape[1]:
        yield f"Left out, having no rating: {count(unrated, 'report')} of {len(key.items):,}."
    if not given.all():
        yield "The raters did not all rate the same reports, so a stricter one lowers only some."
    if given.sum(axis=0).max() < 2:
        yield "No report has two raters, so agreement is unknown."
    if (patients := len(set(items.patients))) < ENOUGH_PATIENTS:
        yield f"With only {count(patients, 'patient')}, intervals and p-values are rough."


def _case_rows(
    key: Key, codes: Sequence[str], columns: Mapping[str, Floats]
) -> Iterator[dict[str, Any]]:
    places = {code: place for place, code in enumerate(codes)}
    for arm in key.arms:
        for case in key.cases:
            if (code := case.items.get(arm)) in places:
                values = {name: float(own[places[code]]) for name, own in columns.items()}
                yield {"arm": arm, "id": case.id, "item": code, **values}
