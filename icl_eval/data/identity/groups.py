"""Joins items into groups: two items are in one group if any chain of links ties them."""

from collections.abc import Hashable, Iterable, Iterator

Link = tuple[int, int]  # Two positions in a sequence.


def sharing(clues: Iterable[Iterable[Hashable]]) -> Iterator[Link]:
    """Links between items that have a clue in common. An empty clue ties nothing."""
    first: dict[Hashable, int] = {}
    for place, own in enumerate(clues):
        for clue in filter(None, own):
            if (other := first.setdefault(clue, place)) != place:
                yield other, place


def leaders(links: Iterable[Link], order: Iterable[int]) -> list[int]:
    """For each item, the member of its group that comes first in `order`, which lists them all."""
    order = list(order)
    parents = list(range(len(order)))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for a, b in links:
        parents[root(a)] = root(b)
    first: dict[int, int] = {}
    for item in order:
        first.setdefault(root(item), item)
    return [first[root(item)] for item in range(len(order))]
