"""Has a model summarise each report, in parts where the whole is over its context."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from icl_eval.backbones.protocol import Failure, Generation, Model, Request
from icl_eval.curation.workspace import Workspace
from icl_eval.data.tables import read_text
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import CaseError, InputError
from icl_eval.support.files import StrPath, digest, find_shipped
from icl_eval.support.progress import progress

_SHORTEST_PART = 80  # Characters. If this is too long, the prompt or the answer fills the context.
_BREAKS = (r"(?<=[.;])\s+", r"\n", r"\s")  # Where to split a report, the best place first.

Summary = tuple[Generation, ...]  # An answer for each part, in order.


class SummaryPrompt:
    def __init__(self, name: StrPath) -> None:
        path = find_shipped("prompts/curation", name, ".jinja")
        probe = digest(path)
        try:
            environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined)
            self._template = environment.from_string(read_text(path))
            shows_report = probe in self._template.render(report=probe)
        except (jinja2.TemplateError, TypeError, ArithmeticError) as error:
            raise InputError(f"{path}: {error}. A summary prompt can use `report`.") from error
        if not shows_report:
            raise InputError(f"{path} never shows the report. Add {{{{ report }}}}.")

    def render(self, report: str) -> Messages:
        text = self._template.render(report=report).strip()
        return [{"role": "user", "content": [{"type": "text", "text": text}]}]


@dataclass(frozen=True, slots=True, kw_only=True)
class Summariser:
    model: Model
    prompt: SummaryPrompt
    max_new_tokens: int
    workspace: Workspace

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
        unanswered: dict[str, tuple[str, Request]] = {}
        for text in texts:
            messages = self.prompt.render(text)
            key = digest(self.model.fingerprint, messages, self.max_new_tokens)
            if saved := self._saved(key):
                yield text, saved
            else:
                request = Request(id=key, messages=messages, max_new_tokens=self.max_new_tokens)
                unanswered[key] = text, request
        requests = [request for _, request in unanswered.values()]
        with progress("Summarising", len(requests)) as advance:
            for answer in self.model.generate(requests) if requests else ():
                if answer.id in unanswered:
                    text, request = unanswered.pop(answer.id)
                    self._save(request, answer)
                    advance(1)
                    yield text, answer
        for key, (text, _) in unanswered.items():
            yield text, Failure(id=key, reason="The model returned nothing for this report.")

    def _saved(self, key: str) -> Generation | Failure | None:
        record = self.workspace.load("answers", key) if self.model.fingerprint else None
        if record is None:
            return None
        if record["finish"] == "too-long":
            return Failure(id=key, reason="", too_long=True)
        return Generation(id=key, text=record["text"], finish=record["finish"])

    def _save(self, request: Request, answer: Generation | Failure) -> None:
        """'Too long' is kept like an answer, so a finished job never loads the model again."""
        if isinstance(answer, Generation):
            outcome = {"finish": answer.finish, "text": answer.text}
        elif answer.too_long:
            outcome = {"finish": "too-long"}
        else:
            return
        asked = {"model": self.model.name, "messages": request.messages}
        self.workspace.save("answers", request.id, asked | outcome)


def _halves(text: str, answer: Generation | Failure) -> tuple[str, ...]:
    """The two parts to ask about in its place, if the text proved too long."""
    if not (isinstance(answer, Failure) and answer.too_long) or len(text) < _SHORTEST_PART:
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
