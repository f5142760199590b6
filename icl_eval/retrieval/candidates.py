"""What a method is given of a query and of the pool: nothing that the query may not see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.case import Case
from icl_eval.plugins import Part
from icl_eval.retrieval.retriever import DEPTHS, Example, Examples, Retriever


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    """A case without its answer: no report, and no category."""

    id: str
    patient: str
    hospital: str | None
    vector: NDArray[np.float32] = field(repr=False, compare=False)  # Standardised, of length 1.
    fields: Mapping[str, str] = field(compare=False)  # The columns named by --fields.
    seed: int  # For a method's own random choices. It follows --seed, the case and the repeat.
    words: int  # How many words of a report are scored.


class Candidates(Sequence[Example]):
    """The examples that one query may see, most similar first. Only those read are looked up."""

    __slots__ = ("_given", "_number", "_repeat", "_retriever")

    def __init__(self, retriever: Retriever, number: int, repeat: int = 0) -> None:
        self._retriever, self._number, self._repeat = retriever, number, repeat
        self._given: dict[int, Example] = {}  # By place, so that each similarity is found once.

    def __len__(self) -> int:
        return self._retriever.available[self._number]

    @overload
    def __getitem__(self, ranks: int) -> Example: ...
    @overload
    def __getitem__(self, ranks: slice) -> list[Example]: ...
    def __getitem__(self, ranks: int | slice) -> Example | list[Example]:
        wanted = range(len(self))[ranks]
        if isinstance(wanted, int):
            return self[wanted : wanted + 1][0]
        depth = max(wanted[0], wanted[-1]) + 1 if wanted else 0
        return self._at(self._retriever.nearest(self._number, depth)[wanted]) if depth else []

    def __iter__(self) -> Iterator[Example]:
        yield from (first := self[: DEPTHS[-1]])
        chosen = {example.case.id for example in first}  # An approximate index may differ.
        if len(first) < len(self):
            yield from (example for example in self[:] if example.case.id not in chosen)

    def __reversed__(self) -> Iterator[Example]:
        return reversed(list(self))

    def sample(self, count: int, purpose: str = "random") -> list[Example]:
        """At random, in the order drawn. Each purpose and each repeat has a draw of its own."""
        return self._at(self._retriever.draw(self._number, count, purpose, self._repeat))

    def vectors(self, examples: Sequence[Example]) -> NDArray[np.float64]:
        """A row each, of length 1, so that a product of two is their similarity."""
        places = [self._retriever.place_of[example.case.id] for example in examples]
        return self._retriever.index.units[places].astype(np.float64)

    def most_typical(self, words: int | None) -> Example:
        """The report that agrees best with the pool's others, whatever the slide."""
        return self._at([self._retriever.shared.most_typical(self._number, words)])[0]

    def panel(self, category: str | None, size: int) -> list[Example]:
        """Up to `size` of one category, and the same ones for most queries."""
        return self._at(self._retriever.shared.panel(self._number, category, size))

    def offered_to(self, part: Part, query: Query) -> tuple[Query, "Candidates"]:
        """A part that sets `aligned` has its order, vectors and similarities from that space."""
        if not part.trait("aligned"):
            return query, self
        retriever, number = self._retriever.aligned(self._number)
        query = replace(query, vector=retriever.units[number].copy())
        return query, Candidates(retriever, number, self._repeat)

    def vetted(self, chosen: Any, part: Part) -> Examples:
        """What a part returned, as the pool has it, if the query may see all of it."""
        if isinstance(chosen, str | Example | Case) or not isinstance(chosen, Iterable):
            raise part.fault(f"returned {_shown(chosen)}, not a list of its candidates")
        with part.blamed():
            items = list(chosen)
        query, places = self._retriever.queries[self._number].id, []
        for item in items:
            case = item.case if isinstance(item, Example) else item
            if not isinstance(case, Case):
                raise part.fault(f"returned {_shown(item)}, which is not one of its candidates")
            place = self._retriever.place_of.get(case.id)
            if place is None or self._retriever.exclusions.bars(self._number, place):
                raise part.fault(f"returned '{case.id}', which the query '{query}' may not see")
            if place in places:
                raise part.fault(f"returned '{case.id}' twice for the query '{query}'")
            places.append(place)
        return tuple(self._at(places))

    def _at(self, places: Any) -> list[Example]:
        places = np.asarray(places).tolist()
        if new := [place for place in places if place not in self._given]:
            self._given.update(zip(new, self._retriever.examples(self._number, new), strict=True))
        return [self._given[place] for place in places]


def _shown(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"
