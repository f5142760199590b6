"""Renders the Jinja templates in prompts/ into chat messages."""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from icl_eval.data.tables import read_text
from icl_eval.prompting.messages import Messages, Visual, image_paths
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, find_shipped

ROLES = ("system", "user", "assistant")
NAMED_NOTES = ("guideline", "feedback")  # Any other note is in `notes`.
RECOGNISED_BY = 12  # Letters.
# Roles and slides travel through the rendered text as markers that no report can contain.
_MARK = uuid.uuid4().hex
_MARKER = re.compile(f"{_MARK}(role|part):(.*?){_MARK}", flags=re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Shown:
    """An example as a template sees it."""

    report: str
    images: Sequence[Visual] = ()


class Template:
    def __init__(self, source: str, *, name: str, where: str) -> None:
        self.source, self.name, self.where = source, name, where
        self.origin = where  # What loads it again: a shipped one has no path of its own.
        self._usual_orders: dict[int, list[int]] = {}  # By the number of examples.
        environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{where}, line {error.lineno}: {error.message}") from error

    @classmethod
    def load(cls, name: StrPath, folder: str = "prompts") -> Self:
        """A shipped template by name, or the user's own by path."""
        path = find_shipped(folder, name, ".jinja").resolve()
        template = cls(read_text(path), name=path.stem, where=str(path))
        template.origin = str(name) if name == path.stem else str(path)
        return template

    def fill(self, **values: Any) -> Messages:
        try:
            text = self._template.render(**values, **{r: f"{_MARK}role:{r}{_MARK}" for r in ROLES})
        except (jinja2.TemplateError, TypeError, ArithmeticError) as error:
            known = ", ".join([*values, *ROLES])
            raise InputError(f"{self.where}: {error}. It can use: {known}.") from error
        messages = _parse(text)
        if not messages or messages[-1]["role"] != "user":
            raise InputError(f"{self.where} must end with a user turn, for the model to answer.")
        return messages

    def render(
        self,
        query: Sequence[Visual],
        examples: Sequence[Shown],
        notes: Mapping[str, str],
        fields: Mapping[str, str],
    ) -> Messages:
        """The query comes as its slide and fields alone, so no template can show its report."""
        return self.fill(
            query={"images": _marked(query), "fields": fields},
            examples=[{"images": _marked(e.images), "report": e.report} for e in examples],
            **{name: notes.get(name, "") for name in NAMED_NOTES},
            notes={name: note for name, note in notes.items() if name not in NAMED_NOTES},
        )

    def probe(
        self,
        k: int,
        *,
        sees_slides: bool = True,
        context: Collection[str] = (),
        fields: Collection[str] = (),
    ) -> Messages:
        """The prompt for a made-up case whose every part can be found again."""
        query: list[Visual] = [{"type": "image", "path": "query"}] if sees_slides else []
        other: list[Visual] = [{"type": "image", "path": "other"}] if sees_slides else []
        examples = [Shown(report=_sample(n), images=other) for n in range(k)]
        notes, cells = ({name: _sample(name) for name in names} for names in (context, fields))
        return self.render(query, examples, notes, cells)

    def check(
        self,
        *,
        k: int,
        sees_slides: bool,
        context: Collection[str] = (),
        fields: Collection[str] = (),
    ) -> None:
        """Refuse a template that would make the table's k, visual mode or context untrue."""
        messages = self.probe(k, sees_slides=sees_slides, context=context, fields=fields)
        text = _all_text(messages).lower()
        if any(_sample(n) not in text for n in range(k)):
            raise InputError(f"{self.where} must show the report of each of its `examples`.")
        unused = [
            name if name in NAMED_NOTES else f"notes.{name}"
            for name in context
            if _sample(name) not in text
        ]
        if sees_slides and "query" not in image_paths(messages):
            unused.append("query.images")
        if unused:
            raise InputError(f"{self.where} never shows {{{{ {unused[0]} }}}}. Add it.")

    def has_own_instruction(self, *, sees_slides: bool, fields: Collection[str] = ()) -> bool:
        """Does it say anything without examples that it does not say with them?"""
        bare, full = (
            _all_text(self.probe(k, sees_slides=sees_slides, fields=fields)) for k in (0, 1)
        )
        return any(line.strip() not in full for line in bare.splitlines())

    def order_shown(
        self, reports: Sequence[str], messages: Messages, fields: Collection[str]
    ) -> list[int]:
        """A template may reverse or sort its examples, or leave one out for what it says."""
        count = len(reports)
        if count not in self._usual_orders:
            probed = _all_text(self.probe(count, fields=fields)).lower()
            self._usual_orders[count] = sorted(range(count), key=lambda n: probed.find(_sample(n)))
        usual, text = self._usual_orders[count], _all_text(messages)
        rest = text
        for place in usual:
            _, found, rest = rest.partition(reports[place].strip() or " ")
            if not found:
                break
        else:
            return usual
        starts = {}
        for place in sorted(usual, key=lambda place: -len(reports[place])):
            if (start := text.find(report := reports[place].strip())) >= 0:
                starts[place], text = start, text.replace(report, "\0" * len(report), 1)
        # A report that a filter reworded or shortened is there, but cannot be placed.
        letters = _letters(text)
        if any(
            _letters(reports[at])[:RECOGNISED_BY] in letters for at in usual if at not in starts
        ):
            return usual
        return sorted(starts, key=starts.__getitem__)


def _sample(name: object) -> str:
    return f"sample-{name}-text".lower()


def _all_text(messages: Messages) -> str:
    return "\n".join(p["text"] for m in messages for p in m["content"] if p["type"] == "text")


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def _marked(parts: Sequence[Visual]) -> str:
    return "".join(f"{_MARK}part:{json.dumps(part)}{_MARK}" for part in parts)


def _parse(text: str) -> Messages:
    pieces = ["role", "user", *_MARKER.split(text)]
    messages: Messages = []
    for kind, value, following in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if kind == "role":
            messages.append({"role": value, "content": []})
        else:
            messages[-1]["content"].append(json.loads(value))
        if following.strip():
            messages[-1]["content"].append({"type": "text", "text": following.strip()})
    return [message for message in messages if message["content"]]
