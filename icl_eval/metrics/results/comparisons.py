"""Which arms of a table are compared with which, and the paired tests between them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from icl_eval.data.arm import GREEDY, VARIED_AXES, Arm
from icl_eval.metrics.base import Scale
from icl_eval.metrics.results.cases import ArmRows, CommonCases
from icl_eval.metrics.results.leaders import ranked
from icl_eval.metrics.results.schema import Answer, ArmScores, Comparison
from icl_eval.metrics.statistics.bootstrap import Difference, holm
from icl_eval.metrics.statistics.sample import Resampler
from icl_eval.metrics.statistics.totals import Statistics
from icl_eval.metrics.text.rouge import rouge_l

RANDOM, COPY_NEAREST, CLINICAL = "random", "copy-nearest", "clinical"
BEST_ON_CLINICAL = "model-free-on-clinical"
MEANINGS = {
    "k0": "no examples",
    "model-free": "the best model-free arm",
    BEST_ON_CLINICAL: "the best model-free arm on clinical",
    COPY_NEAREST: "the nearest report, copied",
    "same-pool": "the best model-free arm with the same pool and features",
    RANDOM: "random examples: the effect of retrieval",
    "swapped-slide": "the same prompt with another patient's slide",
    "plain": "the same without added context or decoding",
    "selector": "another selector",
    "prompt": "another prompt",
    "order": "another order of the examples",
    "pool_size": "another size of pool",
    "features": "other features",
    "temperature": "another temperature",
    "system": "another system",
    "run": "the same arm in another run",
    "requested": "as requested",
}
ByArm = Mapping[str, Mapping[str, Statistics]]  # By arm, then by metric key.


class Pairing(NamedTuple):
    arm: str
    baseline: str
    kind: str


def verdict_metrics(primary: str, scales: Mapping[str, Scale]) -> list[str]:
    return [key for key in dict.fromkeys([primary, CLINICAL]) if key in scales]


def plan_comparisons(
    rows: Sequence[ArmScores], primary: str, scales: Mapping[str, Scale]
) -> list[Pairing]:
    """A control is never tested as a rival, and is never the rival."""
    arms = [row.arm for row in rows]
    table = {arm: arm for arm in arms}
    systems = [arm for kind in ("model", "imported") for arm in arms if arm.kind == kind]
    pairs = [
        (arm, other, kind)
        for place, arm in enumerate(systems)
        for kind, other in (
            *_ablations(arm, table),
            *_model_free_rivals(arm, rows, primary, scales),
            *(("system", other) for other in systems[:place] if _are_rivals(arm, other)),
        )
    ]
    for arm in (arm for arm in arms if arm.kind != "control"):
        pairs += [(arm, other, axis) for axis, other in _along_axes(arm, table)]
    pairings = {Pairing(a.name, b.name, kind): None for a, b, kind in pairs if b and b != a}
    return sorted(pairings, key=lambda pairing: list(MEANINGS).index(pairing.kind))


def run_comparisons(
    pairings: Sequence[Pairing], common: CommonCases, statistics: ByArm, sample: Resampler
) -> tuple[Comparison, ...]:
    """Holm's family is one question about one system on one metric, so that adding a model or
    another question to a run takes nothing from a finding."""
    tests = sample.differences(
        {
            (arm, baseline, key): (statistics[baseline][key], score)
            for arm, baseline, _ in pairings
            for key, score in statistics[arm].items()
        }
    )
    for one in (one for one in pairings if one.kind == "pool_size"):
        for key, test in _over_examples(one, common, statistics, sample.seed).items():
            slot = one.arm, one.baseline, key
            tests[slot] = max(tests[slot], test, key=lambda each: each.p or 2)
    results: dict[Pairing, dict[str, Difference]] = {pairing: {} for pairing in pairings}
    for family in _families(pairings, common).values():
        for key in statistics[family[0].arm]:
            tested = [one for one in family if (one.arm, one.baseline, key) in tests]
            corrected = holm([tests[one.arm, one.baseline, key] for one in tested])
            for one, result in zip(tested, corrected, strict=True):
                results[one][key] = result
    return tuple(
        Comparison(**one._asdict(), metrics=metrics, **_text_change(one, common.arms))
        for one, metrics in results.items()
        if metrics
    )


def find_answers(
    comparisons: Sequence[Comparison],
    common: CommonCases,
    statistics: ByArm,
    sample: Resampler,
    scales: Mapping[str, Scale],
) -> Iterator[Answer]:
    """For each family and each of `scales`, the comparison that speaks best for the system."""
    by_pairing = {Pairing(one.arm, one.baseline, one.kind): one for one in comparisons}
    families = _families(list(by_pairing), common)
    for ((kind, system), family), (key, scale) in product(families.items(), scales.items()):
        has_own_rival = key == CLINICAL and (BEST_ON_CLINICAL, system) in families
        if system is None or kind == ("model-free" if has_own_rival else BEST_ON_CLINICAL):
            continue
        tests = {
            one: by_pairing[one].metrics[key] for one in family if key in by_pairing[one].metrics
        }
        if not tests:
            continue
        # Along an axis neither side is ours, so the clearest difference is the answer.
        signs = {
            one: scale.sign if kind not in VARIED_AXES else (-1) ** (test.difference < 0)
            for one, test in tests.items()
        }
        best = max(tests, key=lambda one: _strength(tests[one], signs[one]))
        pairs = [(statistics[one.baseline][key], statistics[one.arm][key]) for one in tests]
        yield Answer(
            system=system,
            question="model-free" if kind == BEST_ON_CLINICAL else kind,
            metric=key,
            arm=best.arm,
            baseline=best.baseline,
            test=tests[best],
            tried=len(tests),
            held_out=sample.held_out_difference(pairs, signs[best]) if len(pairs) > 1 else None,
        )


def _over_examples(
    pairing: Pairing, common: CommonCases, statistics: ByArm, seed: int
) -> dict[str, Difference]:
    """The same test with the smaller pool's cases as the units, in place of the patients.

    All queries share one sample of the pool, so its luck does not average out over patients.
    """
    sides = (common.arms[name] for name in (pairing.arm, pairing.baseline))
    smaller = min(sides, key=lambda own: own.arm.pool_size or math.inf)
    nearest = {
        row.id: max(zip(row.similarities, row.examples, strict=False), default=(0, row.id))[1]
        for row in smaller.rows
    }
    units = Resampler([nearest[case.id] for case in common.cases], seed)
    ours, theirs = statistics[pairing.arm], statistics[pairing.baseline]
    return units.differences({key: (theirs[key], ours[key]) for key in ours})


def _strength(test: Difference, sign: int) -> tuple[bool, float]:
    return test.is_significant and sign * test.difference > 0, sign * test.difference


def _families(
    pairings: Sequence[Pairing], common: CommonCases
) -> dict[tuple[str, str | None], list[Pairing]]:
    families = defaultdict(list)
    for pairing in pairings:
        families[pairing.kind, common.arms[pairing.arm].arm.system].append(pairing)
    return families


def _ablations(arm: Arm, table: Mapping[Arm, Arm]) -> Iterator[tuple[str, Arm | None]]:
    """The arms of the same model that lack one thing that `arm` has."""
    if arm.k:
        bare = replace(arm, k=0, selector=None, order=None, decode=GREEDY)
        # Some context exists only beside examples, so k = 0 may have none.
        yield "k0", _find(bare, table) or _find(replace(bare, context=()), table)
        yield RANDOM, _find(replace(arm, selector=RANDOM), table)
    if arm.kind == "model":
        yield "plain", _find(replace(arm, context=(), decode=GREEDY), table)
        yield "swapped-slide", table.get(replace(arm, kind="control", control="swapped-slide"))


def _along_axes(arm: Arm, table: Mapping[Arm, Arm]) -> Iterator[tuple[str, Arm]]:
    """For each axis, the first arm of the table that differs in that alone."""
    for axis in (*VARIED_AXES, "run"):
        values = dict.fromkeys(getattr(other, axis) for other in table)
        # Random examples are as good from any pool, bar the luck of its one sample.
        is_random = RANDOM in (arm.selector, arm.method) and axis in ("selector", "pool_size")
        if len(values) == 1 or is_random:
            continue
        changed: Iterator[dict[str, Any]] = ({axis: value} for value in values)
        siblings = (table.get(replace(arm, **change)) for change in changed)
        first = next(
            (s for s in siblings if s and (axis, s.selector) != ("selector", RANDOM)), None
        )
        if first is not None:
            yield axis, first


def _find(wanted: Arm, table: Mapping[Arm, Arm]) -> Arm | None:
    """Random examples owe nothing to features, and no examples owe nothing to the pool."""
    pools = [wanted.pool_size] if wanted.k else [wanted.pool_size, None]
    loose = product(pools, [wanted.features, None])
    found = (table.get(replace(wanted, pool_size=size, features=name)) for size, name in loose)
    return next(filter(None, found), None)


def _model_free_rivals(
    arm: Arm, rows: Sequence[ArmScores], primary: str, scales: Mapping[str, Scale]
) -> Iterator[tuple[str, Arm]]:
    """The best of the whole table, or a poor pool or encoder would supply an easy rival."""
    free = [row for row in rows if row.arm.kind == "model-free"]
    free = [row for row in free if row.arm.run == arm.run] or free
    alike = [
        row
        for row in free
        if row.arm.pool_size == arm.pool_size
        and (arm.features is None or row.arm.features in (None, arm.features))
    ]

    def best(among: Sequence[ArmScores], key: str) -> list[Arm]:
        return [row.arm for row in ranked(among, key, scales)[:1]]

    for kind, key in zip(
        ("model-free", BEST_ON_CLINICAL), verdict_metrics(primary, scales), strict=False
    ):
        yield from ((kind, rival) for rival in best(free, key))
    copies = [row for row in free if row.arm.method == COPY_NEAREST]
    yield from ((COPY_NEAREST, rival) for rival in best(copies, primary))
    if (arm.k or arm.context) and best(alike, primary) != best(free, primary):
        yield from (("same-pool", rival) for rival in best(alike, primary))


def _are_rivals(arm: Arm, other: Arm) -> bool:
    if arm.kind == "imported":
        return True
    return other.model != arm.model and replace(other, model=arm.model, run=arm.run) == arm


def _text_change(pairing: Pairing, arms: Mapping[str, ArmRows]) -> dict[str, Any]:
    if pairing.kind != "swapped-slide":
        return {}
    ours, theirs = (
        {(row.id, row.repeat): text for row, text in zip(own.rows, own.texts, strict=True)}
        for own in (arms[pairing.arm], arms[pairing.baseline])
    )
    # An arm with no chance in it has one repeat, which every swap is held against.
    found = ((ours.get(slot, ours.get((slot[0], 0))), text) for slot, text in theirs.items())
    pairs = [(own, text) for own, text in found if own is not None]
    differing = [pair for pair in pairs if pair[0] != pair[1]]
    overlap = rouge_l(*zip(*differing, strict=True)).value if differing else 1
    changed = len(differing) / max(len(pairs), 1)
    return {"changed": changed, "changed_words": changed * (1 - overlap)}
