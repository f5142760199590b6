"""A case as the language model trains on it: a prompt with its context, then the report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from icl_eval.backbones.trained.slide_tokens import TokenEncoder
from icl_eval.data.case import Case
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.composer import Composer
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import InputError
from icl_eval.training.pathgenic.context import TrainingContext
from icl_eval.training.pathgenic.settings import PathGenICSettings

log = logging.getLogger(__name__)


class Dropout(NamedTuple):
    """How often each is left out of a prompt."""

    example: float
    note: float


WHOLE, BARE = Dropout(0, 0), Dropout(1, 1)


class Sample(NamedTuple):
    messages: Messages
    prompt: list[int]
    answer: list[int]

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.answer)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sampler:
    composer: Composer
    context: TrainingContext
    encoder: TokenEncoder
    settings: PathGenICSettings
    limit: int | None  # The tokens that the model takes.

    def sample(self, case: Case, *, thinned: bool) -> Sample:
        """The context goes if the sample would not fit the model with it."""
        examples, notes = self.settings.context_dropout, self.settings.note_dropout
        dropout = Dropout(examples, examples if notes is None else notes)
        sample = self._draw(case, dropout if thinned else WHOLE)
        return sample if self.has_room(sample.length) else self._draw(case, BARE)

    def require_room(self, cases: Sequence[Case]) -> None:
        """Refuse what cannot fit, and a model that would never see its whole context."""
        room = f"{self.settings.model} takes {self.limit}"
        advice = "Lower them with --set report_words=N, example_words=N or tokens=N."
        crowded = [case for case in cases if not self.has_room(self._draw(case, WHOLE).length)]
        for case in crowded:
            if not self.has_room(needed := self._draw(case, BARE).length):
                raise InputError(f"'{case.id}' needs {needed} tokens, and {room}. {advice}")
        if len(crowded) == len(cases):
            raise InputError(
                f"With its context, every prompt has too many tokens: {room}. {advice}"
            )
        if crowded:
            share = f"{len(crowded)} of {len(cases)} prompts"
            log.warning("%s lose their context for too many tokens: %s. %s", share, room, advice)

    def has_room(self, tokens: int) -> bool:
        return self.limit is None or tokens <= self.limit

    def _draw(self, case: Case, dropout: Dropout) -> Sample:
        def kept(share: float) -> bool:
            return bool(torch.rand(()) >= share)  # The loop seeds torch for every step.

        examples = [each for each in self.context.examples[case.id] if kept(dropout.example)]
        own = self.context.notes[case.id]
        notes = {part: text for part, text in own.items() if kept(dropout.note)}
        messages = self.composer.messages(case.id, examples, notes)
        report = first_words(case.report, self.settings.report_words)
        answer = self.encoder.answer_ids(messages, report, ends=report == case.report)
        return Sample(messages, self.encoder.token_ids(messages), answer)
