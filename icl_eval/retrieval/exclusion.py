"""Which pool cases a query may not see. Every arm's examples pass through here."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.arm import Exclusion
from icl_eval.data.case import Case
from icl_eval.support.errors import InputError, count, some

Selection = NDArray[np.intp] | slice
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
        self, queries: NDArray[np.intp], least_share: float
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Queries of one hospital or patient, with the pool less that, where much is barred."""
        of_pool, of_query = self._codes[-1]
        codes, sizes = np.unique(of_query[queries], return_counts=True)
        barred = np.bincount(of_pool, minlength=of_query.max(initial=0) + 1)[codes]
        is_large = barred >= least_share * self._pool_size
        for code in codes[is_large & (sizes * barred > self._pool_size)]:
            yield queries[of_query[queries] == code], np.flatnonzero(of_pool != code)

    def available(
        self, queries: Selection = slice(None), among: Selection = slice(None)
    ) -> NDArray[np.intp]:
        """How many pool cases each query may see; by default for every query, of the whole pool."""
        codes = [(of_pool[among], of_query[queries]) for of_pool, of_query in self._codes]
        barred: NDArray[np.intp] = np.sum([_matches(*pair) for pair in codes], axis=0)
        if len(codes) == 2:  # Cases barred on both counts were counted twice.
            barred -= _matches(*(a << 32 | b for a, b in zip(*codes, strict=True)))
        return len(codes[0][0]) - barred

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


def _matches(codes: NDArray[np.intp], wanted: NDArray[np.intp]) -> NDArray[np.intp]:
    """How often each of `wanted` is among `codes`."""
    ordered = np.sort(codes)
    return np.searchsorted(ordered, wanted, side="right") - np.searchsorted(ordered, wanted)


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
