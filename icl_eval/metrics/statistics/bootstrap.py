"""Intervals and paired tests by a studentised bootstrap over patients.

Each score becomes one jackknife value a patient, which puts means and corpus scores on the same
footing. Resampling the t statistic of those values follows the skew of scores such as BLEU-4,
where percentile intervals are too short. benchmarks/calibration.py measures the coverage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_eval.metrics.statistics.totals import Floats, Statistics

LEVEL, SIGNIFICANT = 0.95, 0.05
INTERVAL_RESAMPLES = 2_000
TEST_RESAMPLES = 10_000  # Holm multiplies the smallest p-value, so it has to be finer.
FEW_PATIENTS = 10  # Below this a bootstrap has too few distinct resamples to find the tails.
DRAWS_AT_ONCE = 2**21  # Many small matrix products stall when other programs hold the cores.
NO_SPREAD = 1e-12


@dataclass(frozen=True, slots=True)
class Estimate:
    """A score and its 95% interval. One patient gives no interval."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True, slots=True)
class Difference:
    """A paired difference, its 95% interval, and two-sided p-values with and without Holm."""

    difference: float
    low: float | None
    high: float | None
    p: float | None
    p_uncorrected: float | None

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p < SIGNIFICANT


class Bootstrap:
    """Resamples the patients of a list of cases; the same seed draws the same patients."""

    def __init__(self, patients: Sequence[str], *, seed: int) -> None:
        numbers = {patient: number for number, patient in enumerate(sorted(set(patients)))}
        self.patients = len(numbers)
        self._patient_of = np.array([numbers[patient] for patient in patients])
        self._seed = seed

    def estimates(self, scores: Sequence[Statistics]) -> list[Estimate]:
        values = np.array([score.value for score in scores])
        if self.patients < 2:
            return [Estimate(value, None, None) for value in values.tolist()]
        errors, t = self._resample([self._jackknife(s) for s in scores], INTERVAL_RESAMPLES)
        under, over = np.quantile(t, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)
        least, most = np.array([score.bounds for score in scores], dtype=np.float64).T
        lows = np.clip(values - errors * np.maximum(over, self._least_t()), least, values)
        highs = np.clip(values + errors * np.maximum(-under, self._least_t()), values, most)
        if (bounded := np.isfinite(most - least)).any():
            start, span = least[bounded], (most - least)[bounded]
            shares = ((each[bounded] - start) / span for each in (values, lows, highs))
            ends = self._within_bounds(*shares, errors=errors[bounded] / span)
            lows[bounded], highs[bounded] = (start + span * end for end in ends)
        return list(map(Estimate, values.tolist(), lows.tolist(), highs.tolist()))

    def differences(self, pairs: Sequence[tuple[Statistics, Statistics]]) -> list[Difference]:
        """The second of each pair minus the first, before any correction."""
        values = np.array([second.value - first.value for first, second in pairs])
        if self.patients < 2 or not pairs:
            return [Difference(value, None, None, None, None) for value in values.tolist()]
        jackknives = [self._jackknife(second) - self._jackknife(first) for first, second in pairs]
        errors, t = self._resample(jackknives, TEST_RESAMPLES)
        np.abs(t, out=t)  # Separate tails would reject 10% of true nulls on mostly zero scores.
        observed = np.abs(values) / np.maximum(errors, NO_SPREAD)
        p = ((t >= observed[:, None]).sum(axis=1) + 1) / (TEST_RESAMPLES + 1)
        p = np.maximum(p, 0.5 ** (self.patients - 1))  # The chance that all patients agree.
        p[np.abs(values) < NO_SPREAD] = 1
        reach = errors * np.maximum(np.quantile(t, LEVEL, axis=1), self._least_t())
        if self.patients < FEW_PATIENTS:
            from scipy.special import stdtr

            p = np.maximum(p, 2 * stdtr(self.patients - 1, -observed))
        spans = np.array([first.bounds[1] - first.bounds[0] for first, _ in pairs])
        lows, highs = np.maximum(values - reach, -spans), np.minimum(values + reach, spans)
        return [Difference(*row) for row in np.column_stack([values, lows, highs, p, p]).tolist()]

    def _jackknife(self, score: Statistics) -> Floats:
        """Each patient's pull on the score, centred on 0."""
        totals = np.column_stack([np.bincount(self._patient_of, c) for c in score.rows.T])
        without = score.score(totals.sum(axis=0) - totals)
        pulls: Floats = (self.patients - 1) * (without.mean() - without)
        return pulls

    def _resample(self, jackknives: Sequence[Floats], resamples: int) -> tuple[Floats, Floats]:
        """Each score's standard error, and a row of its resampled t statistics."""
        size = self.patients
        pulls = np.stack(jackknives)
        spreads = pulls.std(axis=1)
        pulls /= np.maximum(spreads, NO_SPREAD)[:, None]
        powers = np.vstack([pulls, pulls**2]) / size
        generator = np.random.default_rng(self._seed)
        t = np.empty((len(pulls), resamples))
        step = max(16, DRAWS_AT_ONCE // size)
        for start in range(0, resamples, step):
            batch = min(step, resamples - start)
            draws = generator.integers(size, size=(batch, size)) + size * np.arange(batch)[:, None]
            times_drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(batch, size)
            means, squares = np.split(powers @ times_drawn.astype(np.float64).T, 2)
            # One more patient's worth of the sample's variance keeps t finite when a resample
            # draws only zeros.
            variances = (size * (squares - means**2) + 1) / (size + 1)
            t[:, start : start + batch] = means / np.sqrt(variances / (size - 1))
        return np.where(spreads > NO_SPREAD, spreads / np.sqrt(size - 1), 0), t

    def _within_bounds(
        self, values: Floats, lows: Floats, highs: Floats, *, errors: Floats
    ) -> tuple[Floats, Floats]:
        """Intervals of scores in [0, 1], no wider than if every patient scored 0 or 1.

        Nothing in [0, 1] varies more, so Clopper and Pearson's interval reins in the far tail
        that the bootstrap gives a score resting on two or three patients.
        """
        from scipy.special import betaincinv

        inner = np.clip(values, NO_SPREAD, 1 - NO_SPREAD)
        size = np.minimum(self.patients, inner * (1 - inner) / np.maximum(errors, NO_SPREAD) ** 2)
        hits, misses, tail = inner * size, (1 - inner) * size, (1 - LEVEL) / 2
        floors, ceilings = (
            betaincinv(hits, misses + 1, tail),
            betaincinv(hits + 1, misses, 1 - tail),
        )
        lows = np.maximum(lows, np.minimum(floors, values))
        highs = np.minimum(highs, np.maximum(ceilings, values))
        # Equal scores, such as all zeros, do not prove that no patient would differ: this share
        # of them could have been missed.
        unseen = np.where(errors == 0, 1 - tail ** (1 / self.patients), 0)
        return lows * (1 - unseen), highs + (1 - highs) * unseen

    def _least_t(self) -> float:
        """With few patients, an interval is at least as wide as Student's."""
        if self.patients >= FEW_PATIENTS:
            return 0
        from scipy.special import stdtrit

        return float(stdtrit(self.patients - 1, (1 + LEVEL) / 2))


def holm(family: Sequence[Difference]) -> list[Difference]:
    """The same differences, with `p` corrected for their number."""
    raw = np.array([1 if m.p_uncorrected is None else m.p_uncorrected for m in family], dtype=float)
    order = np.argsort(raw)
    corrected = np.empty(len(raw))
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return [
        member if member.p is None else replace(member, p=min(p, 1.0))
        for member, p in zip(family, corrected.tolist(), strict=True)
    ]
