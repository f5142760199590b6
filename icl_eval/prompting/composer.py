"""Builds a query's prompt from cases. Training and runs share it, so they cannot drift apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from icl_eval.data.case import Case
from icl_eval.data.features.bags import Bags
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.messages import Messages, Visual
from icl_eval.prompting.template import Shown, Template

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
    fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By id, then column.

    def messages(
        self,
        query_id: str,
        examples: Sequence[Case] = (),
        notes: Mapping[str, str] | None = None,
        *,
        slide: str | None = None,
    ) -> Messages:
        """`slide` is the case whose slide is shown in the query's place."""
        shown = [Shown(report=self._report(c), images=self.visuals(c.id)) for c in examples]
        images = self.visuals(query_id if slide is None else slide)
        return self.template.render(images, shown, notes or {}, self._fields(query_id))

    def order_shown(self, examples: Sequence[Case], messages: Messages) -> list[int]:
        """The positions of the examples that are in these messages, in their order there."""
        reports = list(map(self._report, examples))
        return self.template.order_shown(reports, messages, list(self._fields("")))

    def _report(self, case: Case) -> str:
        return first_words(case.report, self.example_words)

    def _fields(self, case_id: str) -> Mapping[str, str]:
        """A case from another cohort's index has them all empty."""
        return self.fields.get(case_id) or dict.fromkeys(next(iter(self.fields.values()), ()), "")
