"""Decodings have the model write several drafts of a report, and keep one."""

from collections.abc import Sequence
from numbers import Integral
from typing import Protocol

from icl_eval.plugins import Part, PartKind
from icl_eval.retrieval.candidates import Candidates
from icl_eval.retrieval.retriever import Examples

DECODINGS = PartKind(
    "decoding",
    {
        "greedy": "icl_eval.methods.decoding.greedy:Greedy",
        "consensus": "icl_eval.methods.decoding.consensus:consensus",
    },
)


class Decoding(Protocol):
    """Each example alone gives one draft, unless `prompts(examples)` returns other sets of them."""

    def __call__(self, drafts: Sequence[str], reports: Sequence[str]) -> str | int:
        """One of the drafts, or its position. `reports` are the neighbours', examples first."""


def example_sets(decoding: Part, examples: Examples, candidates: Candidates) -> list[Examples]:
    if decoding.trait("prompts") is None:
        return [(example,) for example in examples]
    with decoding.blamed():
        sets = list(decoding.target.prompts(examples))
    if not sets:
        raise decoding.fault("asked for no drafts")
    return [each if each is examples else candidates.vetted(each, decoding) for each in sets]


def choose(decoding: Part, drafts: Sequence[str], reports: Sequence[str]) -> int:
    chosen = decoding(list(drafts), list(reports))
    if isinstance(chosen, str) and chosen in drafts:
        return drafts.index(chosen)
    if isinstance(chosen, Integral) and 0 <= int(chosen) < len(drafts):
        return int(chosen)
    raise decoding.fault(f"returned {chosen!r:.60}, not one of its drafts or a draft's position")
