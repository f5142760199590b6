"""Has a model write the notes that context methods ask for, as files that a person can edit."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from icl_eval.backbones.fetcher import AnswerFetcher, Question, Reply
from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.data.tables import read_text
from icl_eval.methods.context import NoteRequest
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.composer import Composer
from icl_eval.prompting.messages import Messages
from icl_eval.prompting.template import Template
from icl_eval.support.files import write_text
from icl_eval.support.processes import processes

NOTE_TOKENS = 160
HEADER = "%%"  # Starts the line of a note's file that no prompt includes.
KEY_LENGTH = 12

Note = str | Failure
# A request, with the prompt that its draft is written from; '' if it needs none.
Wanted = tuple[NoteRequest, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class NoteWriter:
    writer: AnswerFetcher
    drafter: AnswerFetcher  # The model under test.
    composers: Mapping[str, Composer]  # The drafter's, by prompt.
    draft_tokens: int
    words: int
    folder: Path
    _drafts: dict[tuple[str, str], Question] = field(default_factory=dict)
    _questions: dict[Wanted, Question] = field(default_factory=dict)
    _templates: dict[str, Template] = field(default_factory=dict)

    def saved(self, wanted: Wanted) -> Note | None:
        """The note, if no model need be asked for it."""
        if (question := self._question(wanted, self.drafter.saved)) is None:
            return None
        assert isinstance(question, Question), "The log holds no failed drafts."
        file = self._file(wanted, question)
        if file.exists():
            return read_note(file)
        reply = self.writer.saved(question)
        return reply and _usable(reply.result, file)

    def pending(
        self, wanted: Collection[Wanted]
    ) -> Iterator[tuple[AnswerFetcher, Request | Wanted]]:
        """What is still to ask. A note that waits for its draft has no request yet."""
        for each in wanted:
            question = self._question(each, self.drafter.saved)
            if not isinstance(question, Question):
                yield from ((self.drafter, r) for r in self.drafter.pending([self._draft(each)]))
                yield self.writer, each
            elif not self._file(each, question).exists():
                yield from ((self.writer, request) for request in self.writer.pending([question]))

    def write(self, wanted: Collection[Wanted]) -> dict[Wanted, Note]:
        """Every process calls it with the same requests. One model is loaded at a time."""
        drafts = list(dict.fromkeys(self._draft(each) for each in wanted if each[0].with_draft))
        replies = self.drafter.ask_together(drafts, "Drafting reports for feedback")
        drafted = dict(zip(drafts, replies, strict=True))
        notes: dict[Wanted, Note] = {}
        missing: dict[Wanted, tuple[Question, Path]] = {}
        for each in wanted:
            question = self._question(each, drafted.get)
            if not isinstance(question, Question):
                notes[each] = question or Failure(id="", reason="No draft was written.")
            else:
                missing[each] = question, self._file(each, question)
        # Processes must agree on what is missing, and only the first one writes the files.
        found = {file: read_note(file) for _, file in missing.values() if file.exists()}
        found = processes().gather([found])[0]
        notes |= {each: found[file] for each, (_, file) in missing.items() if file in found}
        missing = {each: pair for each, pair in missing.items() if each not in notes}
        apart = self.writer.model is not self.drafter.model
        if missing and apart:
            self.drafter.model.release()
        replies = self.writer.ask_together([q for q, _ in missing.values()], "Writing notes")
        if apart:
            self.writer.model.release()
        for (each, (_, file)), reply in zip(missing.items(), replies, strict=True):
            notes[each] = _usable(reply.result, file)
            if isinstance(notes[each], str) and processes().is_main:
                ids = ", ".join(case.id for case, _ in each[0].sources[: reply.examples])
                header = " ".join(f"{HEADER} From {ids}. Edit the text below freely.".split())
                write_text(file, f"{header}\n{notes[each]}\n")
        return notes

    def _draft(self, wanted: Wanted) -> Question:
        request, prompt = wanted
        id_ = request.sources[0].case.id
        if (id_, prompt) not in self._drafts:
            self._drafts[id_, prompt] = Question(
                # No examples: one of them could be a query's report.
                messages=lambda shown: self.composers[prompt].messages(id_),
                max_new_tokens=self.draft_tokens,
                group=id_,
                label=f"draft/{id_}",
            )
        return self._drafts[id_, prompt]

    def _question(
        self, wanted: Wanted, drafted: Callable[[Question], Reply | None]
    ) -> Question | Failure | None:
        """The failure of its draft, or None while it waits for one."""
        request, values = wanted[0], {}
        if wanted in self._questions:
            return self._questions[wanted]
        if request.with_draft:
            reply = drafted(self._draft(wanted))
            if reply is None or isinstance(reply.result, Failure):
                return reply and reply.result  # type: ignore[return-value]
            values["draft"] = first_words(reply.result.text, self.words)
        self._questions[wanted] = Question(
            messages=partial(self._messages, request, values),
            examples=len(request.sources),
            fewest=1,
            max_new_tokens=NOTE_TOKENS,
            group=request.subject,
            label=f"note/{request.subject}",
        )
        return self._questions[wanted]

    def _messages(self, request: NoteRequest, values: Mapping[str, str], shown: int) -> Messages:
        reports = [first_words(case.report, self.words) for case, _ in request.sources[:shown]]
        return self._template(request).fill(reports=reports, report=reports[0], **values)

    def _template(self, request: NoteRequest) -> Template:
        if request.template not in self._templates:
            self._templates[request.template] = Template.load(request.template, "prompts/context")
        return self._templates[request.template]

    def _file(self, wanted: Wanted, question: Question) -> Path:
        """Its name holds its prompt's key, so changed reports never meet a stale note."""
        subject = re.sub(r"[^\w-]+", "_", wanted[0].subject, flags=re.ASCII)[:80]
        name = f"{subject}-{self.writer.key(question)[:KEY_LENGTH]}.txt"
        return self.folder / self._template(wanted[0]).name / name


def read_note(file: Path) -> str:
    text = read_text(file).replace("\r\n", "\n")
    return (text.partition("\n")[2] if text.startswith(HEADER) else text).strip()


def _usable(result: Generation | Failure, file: Path) -> Note:
    """An arm with an empty note would be the plain arm under another name."""
    if isinstance(result, Failure):
        return result
    if result.finish != "refusal" and result.text.strip():
        return result.text.strip()
    reason = (
        f"The model refused or wrote nothing. Write {file} yourself, or change --context-model."
    )
    return Failure(id=result.id, reason=reason)
