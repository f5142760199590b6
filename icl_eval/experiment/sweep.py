"""Gets one model's answers for all its arms: from the log where it can, else from the model."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from icl_eval.backbones.protocol import Failure, Generation, Model, Request
from icl_eval.data.case import Case
from icl_eval.experiment.answers import AnswerLog, TooLong, answer_key
from icl_eval.experiment.arms import Arm
from icl_eval.experiment.settings import Settings
from icl_eval.prompting.template import Shown, Template, first_words
from icl_eval.retrieval.selection import Examples

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    arm: Arm
    query: Case
    examples: Examples  # Fewer than the arm's k once the prompt has proved too long.


Finished = tuple[Task, Generation | Failure]


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    fingerprint: str
    reusable: bool  # If not, even identical prompts are asked one by one.
    templates: Mapping[str, Template]
    views: Mapping[str, Sequence[Path]]  # Empty in visual mode `none`.
    settings: Settings
    answers: AnswerLog

    def look_up(self, task: Task) -> tuple[Task, Generation | Request]:
        """The task as it fits the model, with its saved answer or the request still to make."""
        while True:
            request = self._request(task)
            answer = self.answers.get(request.id)
            if not isinstance(answer, TooLong):
                return task, answer or request
            task = replace(task, examples=task.examples[:-1])

    def run(self, model: Model, tasks: Sequence[Task]) -> Iterator[Finished]:
        """Yield each task once. A prompt that is too long loses its last example and goes again."""
        while tasks:
            requests: dict[str, Request] = {}
            waiting: dict[str, list[Task]] = defaultdict(list)
            for task, found in map(self.look_up, tasks):
                if isinstance(found, Generation):
                    yield task, found
                else:
                    requests.setdefault(found.id, found)
                    waiting[found.id].append(task)
            too_long: list[Task] = []
            for result in model.generate(list(requests.values())) if requests else ():
                sharing = waiting.pop(result.id, [])
                if not sharing:
                    log.warning("%s answered a request that was not open; ignored.", model.name)
                elif isinstance(result, Generation):
                    self.answers.add(requests[result.id], result)
                    yield from ((task, result) for task in sharing)
                elif result.too_long and all(task.examples for task in sharing):
                    self.answers.add(requests[result.id], result)
                    too_long += sharing
                else:
                    yield from ((task, result) for task in sharing)
            for key, sharing in waiting.items():
                silence = Failure(id=key, reason="The model returned nothing for this request.")
                yield from ((task, silence) for task in sharing)
            unfinished = {(task.arm, task.query.id) for task in too_long}
            tasks = [task for task in tasks if (task.arm, task.query.id) in unfinished]

    def _request(self, task: Task) -> Request:
        words, max_new_tokens = self.settings.example_words, self.settings.max_new_tokens
        assert words and max_new_tokens, "Settings.with_lengths_for fills these in."
        shown = [
            Shown(report=first_words(case.report, words), images=self.views.get(case.id, ()))
            for case, _ in task.examples
        ]
        messages = self.templates[task.arm.prompt].render(self.views.get(task.query.id, ()), shown)
        source = (
            self.fingerprint if self.reusable else f"{self.fingerprint}{task.arm}{task.query.id}"
        )
        return Request(
            id=answer_key(source, messages, max_new_tokens),
            messages=messages,
            max_new_tokens=max_new_tokens,
            group=task.query.id,
        )
