"""A request's body in the chat completions format."""

import base64
import mimetypes
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_eval.backbones.protocol import Request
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
    | \[/?(?:INST|SYSTEM_PROMPT|IMG|IMG_BREAK|IMG_END)\]
    | \[img-\d+\]""",
    re.VERBOSE,
)
SEEDS = 2**31  # Some servers keep a seed in 32 bits, where all ones means a random one.


@dataclass(slots=True)
class Dialect:
    """What this server takes, as far as its replies have shown."""

    # Ollama silently ignores max_completion_tokens, while those that need it say so.
    cap_field: str = "max_tokens"
    refused_temperature: float | None = None
    takes_seed: bool = True
    image_mark_tokens: int = 0  # The most that an image can add to a count without being seen.


def request_body(request: Request, dialect: Dialect) -> dict[str, Any]:
    body: dict[str, Any] = {
        "messages": [_message(message) for message in request.messages],
        dialect.cap_field: request.max_new_tokens,
    }
    if dialect.refused_temperature is None:
        body["temperature"] = request.temperature or 0
    if request.temperature and dialect.takes_seed:
        body["seed"] = request.seed % SEEDS
    return body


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
