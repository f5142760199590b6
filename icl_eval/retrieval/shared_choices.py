"""Choices from the whole pool that as many queries as possible share, barring none's own case."""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.arm import Exclusion
from icl_eval.data.case import Case
from icl_eval.metrics.text.mutual_bleu import agreement_matrix
from icl_eval.retrieval.exclusion import BARRED_FIELDS, Exclusions
from icl_eval.support.files import digest

TYPICAL_SAMPLE = 500
Places = NDArray[np.intp]


class SharedChoices:
    def __init__(
        self, pool: Sequence[Case], exclusions: Exclusions, exclude: Exclusion, seed: int
    ) -> None:
        self._pool, self._exclusions, self._exclude, self._seed = pool, exclusions, exclude, seed
        self._agreement: dict[int | None, NDArray[np.float64]] = {}
        self._panels: dict[tuple[str | None, int], list[Places]] = {}

    def most_typical(self, query: int, words: int | None) -> int:
        """Of a seeded sample, the report that agrees best with the rest.

        A report that the query may not see neither wins nor votes. With no splits that includes
        the query's own, which would otherwise help to choose the report that it is scored against.
        """
        allowed = self._exclusions.allowed(query, self._sample)
        if not allowed.any():
            return int(self._exclusions.allowed(query, np.arange(len(self._pool))).argmax())
        if words not in self._agreement:
            reports = [self._pool[place].report for place in self._sample]
            # Whole numbers add up exactly, so copies of one text tie on any machine.
            self._agreement[words] = (agreement_matrix(reports, words=words) * 2**32).round()
        votes = self._agreement[words] @ allowed
        return int(self._sample[np.where(allowed, votes, -1).argmax()])

    def panel(self, query: int, category: str | None, size: int) -> Places:
        """Up to `size` allowed cases of a category.

        The usual ones; else one of two spare sets with no patient or hospital in common. Without
        splits each query is in the pool too, and three sets then serve nearly everyone.
        """
        members = self._members[category]
        if (category, size) not in self._panels:
            field = BARRED_FIELDS[self._exclude][-1]
            groups = [getattr(self._pool[place], field) for place in members]
            side = {group: place % 2 for place, group in enumerate(dict.fromkeys(groups))}
            odd = np.array([side[group] for group in groups], dtype=bool)
            sets = (members, members[~odd], members[odd])
            self._panels[category, size] = [each[:size] for each in sets if len(each)]
        for panel in self._panels[category, size]:
            if self._exclusions.allowed(query, panel).all():
                return panel
        return members[self._exclusions.allowed(query, members)][:size]

    @cached_property
    def _sample(self) -> Places:
        by_id = sorted(range(len(self._pool)), key=lambda place: self._pool[place].id)
        return np.array(random.Random(self._seed).sample(by_id, min(len(by_id), TYPICAL_SAMPLE)))

    @cached_property
    def _members(self) -> dict[str | None, Places]:
        members = defaultdict(list)
        order = sorted(range(len(self._pool)), key=lambda at: digest(self._seed, self._pool[at].id))
        for place in order:
            members[self._pool[place].category].append(place)
        found = {category: np.array(places) for category, places in members.items()}
        return defaultdict(lambda: np.empty(0, dtype=np.intp), found)
