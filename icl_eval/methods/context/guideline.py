"""PathGenIC's guideline: rules drawn from the reports of the neighbours' category."""

from icl_eval.methods.context import NoteRequest
from icl_eval.methods.vote import majority
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Examples

VOTERS = 3
REPORTS = 20


class Guideline:
    needs_categories = True

    def __call__(self, query: Query, neighbours: Examples, candidates: Candidates) -> NoteRequest:
        category = majority([example.case.category for example in neighbours[:VOTERS]])
        return NoteRequest(
            template="guideline",
            sources=candidates.panel(category, REPORTS),
            subject=category or "uncategorised",
        )
