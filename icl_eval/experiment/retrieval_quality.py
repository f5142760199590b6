"""How often each selector finds the query's category and hospital, whatever any model writes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from icl_eval.data.arm import Arm
from icl_eval.experiment.plan import Plan
from icl_eval.experiment.rows import shared
from icl_eval.methods.parts import ALIGNED, NEAREST
from icl_eval.methods.selectors import select
from icl_eval.metrics.results.schema import RetrievalQuality
from icl_eval.metrics.statistics.sample import Resampler
from icl_eval.metrics.statistics.totals import mean_of
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.retriever import Retriever

COLUMNS = ("category", "hospital")


def retrieval_quality(plan: Plan) -> tuple[RetrievalQuality, ...]:
    pools, queries = plan.pools, plan.cohort.queries
    columns = [
        name
        for name in COLUMNS
        if all(any(getattr(case, name) for case in cases) for cases in (queries, pools.pool))
    ]
    searches = list(_searches(plan)) if columns else []
    shares = {}
    for arm in searches:
        selector = plan.materials.methods.selector(arm)
        chosen = [select(selector, *pools.offer(arm, case), arm.k or 0) for case in queries]
        for name in columns:
            values = [
                shared(getattr(case, name), [getattr(example.case, name) for example in examples])
                for case, examples in zip(queries, chosen, strict=True)
            ]
            shares[arm, name] = mean_of(values, partial=True)
    estimates = Resampler([case.patient for case in queries], plan.settings.seed).estimates(shares)
    chance = cache(lambda size, name: _chance(pools, size, name) if name in columns else None)
    found = []
    for arm in searches:
        cells: dict[str, Any] = {name: estimates.get((arm, name)) for name in COLUMNS}
        cells |= {f"{name}_chance": chance(arm.pool_size, name) for name in COLUMNS}
        axes = {name: getattr(arm, name) for name in ("selector", "k", "features", "pool_size")}
        found.append(RetrievalQuality(**axes, **cells))
    return tuple(found)


def _searches(plan: Plan) -> Iterator[Arm]:
    """Those that are asked for, then those of the earlier arms whose selectors are at hand."""
    settings, methods = plan.settings, plan.materials.methods
    features: Sequence[str | None] = list(plan.pools.vectors)
    ks = [k for k in settings.k or () if k] or [1]
    selectors = dict.fromkeys([NEAREST, ALIGNED, *methods.selectors])
    asked = product(selectors, features, settings.pool_size or [None], ks)
    arms = [Arm(selector=s, features=name, pool_size=size, k=k) for s, name, size, k in asked]
    arms = [arm for arm in arms if arm.selector != ALIGNED or plan.pools.can_align(arm)]
    arms += [
        Arm(selector=arm.selector, features=arm.features, pool_size=arm.pool_size, k=arm.k)
        for arm in plan.kept.arms
        if arm.k and methods.has_selector(arm)
    ]
    blind = {arm for arm in arms if not methods.selector(arm).trait("uses_features", True)}
    yield from dict.fromkeys(replace(arm, features=None) if arm in blind else arm for arm in arms)


def _chance(pools: Pools, size: int | None, column: str) -> float | None:
    """The share of the query's own among all that it may see, where both are known."""
    groups: dict[tuple[Retriever, str], list[int]] = defaultdict(list)
    searches, arm = [], Arm(pool_size=size)
    for case in (case for case in pools.queries if getattr(case, column)):
        searches.append(pools.search(arm, case))
        groups[searches[-1][0], getattr(case, column)].append(searches[-1][1])
    unknown = cache(lambda each: each.exclusions.available(among=each.group(column, "")))
    shares = {}
    for (retriever, value), numbers in groups.items():
        own = retriever.exclusions.available(np.array(numbers), retriever.group(column, value))
        for number, alike in zip(numbers, own, strict=True):
            if known := retriever.available[number] - unknown(retriever)[number]:
                shares[retriever, number] = alike / known
    in_order = [shares[search] for search in searches if search in shares]
    return float(np.mean(in_order)) if in_order else None
