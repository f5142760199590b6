"""Which of a run's pools are large enough for aligned retrieval."""

from collections.abc import Mapping, Sequence

from icl_eval.data.arm import Arm
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.settings import Settings
from icl_eval.methods.parts import Methods
from icl_eval.retrieval.alignment import require_enough
from icl_eval.retrieval.cross_fitting import CrossFit
from icl_eval.retrieval.pools import Pools, pool_parts


def require_alignable(
    cohort: Cohort, folds: Mapping[str, int], settings: Settings, methods: Methods
) -> None:
    """A selector that was asked for is refused, before any slide is embedded."""
    if not any(part.trait("aligned") for part in methods.selectors.values()):
        return
    for size in settings.pool_size or [None]:
        name = f"--pool-size {size}" if size else "A fold's pool" if folds else "The pool"
        for places, queries in pool_parts(cohort.pool, cohort.queries, folds, size, settings.seed):
            pool = [cohort.pool[place] for place in places]
            cross_fit = CrossFit(pool, queries, settings.exclude, settings.seed)
            require_enough(cross_fit.fewest_usable(), name)


def possible_baselines(arms: Sequence[Arm], pools: Pools, methods: Methods) -> list[Arm]:
    """A model-free arm comes unasked, so it is left out where it cannot be had."""
    aligned = {name for name, part in methods.baselines.items() if part.trait("aligned")}
    return [arm for arm in arms if arm.method not in aligned or pools.can_align(arm)]
