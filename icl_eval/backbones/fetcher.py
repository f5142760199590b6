"""Gets answers from the log, else from the model, shortening prompts that overflow."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from icl_eval.backbones.answers import AnswerLog, TooLong, answer_key
from icl_eval.backbones.protocol import Failure, Generation, Model, Request
from icl_eval.backbones.thoughts import apart_from_thoughts
from icl_eval.data.features.bags import Bags
from icl_eval.prompting.messages import Messages
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Question:
    """For one fetcher, which keeps its requests here so that each is rendered and hashed once."""

    messages: Callable[[int], Messages]  # With only the first so many of its examples.
    examples: int = 0
    fewest: int = 0  # A prompt that is too long loses examples down to this many.
    divisible: bool = False  # If it is too long even then, the caller will ask about its parts.
    max_new_tokens: int
    temperature: float = 0
    seed: int = 0
    group: str = ""
    label: str = ""  # Tells identical prompts apart for a model that has no fingerprint.
    requests: dict[int, Request] = field(default_factory=dict, repr=False)


class Reply(NamedTuple):
    examples: int  # How many fitted.
    messages: Messages
    result: Generation | Failure


class AnswerFetcher:
    def __init__(self, model: Model, answers: AnswerLog, bags: Bags | None = None) -> None:
        self.model, self._answers, self._bags = model, answers, bags
        own = processes().agreed(model.fingerprint, f"the precision or version of {model.name}")
        self.reusable = own is not None
        # A model with no fingerprint gets a new one for each attempt, so no answer is reused.
        self._fingerprint = own or processes().gather([uuid.uuid4().hex])[0]

    def key(self, question: Question) -> str:
        return self._request(question, question.examples).id

    def saved(self, question: Question) -> Reply | None:
        """The reply, if the log has it."""
        shown, request, found = self._look_up(question)
        return None if found is None else Reply(shown, request.messages, found)

    def pending(self, questions: Iterable[Question]) -> list[Request]:
        """The requests that the log has no answer to."""
        looked_up = map(self._look_up, questions)
        return [request for _, request, found in looked_up if found is None]

    def ask(self, questions: Sequence[Question]) -> Iterator[tuple[int, Reply]]:
        """Yield each question's position and its reply, once, as they come."""
        todo = list(range(len(questions)))
        while todo:
            requests: dict[str, Request] = {}
            waiting: dict[str, list[tuple[int, int]]] = defaultdict(list)
            for place in todo:
                shown, request, found = self._look_up(questions[place])
                if found is None:
                    requests.setdefault(request.id, request)
                    waiting[request.id].append((place, shown))
                else:
                    yield place, Reply(shown, request.messages, found)
            todo = []
            for result in self._generate(requests):
                request, sharing = requests[result.id], waiting[result.id]
                too_long = isinstance(result, Failure) and result.too_long
                shorten = too_long and all(shown > questions[at].fewest for at, shown in sharing)
                divide = too_long and all(questions[at].divisible for at, _ in sharing)
                if shorten or divide or isinstance(result, Generation):
                    self._answers.add(request, result)
                if shorten:
                    todo += [place for place, _ in sharing]
                else:
                    yield from ((at, Reply(n, request.messages, result)) for at, n in sharing)
            todo.sort()

    def ask_together(self, questions: Sequence[Question], description: str) -> list[Reply]:
        """Every process passes the same questions, asks its share, and gets all the replies."""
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
        unanswered = dict.fromkeys(requests)
        for result in self.model.generate(list(requests.values())) if requests else ():
            if result.id in unanswered:
                del unanswered[result.id]
                yield apart_from_thoughts(result) if isinstance(result, Generation) else result
            else:
                log.warning("%s answered a request that was not open; ignored.", self.model.name)
        for key in unanswered:
            yield Failure(id=key, reason="The model returned nothing for this request.")

    def _look_up(self, question: Question) -> tuple[int, Request, Generation | Failure | None]:
        """The longest prompt that is not known to be too long, with its answer if there is one."""
        for shown in range(question.examples, question.fewest - 1, -1):
            request = self._request(question, shown)
            answer = self._answers.get(request.id)
            if not isinstance(answer, TooLong):
                return shown, request, answer
        known = Failure(id=request.id, reason="The prompt is too long.", too_long=True)
        return question.fewest, request, known if question.divisible else None

    def _request(self, question: Question, shown: int) -> Request:
        if shown not in question.requests:
            messages = question.messages(shown)
            source = self._fingerprint + ("" if self.reusable else question.label)
            sampling = (question.temperature, question.seed) if question.temperature else ()
            question.requests[shown] = Request(
                id=answer_key(source, messages, question.max_new_tokens, *sampling),
                messages=messages,
                max_new_tokens=question.max_new_tokens,
                temperature=question.temperature,
                seed=question.seed,
                group=question.group,
                bags=self._bags,
            )
        return question.requests[shown]
