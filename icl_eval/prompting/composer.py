"""Builds a query's prompt from cases. Training and runs share it, so they cannot drift apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.features.bags import Bags
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.messages import Messages, Visual
from icl_eval.prompting.template import Shown, Template

# About 95% of OCR reports fit their first 100 words in 400 tokens of SmolVLM's tokenizer.
TOKENS_A_WORD = 4

# How a case's slide reaches the model: one function for each visual mode.
Visuals = Callable[[str], Sequence[Visual]]


def no_visuals(case_id: str) -> Sequence[Visual]:
    return ()


def as_pixels(views: Mapping[str, Sequence[Path]]) -> Visuals:
    return lambda case_id: [{"type": "image", "path": str(path)} for path in views[case_id]]


def as_tokens(bags: Bags) -> Visuals:
    stamps: dict[str, str] = {}

    def visuals(case_id: str) -> Sequence[Visual]:
        if case_id not in stamps:
            stamps[case_id] = bags.stamp(case_id)
        return [{"type": "features", "id": case_id, "stamp": stamps[case_id]}]

    return visuals


@dataclass(frozen=True, slots=True, kw_only=True)
class Composer:
    template: Template
    visuals: Visuals
    example_words: int

    def messages(self, query_id: str, examples: Sequence[Case] = (), **context: str) -> Messages:
        shown = [
            Shown(report=first_words(case.report, self.example_words), images=self.visuals(case.id))
            for case in examples
        ]
        return self.template.render(self.visuals(query_id), shown, **context)
