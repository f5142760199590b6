"""The second half of the pipeline: from jobs to one model's requests, and on to its reports.

`run`, `generate` and training all go through here.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.fetcher import AnswerFetcher, Question, Reply
from icl_eval.backbones.protocol import Failure, Generation, Model, Request
from icl_eval.data.arm import GREEDY, VisualMode
from icl_eval.data.features.bags import Bags
from icl_eval.methods.context import NoteRequest
from icl_eval.methods.context.writing import NOTE_TOKENS, Note, NoteWriter, Wanted
from icl_eval.methods.decoding import choose
from icl_eval.methods.jobs import Job
from icl_eval.methods.parts import Methods
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.composer import Composer, Visuals, as_pixels, as_tokens, no_visuals
from icl_eval.prompting.messages import Messages
from icl_eval.prompting.template import Template
from icl_eval.retrieval.pools import seed_of
from icl_eval.retrieval.retriever import Example, Examples

# About 95% of OCR reports fit their first 100 words in 400 tokens of SmolVLM's tokenizer.
TOKENS_A_WORD = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Materials:
    """What the prompts of every model are made from."""

    methods: Methods
    templates: Mapping[str, Template]
    example_words: int
    max_new_tokens: int
    views: Mapping[str, Sequence[Path]] | None = None  # By id; None where there are no slides.
    bags: Bags | None = None
    fields: Mapping[str, Mapping[str, str]] | None = None  # By id, then by column.

    def visual_mode(self, model: Model) -> VisualMode:
        if model.checkpoint:
            return "tokens"
        return "pixels" if self.views is not None and model.sees_images else "none"

    def template(self, model: Model, prompt: str) -> Template:
        """A trained model's own template stands in for `default`."""
        if model.prompt_source is None or prompt != "default":
            return self.templates[prompt]
        return Template(model.prompt_source, name=prompt, where=f"The prompt of {model.name}")

    def composer(self, model: Model, prompt: str) -> Composer:
        mode = self.visual_mode(model)
        visuals: Visuals = no_visuals
        if mode == "tokens" and self.bags is not None:
            visuals = as_tokens(self.bags)
        elif mode == "pixels" and self.views is not None:
            visuals = as_pixels(self.views)
        return Composer(
            template=self.template(model, prompt),
            visuals=visuals,
            example_words=self.example_words,
            fields=self.fields or {},
        )


class Outcome(NamedTuple):
    job: Job
    examples: Examples  # Those that fitted the model's context, in the order shown.
    result: Generation | Failure


class Pending(NamedTuple):
    """A request that is still to make. Until its notes are written, it is without them."""

    model: str
    key: Hashable  # The same for requests that will be one.
    messages: partial[Messages] | Messages
    unwritten_tokens: int  # At most this many more will be in the prompt.
    max_new_tokens: int


class Pipeline:
    def __init__(
        self,
        model: Model,
        materials: Materials,
        answers: AnswerLog,
        *,
        notes: Path,
        writer: Model | None = None,
    ) -> None:
        self.model, self._materials = model, materials
        self._fetcher = AnswerFetcher(model, answers, materials.bags if model.checkpoint else None)
        prompts = materials.templates if model.reads_prompts else ["default"]
        self._composers = {name: materials.composer(model, name) for name in prompts}
        self._writer = NoteWriter(
            writer=self._fetcher
            if writer in (None, model)
            else AnswerFetcher(writer or model, answers),
            drafter=self._fetcher,
            composers=self._composers,
            draft_tokens=materials.max_new_tokens,
            words=materials.example_words,
            folder=notes,
        )
        self._notes: dict[Wanted, Note | None] = {}
        self._questions: dict[Job, list[Question]] = {}  # Each prompt is rendered once.

    def saved(self, job: Job) -> Outcome | None:
        """The outcome, if no model need be asked for it."""
        notes = self.notes(job)
        if not all(isinstance(note, str) for note in notes.values()):
            return None
        replies = list(map(self._fetcher.saved, self._questions_of(job)))
        if None in replies:
            return None
        return self._settle(job, [reply for reply in replies if reply])

    def pending(self, jobs: Iterable[Job]) -> list[Pending]:
        """Each distinct request that these jobs still need, of this model and its note writer."""
        found, unwritten = [], dict[Wanted, None]()
        for job in jobs:
            notes = self.notes(job)
            if all(isinstance(note, str) for note in notes.values()):
                requests = self._fetcher.pending(self._questions_of(job))
                found += [_pending(self.model, request) for request in requests]
            elif not any(isinstance(note, Failure) for note in notes.values()):
                unwritten |= {each: None for each in self._wanted(job) if not self._notes[each]}
                found += self._without_notes(job)
        words = 2 * self._materials.max_new_tokens  # A draft and a report, at most.
        for fetcher, each in self._writer.pending(unwritten):
            found.append(
                _pending(fetcher.model, each)
                if isinstance(each, Request)
                else Pending(fetcher.model.name, each, [], words, NOTE_TOKENS)
            )
        return list({(each.model, each.key): each for each in found}.values())

    def write_notes(self, jobs: Iterable[Job]) -> None:
        """Every process calls it with the same jobs."""
        wanted = dict.fromkeys(each for job in jobs for each in self._wanted(job))
        if wanted:
            self._notes |= self._writer.write(wanted)

    def notes(self, job: Job) -> dict[str, Note | None]:
        """By context method; None for one that is still to write."""
        found: dict[str, Note | None] = {}
        for name, note in job.notes:
            if isinstance(note, NoteRequest):
                if (wanted := _wanted(job, note)) not in self._notes:
                    self._notes[wanted] = self._writer.saved(wanted)
                found[name] = self._notes[wanted]
            else:
                found[name] = note
        return found

    def run(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """Yield each job once, as it finishes. Its notes come first, from `write_notes`."""
        owners: list[tuple[Job, int]] = []
        for job in jobs:
            failed = [note for note in self.notes(job).values() if isinstance(note, Failure)]
            if failed:
                reason = f"Its context was not written: {failed[0].reason}"
                yield Outcome(job, (), replace(failed[0], reason=reason))
            else:
                owners += [(job, draft) for draft in range(len(job.example_sets))]
        replies: dict[Job, dict[int, Reply]] = defaultdict(dict)
        for place, reply in self._fetcher.ask([self._questions_of(j)[at] for j, at in owners]):
            job, draft = owners[place]
            replies[job][draft] = reply
            if len(replies[job]) == len(job.example_sets):
                yield self._settle(job, [reply for _, reply in sorted(replies.pop(job).items())])

    def close(self) -> None:
        for model in dict.fromkeys([self.model, self._writer.writer.model]):
            model.close()

    def _wanted(self, job: Job) -> list[Wanted]:
        return [_wanted(job, note) for _, note in job.notes if isinstance(note, NoteRequest)]

    def _questions_of(self, job: Job) -> list[Question]:
        if job not in self._questions:
            notes = {name: str(note) for name, note in self.notes(job).items()}
            temperature = job.arm.temperature or 0
            self._questions[job] = [
                Question(
                    messages=partial(self._messages, job, examples, notes),
                    examples=len(examples),
                    max_new_tokens=self._materials.max_new_tokens,
                    temperature=temperature,
                    seed=seed_of(job.seed, draft) if temperature else 0,
                    group=job.query.id,
                    label=job.query.id,
                )
                for draft, examples in enumerate(job.example_sets)
            ]
        return self._questions[job]

    def _messages(
        self, job: Job, examples: Examples, notes: Mapping[str, str], shown: int
    ) -> Messages:
        cases = [example.case for example in job.arranged(examples[:shown])]
        composer = self._composers[job.arm.prompt or "default"]
        return composer.messages(job.query.id, cases, notes, slide=job.slide.id)

    def _without_notes(self, job: Job) -> Iterator[Pending]:
        composer = self._composers[job.arm.prompt or "default"]
        is_own = composer.visuals is not no_visuals or composer.fields or not self._fetcher.reusable
        for draft, examples in enumerate(job.example_sets):
            key = (
                (job.query.id, job.slide.id) if is_own else None,
                (job.seed, draft, job.arm.temperature) if job.arm.temperature else None,
                tuple(example.case.id for example in job.arranged(examples)),
                job.arm.prompt,
                job.notes,
            )
            messages = partial(self._messages, job, examples, {}, len(examples))
            more = NOTE_TOKENS * len(job.notes)
            yield Pending(self.model.name, key, messages, more, self._materials.max_new_tokens)

    def _settle(self, job: Job, replies: Sequence[Reply]) -> Outcome:
        self._questions.pop(job)
        composer, seen = self._composers[job.arm.prompt or "default"], dict[str, Example]()
        for examples, reply in zip(job.example_sets, replies, strict=True):
            given = job.arranged(examples[: reply.examples])
            order = composer.order_shown([example.case for example in given], reply.messages)
            seen |= {given[place].case.id: given[place] for place in order}
        drafts = [reply.result for reply in replies]
        failed = [draft for draft in drafts if isinstance(draft, Failure)]
        if failed or job.arm.decode == GREEDY:
            return Outcome(job, tuple(seen.values()), (failed or drafts)[0])
        words = self._materials.example_words
        best = choose(
            self._materials.methods.decodings[job.arm.decode or GREEDY],
            [first_words(draft.text, words) for draft in drafts if isinstance(draft, Generation)],
            [first_words(example.case.report, words) for example in job.neighbours],
        )
        return Outcome(job, tuple(seen.values()), drafts[best])


def _wanted(job: Job, note: NoteRequest) -> Wanted:
    return note, (job.arm.prompt or "default") if note.with_draft else ""


def _pending(model: Model, request: Request) -> Pending:
    return Pending(model.name, request.id, request.messages, 0, request.max_new_tokens)
