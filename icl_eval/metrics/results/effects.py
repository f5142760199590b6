"""Where a score comes from: the cancer type, the hospital, or something of the patient's own.

An arm's reports are swapped between queries that share a category, or a category and a hospital.
What a report loses by going to a stranger of each kind is what it knew about its own query. This
needs no further answer from a model, so it serves imported reports too.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.cases import ArmRows, CommonCases
from icl_eval.metrics.results.comparisons import ByArm
from icl_eval.metrics.results.schema import Effect
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import holm
from icl_eval.metrics.statistics.sample import Resampler
from icl_eval.metrics.statistics.totals import Statistics

FEWEST_CASES = 5
MOST_CASES = 2_000  # Enough to see any effect that matters.
PAIRS_A_KIND = 600  # Few cases get several strangers each, up to MOST_DRAWS.
MOST_DRAWS = 5
TRIES = 40
Scored = Mapping[str, Statistics]  # By metric key.


def arm_effects(
    name: str, common: CommonCases, statistics: ByArm, keys: Sequence[str], scorer: Scorer
) -> list[Effect]:
    own = common.arms[name]
    strangers = _Strangers(own, common.cases, scorer.seed)

    def scored(group: Callable[[Prediction], Hashable], differs: Sequence[str]) -> Scored:
        pairs = list(strangers.draw(group, differs))
        if not pairs:
            return {}
        places, texts = zip(*pairs, strict=True)
        found = scorer.measure_some(texts, [common.cases[at].reference for at in places], keys)
        return {
            key: each.by_case(np.array(places), len(common.cases)) for key, each in found.items()
        }

    unrelated = scored(lambda case: None, ["category", "hospital"])
    same_type = scored(lambda case: case.category, ["hospital"])
    alike = scored(lambda case: (case.category, case.hospital), [])
    mine = {key: statistics[name][key] for key in keys}
    steps: dict[Any, tuple[Scored, Scored]] = {}
    if any(case.category for case in common.cases):
        steps["category"] = unrelated, same_type
    if not any(case.hospital for case in common.cases):
        steps["patient"] = alike, mine
    elif _shared_cases(same_type, alike) >= FEWEST_CASES:
        steps |= {"hospital": (same_type, alike), "patient": (alike, mine)}
    else:
        steps["hospital-or-patient"] = same_type or alike, mine
    return _tested(name, steps, Resampler([case.patient for case in common.cases], scorer.seed))


def control_effects(
    names: Mapping[str, str], common: CommonCases, statistics: ByArm, keys: Sequence[str], seed: int
) -> list[Effect]:
    """The same for a random report. `names` gives the arm of each control's method."""
    anywhere, same_type, local = (
        {key: statistics[names[method]][key] for key in keys} if method in names else {}
        for method in ("random", "random-same-category", "random-same-hospital")
    )
    steps: dict[Any, tuple[Scored, Scored]] = {"category": (anywhere, same_type)}
    if anywhere and local:
        # The hospital gets no credit for drawing the query's category, as a TCGA site always does.
        own = common.arms[names["random-same-hospital"]]
        shared = np.bincount(own.places, [row.same_category or 0 for row in own.rows])
        drawn = np.bincount(own.places)
        of_type = np.zeros(len(common.cases), dtype=bool)
        of_type[: len(drawn)] = 2 * shared > drawn
        if same_type:
            steps["hospital"] = {k: same_type[k].where(of_type, anywhere[k]) for k in keys}, local
        elif not of_type.any():
            steps["hospital"] = anywhere, local
    sample = Resampler([case.patient for case in common.cases], seed)
    return _tested(names["random"], steps, sample) if anywhere else []


class _Strangers:
    def __init__(self, own: ArmRows, cases: Sequence[Prediction], seed: int) -> None:
        self._cases, self._seed = cases, seed
        self._written = {
            int(place): (row, text)
            for place, row, text in zip(own.places, own.rows, own.texts, strict=True)
            if row.repeat == own.rows[0].repeat
        }
        self._patients = {case.id: case.patient for case in cases}

    def draw(
        self, group: Callable[[Prediction], Hashable], differs: Sequence[str]
    ) -> Iterator[tuple[int, str]]:
        """A case's place, with the report written for another of its group."""
        members = defaultdict(list)
        for place in self._written:
            members[group(self._cases[place])].append(place)
        draw = random.Random(f"{self._seed}/strangers")
        places = draw.sample(sorted(self._written), min(len(self._written), MOST_CASES))
        wanted = min(max(PAIRS_A_KIND // len(places), 1), MOST_DRAWS)
        for place in places:
            case = self._cases[place]
            others = members[group(case)]
            tried = draw.sample(others, min(len(others), TRIES))
            fitting = (at for at in tried if self._is_stranger(case, self._written[at][0], differs))
            for other, _ in zip(fitting, range(wanted), strict=False):
                yield place, self._written[other][1]

    def _is_stranger(self, case: Prediction, other: Prediction, differs: Sequence[str]) -> bool:
        # A report written from this case's own would match it for no good reason.
        seen = {other.patient, *(self._patients.get(id_) for id_ in other.examples)}
        values = ((getattr(case, name), getattr(other, name)) for name in differs)
        return case.patient not in seen and not any(a and a == b for a, b in values)


def _shared_cases(first: Scored, second: Scored) -> int:
    both = (first[key].mask & second[key].mask for key in first.keys() & second.keys())
    return max((int(mask.sum()) for mask in both), default=0)


def _tested(
    name: str, steps: Mapping[Any, tuple[Scored, Scored]], sample: Resampler
) -> list[Effect]:
    """Holm's family is the sources, on one metric."""
    sizes = {source: _shared_cases(*sides) for source, sides in steps.items()}
    tests = sample.differences(
        {
            (source, key): (without[key], with_it[key])
            for source, (without, with_it) in steps.items()
            if sizes[source] >= FEWEST_CASES
            for key in without
        }
    )
    for key in {key for _, key in tests}:
        family = [slot for slot in tests if slot[1] == key]
        tests.update(zip(family, holm([tests[slot] for slot in family]), strict=True))
    return [
        Effect(
            arm=name,
            source=source,
            n=sizes[source],
            metrics={key: test for (own, key), test in tests.items() if own == source},
        )
        for source in dict.fromkeys(source for source, _ in tests)
    ]
