"""Which of the pool's reports may help to fit something that serves a query."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.arm import Exclusion
from icl_eval.data.case import Case
from icl_eval.retrieval.exclusion import BARRED_FIELDS
from icl_eval.support.files import digest

# Each part costs a fit. A small pool needs every report that it can keep, and a large one does not.
PARTS, PARTS_OF_LARGE_POOL, LARGE_POOL = 10, 5, 3000
LeftOut = frozenset[int]


class CrossFit:
    """The pool is dealt into parts, and a query's fit leaves out each that holds a barred case.

    So a few fits serve all queries, and with splits one does. The parts follow from the pool's
    patients and hospitals alone: neither a report nor the choice of queries moves them.
    """

    def __init__(
        self, pool: Sequence[Case], queries: Sequence[Case], exclude: Exclusion, seed: int
    ) -> None:
        # Even where --exclude self lets a patient's other slide be an example, it fits nothing.
        fields = BARRED_FIELDS["patient" if exclude == "self" else exclude]
        groups = [getattr(case, fields[-1]) for case in pool]
        part_of = _deal(Counter(groups), seed)
        self._parts = np.array([part_of[group] for group in groups])
        holding = defaultdict(set)
        for case, group in zip(pool, groups, strict=True):
            for field in fields:
                holding[field, getattr(case, field)].add(part_of[group])
        self.left_out: list[LeftOut] = [
            frozenset().union(*(holding[field, getattr(query, field)] for field in fields))
            for query in queries
        ]

    def usable(self, left_out: LeftOut) -> NDArray[np.bool_]:
        """A mask over the pool."""
        return ~np.isin(self._parts, list(left_out))

    def fewest_usable(self) -> int:
        return min(int(self.usable(each).sum()) for each in set(self.left_out))


def _deal(sizes: Counter[str], seed: int) -> dict[str, int]:
    """Each group's part. The largest are placed first, so that the parts come out even."""
    totals = [0] * (PARTS if sizes.total() < LARGE_POOL else PARTS_OF_LARGE_POOL)
    part_of = {}
    for group in sorted(sizes, key=lambda group: (-sizes[group], digest(seed, "part", group))):
        part_of[group] = totals.index(min(totals))
        totals[part_of[group]] += sizes[group]
    return part_of
