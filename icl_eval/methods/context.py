"""PathGenIC's category guidelines and feedback notes, kept as files that a person can edit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from icl_eval.backbones.asking import Asker, Question, Unasked
from icl_eval.backbones.protocol import Failure, Generation
from icl_eval.data.case import Case
from icl_eval.data.prediction import Exclusion
from icl_eval.data.tables import read_text
from icl_eval.methods.vote import majority
from icl_eval.metrics.protocols import first_words
from icl_eval.prompting.composer import Composer
from icl_eval.prompting.messages import Messages
from icl_eval.prompting.template import Template
from icl_eval.retrieval.exclusion import BARRED_FIELDS, is_barred
from icl_eval.support.documents import comma_separated
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest, write_text
from icl_eval.support.processes import processes

ContextPart = Literal["guideline", "feedback"]
CONTEXT_PARTS: tuple[ContextPart, ...] = ("guideline", "feedback")
VOTERS = 3
GUIDELINE_REPORTS = 20
NOTE_TOKENS = 160
HEADER = "%%"  # Starts the line of a note's file that no prompt includes.

Parts = Annotated[
    tuple[ContextPart, ...],
    BeforeValidator(lambda value: [part for part in comma_separated(value) if part != "none"]),
    AfterValidator(lambda parts: tuple(part for part in CONTEXT_PARTS if part in parts)),
]
Note = str | Failure


class Neighbourhood(NamedTuple):
    query: Case
    neighbours: Sequence[Case]  # Already allowed for the query, best first.


class _Order(NamedTuple):
    subject: str
    sources: Sequence[Case]
    question: Question


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextWriter:
    writer: Asker
    drafter: Asker  # The model whose mistakes the feedback corrects.
    composer: Composer  # The drafter's.
    draft_tokens: int
    pool: Sequence[Case]
    exclude: Exclusion
    seed: int
    folder: Path

    def write(self, part: ContextPart, wanted: Sequence[Neighbourhood]) -> list[Note]:
        """A note for each query. The query's own category and report are never read."""
        return self._guidelines(wanted) if part == "guideline" else self._feedback(wanted)

    def _guidelines(self, wanted: Sequence[Neighbourhood]) -> list[Note]:
        template = Template.load("guideline", "prompts/context")
        members: dict[str | None, list[Case]] = defaultdict(list)
        for case in sorted(self.pool, key=lambda case: digest(self.seed, case.id)):
            members[case.category].append(case)
        panels = {category: self._panels(cases) for category, cases in members.items()}

        def messages(sources: Sequence[Case], shown: int) -> Messages:
            return template.fill(reports=[self._cut(case.report) for case in sources[:shown]])

        orders: dict[tuple[str, ...], _Order] = {}
        chosen = []
        for query, neighbours in wanted:
            category = majority([case.category for case in neighbours[:VOTERS]])
            sources = self._clean_panel(query, panels[category], members[category])
            chosen.append(ids := tuple(case.id for case in sources))
            question = self._question(partial(messages, sources), digest(ids), len(ids))
            orders.setdefault(ids, _Order(category or "uncategorised", sources, question))
        notes = dict(zip(orders, self._notes("guideline", list(orders.values())), strict=True))
        return [notes[ids] for ids in chosen]

    def _panels(self, members: Sequence[Case]) -> list[Sequence[Case]]:
        """The usual reports; then two sets with no patient or hospital in common.

        Without splits each query is in the pool too. Two spare guidelines then serve everyone.
        """
        field = BARRED_FIELDS[self.exclude][-1]
        groups = dict.fromkeys(getattr(case, field) for case in members)
        half = {group: place % 2 for place, group in enumerate(groups)}
        halves = ([c for c in members if half[getattr(c, field)] == side] for side in (0, 1))
        return [cases[:GUIDELINE_REPORTS] for cases in (members, *halves) if cases]

    def _clean_panel(
        self, query: Case, panels: Sequence[Sequence[Case]], members: Sequence[Case]
    ) -> Sequence[Case]:
        for panel in panels:
            if not any(is_barred(query, case, self.exclude) for case in panel):
                return panel
        return [c for c in members if not is_barred(query, c, self.exclude)][:GUIDELINE_REPORTS]

    def _feedback(self, wanted: Sequence[Neighbourhood]) -> list[Note]:
        template = Template.load("feedback", "prompts/context")
        cases = list({neighbours[0].id: neighbours[0] for _, neighbours in wanted}.values())

        def draft(case: Case, shown: int) -> Messages:
            return self.composer.messages(case.id)  # No examples: one could be a query's report.

        def comparison(case: Case, text: str, shown: int) -> Messages:
            return template.fill(draft=self._cut(text), report=self._cut(case.report))

        questions = [
            Question(
                messages=partial(draft, case),
                max_new_tokens=self.draft_tokens,
                group=case.id,
                label=f"draft/{case.id}",
            )
            for case in cases
        ]
        notes: dict[str, Note] = {}
        orders = []
        drafts = self.drafter.ask_together(questions, "Drafting reports for feedback")
        for case, (_, result) in zip(cases, drafts, strict=True):
            if isinstance(result, Failure):
                notes[case.id] = result
            else:
                question = self._question(partial(comparison, case, result.text), case.id, 0)
                orders.append(_Order(case.id, [case], question))
        notes.update(zip([o.subject for o in orders], self._notes("feedback", orders), strict=True))
        return [notes[neighbours[0].id] for _, neighbours in wanted]

    def _notes(self, part: ContextPart, orders: Sequence[_Order]) -> list[Note]:
        """A file's name holds its prompt's key, so changed reports never meet a stale note."""
        files = [
            self.folder / part / f"{_file_name(o.subject)}-{self.writer.key(o.question)[:12]}.txt"
            for o in orders
        ]
        notes: dict[Path, Note] = {file: _read(file) for file in files if file.exists()}
        if self.writer.model is not None:  # Processes must agree on what is missing.
            notes = processes().gather([notes])[0]
        missing = [(file, o) for file, o in zip(files, orders, strict=True) if file not in notes]
        replies = self.writer.ask_together(
            [o.question for _, o in missing], f"Writing {part} notes"
        )
        for (file, order), (shown, result) in zip(missing, replies, strict=True):
            notes[file] = _usable(result, file)
            real = self.writer.model is not None and not isinstance(result, Unasked)
            if real and isinstance(notes[file], str) and processes().is_main:
                ids = ", ".join(case.id for case in order.sources[: shown or None])
                header = " ".join(f"{HEADER} From {ids}. Edit the text below freely.".split())
                write_text(file, f"{header}\n{notes[file]}\n")
        return [notes[file] for file in files]

    def _question(self, messages: partial[Messages], label: str, sources: int) -> Question:
        return Question(
            messages=messages,
            examples=sources,
            fewest=min(sources, 1),
            max_new_tokens=NOTE_TOKENS,
            group=label,
            label=f"note/{label}",
        )

    def _cut(self, text: str) -> str:
        return first_words(text, self.composer.example_words)


def require_categories(pool: Sequence[Case]) -> None:
    if not any(case.category for case in pool):
        raise InputError("Guidelines are written for each category. Add a `category` column.")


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


def _file_name(subject: str) -> str:
    return re.sub(r"[^\w-]+", "_", subject, flags=re.ASCII)[:80]


def _read(file: Path) -> str:
    text = read_text(file).replace("\r\n", "\n")
    return (text.partition("\n")[2] if text.startswith(HEADER) else text).strip()
