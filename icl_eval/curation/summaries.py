"""Has a model summarise each report, in parts where the whole is over its context."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from icl_eval.backbones.fetcher import AnswerFetcher, Question
from icl_eval.backbones.protocol import Failure, Generation
from icl_eval.prompting.messages import Messages, text_of
from icl_eval.prompting.template import Template
from icl_eval.support.errors import CaseError, InputError
from icl_eval.support.files import StrPath, digest
from icl_eval.support.progress import progress

_SHORTEST_PART = 80  # Characters. If this is too long, the prompt or the answer fills the context.
_BREAKS = (r"(?<=[.;])\s+", r"\n", r"\s")  # Where to split a report, the best place first.

Summary = tuple[Generation, ...]  # An answer for each part, in order.


def load_summary_prompt(name: StrPath) -> Template:
    template = Template.load(name, "prompts/curation")
    probe = digest(template.source)
    if not any(probe in text_of(message) for message in template.fill(report=probe)):
        raise InputError(f"{template.where} never shows the report. Add {{{{ report }}}}.")
    return template


@dataclass(frozen=True, slots=True, kw_only=True)
class Summariser:
    fetcher: AnswerFetcher
    prompt: Template
    max_new_tokens: int

    def summarise(self, texts: Mapping[str, str]) -> dict[str, Summary | CaseError]:
        answers: dict[str, Generation | Failure] = {}
        waiting = list(dict.fromkeys(texts.values()))
        while waiting:
            answers |= self._ask(waiting)
            halves = (half for text in waiting for half in _halves(text, answers[text]))
            waiting = [half for half in dict.fromkeys(halves) if half not in answers]

        def parts(text: str) -> list[Generation | Failure]:
            halves = _halves(text, answers[text])
            return [part for half in halves for part in parts(half)] or [answers[text]]

        return {id_: _whole(parts(text)) for id_, text in texts.items()}

    def _ask(self, texts: list[str]) -> Iterator[tuple[str, Generation | Failure]]:
        def messages(text: str, shown: int) -> Messages:
            return self.prompt.fill(report=text)

        questions = [
            Question(
                messages=partial(messages, text),
                divisible=_divisible(text),
                max_new_tokens=self.max_new_tokens,
            )
            for text in texts
        ]
        with progress("Summarising", len(questions)) as advance:
            for place, reply in self.fetcher.ask(questions):
                advance(1)
                yield texts[place], reply.result


def _divisible(text: str) -> bool:
    return len(text) >= _SHORTEST_PART


def _halves(text: str, answer: Generation | Failure) -> tuple[str, ...]:
    """The two parts to ask about in its place, if the text proved too long."""
    if not (isinstance(answer, Failure) and answer.too_long) or not _divisible(text):
        return ()
    middle, reach = len(text) // 2, len(text) // 4
    for pattern in _BREAKS:
        breaks = re.compile(pattern).finditer(text, middle - reach, middle + reach)
        if places := [found.end() for found in breaks]:
            middle = min(places, key=lambda place: abs(place - len(text) // 2))
            break
    return text[:middle].strip(), text[middle:].strip()


def _whole(parts: list[Generation | Failure]) -> Summary | CaseError:
    for part in parts:
        if isinstance(part, Failure):
            no_room = "Even a sentence is over the model's context. Lower --max-new-tokens."
            return CaseError(no_room if part.too_long else part.reason)
    return tuple(part for part in parts if isinstance(part, Generation))
