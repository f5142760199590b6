"""The one message type: transformers' chat format, with images as paths to lossless files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypedDict


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class ImagePart(TypedDict):
    type: Literal["image"]
    path: str


class FeaturesPart(TypedDict):
    """A slide in visual mode `tokens`. Its patches come from the request's `bags`."""

    type: Literal["features"]
    id: str
    stamp: str  # Changes when the features do.


Visual = ImagePart | FeaturesPart
Part = TextPart | Visual


class Message(TypedDict):
    role: str
    content: list[Part]


Messages = list[Message]


def image_paths(messages: Messages) -> list[str]:
    return [p["path"] for message in messages for p in message["content"] if p["type"] == "image"]


def feature_parts(messages: Messages) -> list[FeaturesPart]:
    return [p for message in messages for p in message["content"] if p["type"] == "features"]


def text_of(message: Message) -> str:
    return "".join(part["text"] for part in message["content"] if part["type"] == "text")


def with_images_in(messages: Messages, folder: Path) -> Messages:
    """The messages with each image looked for in `folder`. Its name is its pixels' digest."""
    return _rewritten(messages, path=lambda path: str(folder / Path(path).name))


def defused(messages: Messages, control_token: re.Pattern[str]) -> Messages:
    """The messages with a space inside each control token, so a report's '<image>' stays text."""
    return _rewritten(
        messages, text=lambda text: control_token.sub(lambda m: f"{m[0][0]} {m[0][1:]}", text)
    )


def _rewritten(
    messages: Messages, *, text: Callable[[str], str] = str, path: Callable[[str], str] = str
) -> Messages:
    def rewrite(part: Part) -> Part:
        if part["type"] == "text":
            return {"type": "text", "text": text(part["text"])}
        return {"type": "image", "path": path(part["path"])} if part["type"] == "image" else part

    return [{"role": m["role"], "content": list(map(rewrite, m["content"]))} for m in messages]
