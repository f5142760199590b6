"""PathGenIC's feedback: corrections to the model's own report on the nearest slide."""

from icl_eval.methods.context import NoteRequest
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Examples


def feedback(query: Query, neighbours: Examples, candidates: Candidates) -> NoteRequest:
    first = neighbours[0]
    return NoteRequest(template="feedback", sources=[first], subject=first.case.id, with_draft=True)
