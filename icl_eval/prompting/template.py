"""Renders the Jinja templates in prompts/ into chat messages."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from icl_eval.data.tables import read_text
from icl_eval.prompting.messages import Messages, image_paths, text_of
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, find_shipped

ROLES = ("system", "user", "assistant")
# Roles and images travel through the rendered text as markers that no report can contain.
_MARK = uuid.uuid4().hex
_MARKER = re.compile(f"{_MARK}(role|image):(.*?){_MARK}", flags=re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Shown:
    """An example as a template sees it."""

    report: str
    images: Sequence[Path] = ()


class Template:
    def __init__(self, name: StrPath) -> None:
        self.path = find_shipped("prompts", name, ".jinja").absolute()
        self.name = self.path.stem
        environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        source = read_text(self.path)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{self.path}, line {error.lineno}: {error.message}") from error

    def render(self, query_images: Sequence[Path], examples: Sequence[Shown]) -> Messages:
        """The query comes as its images alone, so no template can show its report or category."""
        try:
            text = self._template.render(
                query={"images": _images(query_images)},
                examples=[{"images": _images(e.images), "report": e.report} for e in examples],
                **{role: f"{_MARK}role:{role}{_MARK}" for role in ROLES},
            )
        except (jinja2.TemplateError, TypeError, ArithmeticError) as error:
            raise InputError(
                f"{self.path}: {error}. A template can use query.images, examples (each with "
                ".images and .report), system, user and assistant."
            ) from error
        return _parse(text)

    def check(self, *, k: int, pixels: bool) -> None:
        """Refuse a template that would make the table's k or visual mode untrue."""
        query = [Path("query.png")] if pixels else []
        examples = [
            Shown(report=f"report-{n}-text", images=query and [Path("e")]) for n in range(k)
        ]
        messages = self.render(query, examples)
        text = " ".join(map(text_of, messages)).lower()
        if not messages or messages[-1]["role"] != "user":
            raise InputError(f"{self.path} must end with a user turn, for the model to answer.")
        if any(example.report not in text for example in examples):
            raise InputError(f"{self.path} must show the report of each of its `examples`.")
        if pixels and "query.png" not in image_paths(messages):
            raise InputError(f"{self.path} never shows the slide. Add {{{{ query.images }}}}.")


def first_words(text: str, words: int) -> str:
    """The text up to the end of its first so many words, spacing kept."""
    rest = text.split(maxsplit=words)[words:]
    return text[: len(text) - len(rest[0])].rstrip() if rest else text


def _images(paths: Sequence[Path]) -> str:
    return "".join(f"{_MARK}image:{path}{_MARK}" for path in paths)


def _parse(text: str) -> Messages:
    pieces = ["role", "user", *_MARKER.split(text)]
    messages: Messages = []
    for kind, value, following in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if kind == "role":
            messages.append({"role": value, "content": []})
        else:
            messages[-1]["content"].append({"type": "image", "path": value})
        if following.strip():
            messages[-1]["content"].append({"type": "text", "text": following.strip()})
    return [message for message in messages if message["content"]]
