"""Which pool cases a query may not see. Every arm's examples pass through here."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.arm import Exclusion
from icl_eval.data.case import Case
from icl_eval.support.errors import InputError, count, some

BARRED_FIELDS: dict[Exclusion, tuple[str, ...]] = {
    "self": ("slide_group",),
    "patient": ("patient",),
    "hospital": ("patient", "hospital"),  # A patient may have been seen at two hospitals.
}


class Exclusions:
    """Queries and pool cases are given by their positions in the sequences passed here."""

    def __init__(self, pool: Sequence[Case], queries: Sequence[Case], exclude: Exclusion) -> None:
        if exclude == "hospital":
            _require_hospitals([*queries, *pool])
        self._queries, self._exclude, self._pool_size = queries, exclude, len(pool)
        self._codes = [_codes(pool, queries, field) for field in BARRED_FIELDS[exclude]]

    def allowed(self, query: int | NDArray[np.intp], places: NDArray[np.intp]) -> NDArray[np.bool_]:
        """A mask over `places`; an array of queries is broadcast against them."""
        differs = [of_pool[places] != of_query[query] for of_pool, of_query in self._codes]
        return np.asarray(np.logical_and.reduce(differs))

    def bars(self, query: int, place: int) -> bool:
        return any(of_pool[place] == of_query[query] for of_pool, of_query in self._codes)

    def shared_bars(
        self, queries: NDArray[np.intp]
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Queries of one hospital or patient, with the pool less that, where much is barred."""
        of_pool, of_query = self._codes[-1]
        codes, sizes = np.unique(of_query[queries], return_counts=True)
        barred = np.bincount(of_pool, minlength=of_query.max(initial=0) + 1)[codes]
        for code in codes[sizes * barred > self._pool_size]:
            yield queries[of_query[queries] == code], np.flatnonzero(of_pool != code)

    def available(self) -> NDArray[np.intp]:
        """How many pool cases each query may see."""
        barred = np.zeros(len(self._queries), dtype=np.intp)
        for of_pool, of_query in self._codes:
            barred += np.bincount(of_pool, minlength=of_query.max(initial=0) + 1)[of_query]
        if len(self._codes) == 2:  # Cases barred on both counts were counted twice.
            pool_pairs, query_pairs = (
                zip(a.tolist(), b.tolist(), strict=True) for a, b in zip(*self._codes, strict=True)
            )
            both = Counter(pool_pairs)
            barred -= np.array([both[pair] for pair in query_pairs], dtype=np.intp)
        return self._pool_size - barred

    def require(self, k: int) -> None:
        available = self.available()
        fewest, query = int(available.min()), self._queries[int(available.argmin())]
        if fewest >= max(k, 1):
            return
        barred = "its own slide" if self._exclude == "self" else f"its {self._exclude}"
        situation = (
            f"of the pool's {count(self._pool_size, 'case')}, '{query.id}' may see {fewest} "
            f"once {barred} is excluded"
        )
        if fewest == 0:
            raise InputError(f"No examples to retrieve: {situation}. Add cases to the pool.")
        raise InputError(f"k = {k} is too large: {situation}. The largest possible k is {fewest}.")


def _codes(
    pool: Sequence[Case], queries: Sequence[Case], field: str
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    codes: dict[str, int] = {}

    def encode(cases: Sequence[Case]) -> NDArray[np.intp]:
        numbers = [codes.setdefault(getattr(case, field), len(codes)) for case in cases]
        return np.array(numbers, dtype=np.intp)

    return encode(pool), encode(queries)


def _require_hospitals(cases: Sequence[Case]) -> None:
    if unknown := list(dict.fromkeys(case.id for case in cases if case.hospital is None)):
        raise InputError(
            f"--exclude hospital needs every case's hospital, and it is unknown for "
            f"{some(unknown, 3)}. Add a `hospital` column."
        )
