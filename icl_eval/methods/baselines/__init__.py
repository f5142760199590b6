"""Model-free arms. They know only what a model may know, and a model must beat the best."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from icl_eval.plugins import Part, PartKind
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example, Examples

BASELINES = PartKind(
    "model-free arm",
    {
        "copy-nearest": "icl_eval.methods.baselines.copies:copy_nearest",
        "copy-aligned": "icl_eval.methods.baselines.copies:CopyAligned",
        "consensus": "icl_eval.methods.baselines.consensus:consensus",
        "constant": "icl_eval.methods.baselines.copies:Constant",
        "random": "icl_eval.methods.baselines.copies:CopyRandom",
    },
)


class Choice(NamedTuple):
    report: str
    examples: Sequence[Example]  # Those that it was chosen from.


class Baseline(Protocol):
    """It may set `uses_features = False`, and then has one arm for all sets of features.

    With `aligned = True`, its candidates are ranked in the space fitted to the pool's reports.
    """

    def __call__(self, query: Query, candidates: Candidates) -> Example | str | Choice:
        """The example to copy, or a report."""


def hand_in(baseline: Part, query: Query, candidates: Candidates) -> tuple[str, Examples]:
    query, candidates = candidates.offered_to(baseline, query)
    given = baseline(query, candidates)
    if isinstance(given, Example):
        examples = candidates.vetted([given], baseline)
        return examples[0].case.report, examples
    choice = given if isinstance(given, Choice) else Choice(given, ())
    if not isinstance(choice.report, str):
        raise baseline.fault(f"returned {given!r:.60} for '{query.id}', not a candidate or a text")
    return choice.report, candidates.vetted(choice.examples, baseline)
