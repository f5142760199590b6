"""Gets answers from the log, else from the model, shortening prompts that overflow."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from icl_eval.backbones.answers import AnswerLog, TooLong, answer_key
from icl_eval.backbones.protocol import Failure, Generation, Model, Request
from icl_eval.data.features.bags import Bags
from icl_eval.prompting.messages import Messages
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    messages: Callable[[int], Messages]  # With only the first so many of its examples.
    examples: int = 0
    fewest: int = 0  # A prompt that is too long loses examples down to this many.
    divisible: bool = False  # If it is too long even then, the caller will ask about its parts.
    max_new_tokens: int
    group: str = ""
    label: str = ""  # Tells identical prompts apart for a model whose answers are never reused.


def attempt_fingerprint(model: Model) -> str:
    """A model with no fingerprint gets a new one for each attempt, so no answer is reused."""
    fingerprint = processes().agreed(model.fingerprint, f"the precision or version of {model.name}")
    return fingerprint or processes().gather([uuid.uuid4().hex])[0]


class Reply(NamedTuple):
    examples: int  # How many fitted.
    result: Generation | Failure


@dataclass(frozen=True, slots=True, kw_only=True)
class Unasked(Generation):
    """Stands in for an answer in a rehearsal."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Asker:
    """With no `model` it rehearses: saved answers are found, and the rest noted in `unasked`."""

    model: Model | None
    fingerprint: str
    reusable: bool
    answers: AnswerLog
    bags: Bags | None = None
    unasked: dict[str, Request] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, answers: AnswerLog, bags: Bags | None = None) -> Self:
        """Outside a run, where identical prompts may share an answer."""
        key = attempt_fingerprint(model)
        return cls(model=model, fingerprint=key, reusable=True, answers=answers, bags=bags)

    def key(self, question: Question) -> str:
        return self._request(question, question.examples).id

    def ask(self, questions: Sequence[Question]) -> Iterator[tuple[int, Reply]]:
        """Yield each question's position and its reply, once, as they come."""
        todo = list(range(len(questions)))
        while todo:
            requests: dict[str, Request] = {}
            waiting: dict[str, list[tuple[int, int]]] = defaultdict(list)
            for place in todo:
                shown, found = self._look_up(questions[place])
                if isinstance(found, Request):
                    requests.setdefault(found.id, found)
                    waiting[found.id].append((place, shown))
                else:
                    yield place, Reply(shown, found)
            todo = []
            for result in self._generate(requests):
                sharing = waiting[result.id]
                too_long = isinstance(result, Failure) and result.too_long
                shorten = too_long and all(shown > questions[at].fewest for at, shown in sharing)
                divide = too_long and all(questions[at].divisible for at, _ in sharing)
                if self.model is not None and (shorten or divide or isinstance(result, Generation)):
                    self.answers.add(requests[result.id], result)
                if shorten:
                    todo += [place for place, _ in sharing]
                else:
                    yield from ((place, Reply(shown, result)) for place, shown in sharing)
            todo.sort()

    def ask_together(self, questions: Sequence[Question], description: str) -> list[Reply]:
        """Every process passes the same questions, asks its share, and gets all the replies."""
        if self.model is None:
            return [reply for _, reply in sorted(self.ask(questions), key=lambda pair: pair[0])]
        keys = [self.key(question) for question in questions]
        mine = processes().share(list(dict(zip(keys, questions, strict=True)).items()))
        replies = []
        with progress(description, len(mine)) as advance:
            for place, reply in self.ask([question for _, question in mine]):
                replies.append((mine[place][0], reply))
                advance(1)
        by_key = dict(processes().gather(replies))
        return [by_key[key] for key in keys]

    def _generate(self, requests: dict[str, Request]) -> Iterator[Generation | Failure]:
        """Exactly one result for each request, whatever the model does."""
        if self.model is None:
            self.unasked.update(requests)
            for key, request in requests.items():
                yield Unasked(id=key, text=key.ljust(3 * request.max_new_tokens, "."))
            return
        unanswered = dict.fromkeys(requests)
        for result in self.model.generate(list(requests.values())) if requests else ():
            if result.id in unanswered:
                del unanswered[result.id]
                yield result
            else:
                log.warning("%s answered a request that was not open; ignored.", self.model.name)
        for key in unanswered:
            yield Failure(id=key, reason="The model returned nothing for this request.")

    def _look_up(self, question: Question) -> tuple[int, Generation | Failure | Request]:
        for shown in range(question.examples, question.fewest - 1, -1):
            request = self._request(question, shown)
            answer = self.answers.get(request.id)
            if not isinstance(answer, TooLong):
                return shown, answer or request
        known = Failure(id=request.id, reason="The prompt is too long.", too_long=True)
        return question.fewest, known if question.divisible else request

    def _request(self, question: Question, shown: int) -> Request:
        messages = question.messages(shown)
        source = self.fingerprint if self.reusable else self.fingerprint + question.label
        return Request(
            id=answer_key(source, messages, question.max_new_tokens),
            messages=messages,
            max_new_tokens=question.max_new_tokens,
            group=question.group,
            bags=self.bags,
        )
