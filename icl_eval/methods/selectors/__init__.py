"""Selectors choose a query's examples."""

from collections.abc import Iterable
from typing import Protocol

from icl_eval.plugins import Part, PartKind
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example, Examples

SELECTORS = PartKind(
    "selector",
    {
        "nearest": "icl_eval.methods.selectors.nearest:nearest",
        "random": "icl_eval.methods.selectors.at_random:AtRandom",
        "diverse": "icl_eval.methods.selectors.diverse:diverse",
        "aligned": "icl_eval.methods.selectors.aligned:Aligned",
    },
)


class Selector(Protocol):
    """It may set `uses_features = False`, and then has one arm for all sets of features.

    With `aligned = True`, its candidates are ranked in the space fitted to the pool's reports.
    """

    def __call__(self, query: Query, candidates: Candidates, k: int) -> Iterable[Example]:
        """k of the candidates, in the order to show them. A long prompt loses the last first."""


def select(
    selector: Part, query: Query, candidates: Candidates, k: int, *, exactly: bool = True
) -> Examples:
    if not k:
        return ()
    query, candidates = candidates.offered_to(selector, query)
    examples = candidates.vetted(selector(query, candidates, k), selector)
    if len(examples) != k and (exactly or not 0 < len(examples) < k):
        raise selector.fault(f"returned {len(examples)} examples for '{query.id}' at k = {k}")
    return examples
