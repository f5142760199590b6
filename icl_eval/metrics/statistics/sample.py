"""Estimates and paired tests on the cases that have a score, which may differ from arm to arm."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from icl_eval.metrics.statistics.bootstrap import Bootstrap, Difference, Estimate
from icl_eval.metrics.statistics.totals import Mask, Statistics

Key = TypeVar("Key", bound=Hashable)
Found = TypeVar("Found")
CHOICE_FOLDS = 10


@dataclass(frozen=True, slots=True)
class Resampler:
    """The cases of a table, by patient. A score that no case has is absent from the results."""

    patients: Sequence[str]  # Of each case.
    seed: int

    def estimates(self, scores: Mapping[Key, Statistics]) -> dict[Key, Estimate]:
        def estimate(bootstrap: Bootstrap, keys: list[Key], cases: Mask) -> list[Estimate]:
            return bootstrap.estimates([scores[key].take(cases) for key in keys])

        return self._by_cases({key: score.mask for key, score in scores.items()}, estimate)

    def differences(
        self, pairs: Mapping[Key, tuple[Statistics, Statistics]]
    ) -> dict[Key, Difference]:
        """The second of each pair minus the first, on the cases that both have."""

        def test(bootstrap: Bootstrap, keys: list[Key], cases: Mask) -> list[Difference]:
            chosen = (pairs[key] for key in keys)
            return bootstrap.differences([(a.take(cases), b.take(cases)) for a, b in chosen])

        return self._by_cases({key: a.mask & b.mask for key, (a, b) in pairs.items()}, test)

    def held_out_difference(
        self, pairs: Sequence[tuple[Statistics, Statistics]], sign: int
    ) -> float | None:
        """What picking the best of these pairs gains, when other patients do the picking.

        The largest of several differences is too large, since luck helped to choose it. Here each
        tenth of the patients is scored by the pair that is best on the other nine.
        """
        names = sorted(set(self.patients))
        if len(names) < 2:
            return None
        drawn = np.random.default_rng(self.seed).permutation(len(names)) % CHOICE_FOLDS
        fold_of = dict(zip(names, drawn.tolist(), strict=True))
        folds = np.array([fold_of[patient] for patient in self.patients])

        def gain(first: Statistics, second: Statistics, among: Mask) -> float:
            cases = among & first.mask & second.mask
            return second.take(cases).value - first.take(cases).value

        first, second = pairs[0]
        for fold in np.unique(folds):
            best = max(pairs, key=lambda pair: sign * gain(pair[0], pair[1], folds != fold))
            first, second = (
                first.where(folds != fold, best[0]),
                second.where(folds != fold, best[1]),
            )
        return gain(first, second, folds >= 0)

    def _by_cases(
        self,
        masks: Mapping[Key, Mask],
        compute: Callable[[Bootstrap, list[Key], Mask], list[Found]],
    ) -> dict[Key, Found]:
        """One set of resamples serves all that rest on the same cases."""
        groups: dict[bytes, list[Key]] = defaultdict(list)
        for key, mask in masks.items():
            groups[mask.tobytes()].append(key)
        found: dict[Key, Found] = {}
        for keys in groups.values():
            if (cases := masks[keys[0]]).any():
                patients = [self.patients[place] for place in np.flatnonzero(cases).tolist()]
                bootstrap = Bootstrap(patients, seed=self.seed)
                found.update(zip(keys, compute(bootstrap, keys, cases), strict=True))
        return {key: found[key] for key in masks if key in found}
