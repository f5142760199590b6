"""Context methods add a note to a prompt, such as PathGenIC's guideline and feedback."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from icl_eval.plugins import Part, PartKind
from icl_eval.retrieval.candidates import Candidates, Query
from icl_eval.retrieval.retriever import Example, Examples

CONTEXT_METHODS = PartKind(
    "context method",
    {
        "guideline": "icl_eval.methods.context.guideline:Guideline",
        "feedback": "icl_eval.methods.context.feedback:feedback",
    },
)


@dataclass(frozen=True, slots=True, kw_only=True)
class NoteRequest:
    """A note for the context model to write. Equal requests are written once."""

    template: str  # One in prompts/context, or a file. It reads `reports`, or `report` and `draft`.
    sources: Sequence[Example]
    subject: str = "note"  # Starts the name of the note's file.
    with_draft: bool = False  # The model under test first reports on the first source's slide.


class ContextMethod(Protocol):
    """It may set `needs_categories = True`."""

    def __call__(
        self, query: Query, neighbours: Examples, candidates: Candidates
    ) -> str | NoteRequest:
        """`neighbours` are the arm's examples, then its selector's next, up to ten in all."""


def consult(
    method: Part, query: Query, neighbours: Examples, candidates: Candidates
) -> str | NoteRequest:
    note = method(query, neighbours, candidates)
    if isinstance(note, NoteRequest):
        # The similarities go, since they would make every query's request a different one.
        sources = tuple(Example(case, 0) for case, _ in candidates.vetted(note.sources, method))
        if not sources:
            raise method.fault(f"asked for a note with no sources, for '{query.id}'")
        return replace(note, sources=sources)
    if not isinstance(note, str) or not note.strip():
        raise method.fault(f"returned {note!r:.60} for '{query.id}', not the text of a note")
    return note
