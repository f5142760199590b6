"""One model's arms: context notes first, then a report for each arm and query."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from icl_eval.backbones.asking import Asker, Question, Reply, Unasked
from icl_eval.backbones.protocol import Failure, Generation
from icl_eval.data.case import Case
from icl_eval.experiment.arms import Arm
from icl_eval.methods.consensus import best_candidate
from icl_eval.methods.context import CONTEXT_PARTS, ContextWriter, Neighbourhood
from icl_eval.prompting.composer import Composer
from icl_eval.prompting.messages import Messages
from icl_eval.retrieval.selection import Examples


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    arm: Arm
    query: Case
    examples: Examples  # Once answered, those that fitted the model's context.
    neighbours: Examples = ()  # For context and consensus: `examples`, then the selector's next.
    notes: tuple[tuple[str, str | Failure], ...] = ()


Finished = tuple[Task, Generation | Failure]


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    asker: Asker
    composers: Mapping[str, Composer]  # By prompt.
    context: Mapping[str, ContextWriter]  # By prompt.
    max_new_tokens: int
    cut: int | None  # Consensus compares this many words.

    def with_notes(self, tasks: Sequence[Task]) -> list[Task]:
        """The tasks with their guidelines and feedback. All processes call it with all tasks."""
        noted = list(tasks)
        for prompt, writer in self.context.items():
            for part in CONTEXT_PARTS:
                places = [
                    place
                    for place, task in enumerate(tasks)
                    if task.arm.prompt == prompt and part in task.arm.context
                ]
                wanted = [_neighbourhood(tasks[place]) for place in places]
                for place, note in zip(
                    places, writer.write(part, wanted) if wanted else (), strict=True
                ):
                    noted[place] = replace(noted[place], notes=(*noted[place].notes, (part, note)))
        return noted

    def run(self, tasks: Sequence[Task]) -> Iterator[Finished]:
        """Yield each task once, as it finishes."""
        questions: list[Question] = []
        owners: list[tuple[int, int, int]] = []  # Task, candidate, number of candidates.
        for place, task in enumerate(tasks):
            failure = next((note for _, note in task.notes if isinstance(note, Failure)), None)
            if failure is not None:
                yield (
                    task,
                    replace(failure, reason=f"Its context was not written: {failure.reason}"),
                )
                continue
            shown = _candidate_examples(task)
            questions += [self._question(task, examples) for examples in shown]
            owners += [(place, number, len(shown)) for number in range(len(shown))]
        replies: dict[int, dict[int, Reply]] = defaultdict(dict)
        for position, reply in self.asker.ask(questions):
            place, number, expected = owners[position]
            replies[place][number] = reply
            if len(replies[place]) == expected:
                yield self._settle(tasks[place], [r for _, r in sorted(replies.pop(place).items())])

    def _question(self, task: Task, examples: Examples) -> Question:
        return Question(
            messages=partial(self._messages, task, [example.case for example in examples]),
            examples=len(examples),
            max_new_tokens=self.max_new_tokens,
            group=task.query.id,
            label=f"{task.arm}/{task.query.id}",
        )

    def _messages(self, task: Task, examples: Sequence[Case], shown: int) -> Messages:
        notes = {part: str(note) for part, note in task.notes}
        return self.composers[task.arm.prompt].messages(task.query.id, examples[:shown], **notes)

    def _settle(self, task: Task, replies: Sequence[Reply]) -> Finished:
        pairs = zip(_candidate_examples(task), replies, strict=True)
        task = replace(task, examples=tuple(e for each, r in pairs for e in each[: r.examples]))
        results = [reply.result for reply in replies]
        candidates = [
            r for r in results if isinstance(r, Generation) and not isinstance(r, Unasked)
        ]
        if len(results) == 1 or len(candidates) < len(results):
            return task, next((r for r in results if r not in candidates), results[0])
        reports = [example.case.report for example in task.neighbours]
        best = best_candidate([each.text for each in candidates], reports, words=self.cut)
        return task, candidates[best]


def _candidate_examples(task: Task) -> list[Examples]:
    consensus = task.arm.decode == "consensus"
    return [(example,) for example in task.examples] if consensus else [task.examples]


def _neighbourhood(task: Task) -> Neighbourhood:
    return Neighbourhood(task.query, [example.case for example in task.neighbours])
