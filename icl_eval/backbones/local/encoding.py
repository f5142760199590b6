"""Turns messages into the inputs of `generate`, whatever stands for a slide in them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from icl_eval.backbones.protocol import Request
from icl_eval.backbones.thoughts import MARKER, is_marker, left_open
from icl_eval.prompting.messages import Messages, defused, text_of

# What a processor or its template raises on input that it was not written for.
MISFITS = (AttributeError, IndexError, KeyError, TypeError, ValueError)
GREETING: Messages = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]

Inputs = dict[str, Any]


class Encoder:
    """What every kind of input shares: the tokenizer."""

    def __init__(self, processor: Any) -> None:
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        added = self.tokenizer.added_tokens_decoder.values()
        control = [t.content for t in added if t.special and t.content.strip()[1:]]
        self._control_token = re.compile("|".join(map(re.escape, control)) or "(?!)")
        self._processor = processor
        self.has_special_markers = any(map(is_marker, control))

    def safe(self, messages: Messages) -> Messages:
        return defused(messages, self._control_token)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text without control tokens, except those that mark a model's working."""
        if not self.has_special_markers:
            return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()
        either = f"({MARKER.pattern})|{self._control_token.pattern}"
        return re.sub(either, r"\1", self.tokenizer.decode(tokens)).strip()

    @cached_property
    def opening(self) -> str:
        """The marker, such as `<think>`, with which the chat template begins each answer."""
        with suppress(TemplateError, *MISFITS):  # Reported when a real prompt meets it.
            return left_open(_rendered(self._processor, self._chat(GREETING)))
        return ""

    def prepare(self, requests: Sequence[Request]) -> list[str]:
        """Get ready for these requests, and name the work that will be shared between them."""
        raise NotImplementedError

    def length(self, messages: Messages) -> int:
        raise NotImplementedError

    def inputs(self, batch: Sequence[Messages]) -> Inputs:
        """Padded on the left, on the model's device."""
        raise NotImplementedError

    def _chat(self, messages: Messages) -> Any:
        """A tokenizer's chat template takes each turn as one string."""
        if self._processor is not self.tokenizer:
            return messages
        return [{"role": message["role"], "content": text_of(message)} for message in messages]


def takes_chat_parts(processor: Any) -> bool:
    """Whether it reads images, and its template takes turns made of parts rather than strings."""
    with suppress(TemplateError, *MISFITS):
        return bool(processor.image_processor) and "'type'" not in _rendered(processor, GREETING)
    return False


def _rendered(processor: Any, chat: Any) -> str:
    return str(processor.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
