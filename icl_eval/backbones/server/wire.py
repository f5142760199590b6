"""The chat completions format: a request's body, and what a reply must hold."""

import base64
import mimetypes
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from icl_eval.backbones.protocol import Generation, Request
from icl_eval.prompting.messages import Message, Part

# A server does not share its tokenizer, so these are the common families' tokens. Matching any
# <tag> would also break the tags that a template uses on purpose.
CONTROL_TOKEN = re.compile(
    r"""<[|\uff5c][^\s<>]{1,40}>
    | <\w{1,20}\|>
    | </?(?:s|bos|eos|pad|unk|img|image|video|audio|think|global-img|IMG_CONTEXT|__media__
          |__image__|(?:start|end)_of_\w+|image_\w*(?:token|pad|placeholder)
          |fake_token_around_image|row_\d+_col_\d+)>
    | <</?SYS>>
    | \[/?(?:INST|SYSTEM_PROMPT|IMG|IMG_BREAK|IMG_END)\]""",
    re.VERBOSE,
)
# Any other reason, such as 'abort', 'error' or 'tool_calls', means that no report was written.
FINISHES: dict[str, Literal["stop", "length", "refusal"]] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal"), "refusal"),
}


@dataclass(slots=True)
class Dialect:
    """What this server takes. It changes when the server refuses a field by name."""

    # Ollama silently ignores max_completion_tokens, while those that need it say so.
    cap_field: str = "max_tokens"
    greedy: bool = True


def request_body(request: Request, dialect: Dialect) -> dict[str, Any]:
    return {
        "messages": [_message(message) for message in request.messages],
        dialect.cap_field: request.max_new_tokens,
        **({"temperature": 0} if dialect.greedy else {}),
    }


def _message(message: Message) -> dict[str, Any]:
    parts = [_part(part) for part in message["content"]]
    if all(part["type"] == "text" for part in parts):  # Not every server takes a list here.
        return {"role": message["role"], "content": "\n".join(part["text"] for part in parts)}
    return {"role": message["role"], "content": parts}


def _part(part: Part) -> dict[str, Any]:
    assert part["type"] != "features", "Only trained checkpoints are given features."
    if part["type"] == "text":
        return dict(part)
    kind, _ = mimetypes.guess_type(part["path"])
    data = base64.b64encode(Path(part["path"]).read_bytes()).decode()
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}


class _Text(BaseModel):
    text: str


class _Message(BaseModel):
    content: str | list[_Text] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = Field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Reply(BaseModel):
    """The openai client builds its own reply types without checking them."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_reply(request: Request, body: bytes) -> Generation | None:
    """The answer, or None if the reply is malformed or was broken off."""
    try:
        reply = _Reply.model_validate_json(body)
    except ValidationError:
        return None
    message, reason = reply.choices[0].message, reply.choices[0].finish_reason
    usage, content = reply.usage or _Usage(), message.content
    text = "".join(part.text for part in content) if isinstance(content, list) else content
    if message.refusal:
        text, reason = message.refusal, "refusal"
    elif reason is None and text is not None:
        reason = "length" if (usage.completion_tokens or 0) >= request.max_new_tokens else "stop"
    finish = FINISHES.get(reason or "")
    if finish is None or (finish == "stop" and "content" not in message.model_fields_set):
        return None
    return Generation(
        id=request.id,
        text=(text or "").strip(),
        finish=finish,
        prompt_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        messages=request.messages,
    )
