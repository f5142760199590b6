"""Renders the Jinja templates in prompts/ into chat messages."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from icl_eval.data.tables import read_text
from icl_eval.prompting.messages import Messages, Visual, image_paths, text_of
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, find_shipped

ROLES = ("system", "user", "assistant")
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
        return cls(read_text(path), name=path.stem, where=str(path))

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
        *,
        guideline: str = "",
        feedback: str = "",
    ) -> Messages:
        """The query comes as its slide alone, so no template can show its report or category."""
        return self.fill(
            query={"images": _marked(query)},
            examples=[{"images": _marked(e.images), "report": e.report} for e in examples],
            guideline=guideline,
            feedback=feedback,
        )

    def check(self, *, k: int, sees_slides: bool, context: Collection[str] = ()) -> None:
        """Refuse a template that would make the table's k, visual mode or context untrue."""
        query: list[Visual] = [{"type": "image", "path": "query"}] if sees_slides else []
        other: list[Visual] = [{"type": "image", "path": "other"}] if sees_slides else []
        examples = [Shown(report=f"report-{n}-text", images=other) for n in range(k)]
        messages = self.render(query, examples, **{part: f"{part}-text" for part in context})
        text = " ".join(map(text_of, messages)).lower()
        if any(example.report not in text for example in examples):
            raise InputError(f"{self.where} must show the report of each of its `examples`.")
        unused = [part for part in context if f"{part}-text" not in text]
        if sees_slides and "query" not in image_paths(messages):
            unused.append("query.images")
        if unused:
            raise InputError(f"{self.where} never shows {{{{ {unused[0]} }}}}. Add it.")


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
