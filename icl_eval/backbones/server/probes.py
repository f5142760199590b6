"""Prompts made to find out what a server really hands to its model."""

import random
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from uuid import uuid4

from PIL import Image

from icl_eval.prompting.messages import ImagePart, Message, Messages, Part

# Each is one token to the usual tokenizers, and four characters to a server that estimates.
WORDS = ("the", "and", "for", "not", "but", "all", "one", "two", "can", "was", "are", "has", "new")
_random = random.SystemRandom()  # A seeded run must not repeat the last one's probes.
# Some servers leave a cached prefix out of their count, so no two probes may start alike.
_STARTS = [words[::-1] for words in product(WORDS, repeat=3)]
_numbers = count(_random.randrange(len(_STARTS)))


def opened(messages: Messages, words: int = 0) -> Messages:
    """With a new start, and so many words of filler, in the turn that a server drops first."""
    start = _STARTS[next(_numbers) % len(_STARTS)]
    filler = " ".join([*start, *_random.choices(WORDS, k=words)])
    at = next((at for at, message in enumerate(messages) if message["role"] != "system"), 0)
    first, *rest = messages[at]["content"] or [_text("")]
    lead = (
        [_text(f"{filler} {first['text']}")] if first["type"] == "text" else [_text(filler), first]
    )
    return [*messages[:at], _turn(messages[at]["role"], [*lead, *rest]), *messages[at + 1 :]]


def extended(messages: Messages, words: int) -> Messages:
    """With so many more words in every message."""

    def extend(parts: list[Part]) -> list[Part]:
        *before, last = parts or [_text("")]
        if last["type"] != "text":
            return [*parts, _text("See" + " the" * words)]
        return [*before, _text(last["text"].rstrip() + " the" * words)]

    return [_turn(message["role"], extend(message["content"])) for message in messages]


def outline(messages: Messages, images: Iterator[ImagePart | None]) -> Messages:
    """The same turns with one word each, and the next of `images`, if any, for each image."""

    def parts(message: Message) -> list[Part]:
        shown = [next(images, None) for part in message["content"] if part["type"] == "image"]
        return [_text("Hello"), *filter(None, shown)]

    return [_turn(message["role"], parts(message)) for message in messages]


def colour_question(*images: ImagePart) -> Messages:
    return [_turn("user", [*images, _text("What colour is this image? Answer in one word.")])]


def plain_image(folder: Path, size: tuple[int, int], colour: str | None = None) -> ImagePart:
    """Of a random colour unless one is named, so that no cache has it."""
    path = folder / f"{uuid4().hex}.png"
    Image.new("RGB", size, colour or f"#{_random.randbytes(3).hex()}").save(path)
    return {"type": "image", "path": str(path)}


def _text(text: str) -> Part:
    return {"type": "text", "text": text}


def _turn(role: str, parts: list[Part]) -> Message:
    return {"role": role, "content": parts}
