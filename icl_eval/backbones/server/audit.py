"""Finds out whether a server shows its model the whole of each prompt.

The server's tokenizer is unknown, so a count of tokens says nothing alone. Each check changes a
prompt and sees whether the count follows.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple, Self

from PIL import Image

from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.backbones.server import probes
from icl_eval.backbones.server.wire import Dialect
from icl_eval.prompting.messages import Messages, image_paths, text_of
from icl_eval.support.errors import InputError

BYTES_PER_TOKEN = 4  # Roughly. Wherever it counts, twice the room is asked for.
MARK_WORDS = 3
SAMPLES = 3  # Prompts to try the first check on, since any one may fail for reasons of its own.
MORE_CONTEXT = "Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)."
Ask = Callable[[Request], Generation | Failure | None]
log = logging.getLogger(__name__)


class Size(NamedTuple):
    text: int  # In bytes.
    images: int

    @classmethod
    def of(cls, request: Request) -> Self:
        text = sum(len(text_of(message).encode()) for message in request.messages)
        return cls(text, len(image_paths(request.messages)))

    def within(self, other: Self) -> bool:
        return self.text <= other.text and self.images <= other.images


@dataclass(slots=True)
class Findings:
    """What is known of a server. It outlasts one batch of requests."""

    counts_tokens: bool = True
    tokens_per_word: float | None = None  # Set once it is caught shortening a prompt.
    safe: Size = field(default_factory=lambda: Size(0, 0))  # Arrives whole, or is refused aloud.
    images_checked: int = 0
    notes: dict[str, str] = field(default_factory=dict)


class _NoCountError(Exception):
    """A probe failed, the run stopped (None), or the answer came without a count."""

    def __init__(self, result: Generation | Failure | None) -> None:
        self.result = result
        self.too_long = isinstance(result, Failure) and result.too_long


class Audit:
    def __init__(self, ask: Ask, findings: Findings, dialect: Dialect, name: str) -> None:
        self._ask, self._found, self._dialect, self._name = ask, findings, dialect, name
        self._lock = Lock()

    def survey(self, requests: Sequence[Request]) -> None:
        """Before any request. A server that passes on the longest needs no further check."""
        found, sizes = self._found, [Size.of(request) for request in requests]
        if found.tokens_per_word or not found.counts_tokens:
            return
        if all(size.within(found.safe) for size in sizes):
            return
        most = Size(*map(max, zip(*sizes, strict=True)))
        for sample in sorted(requests, key=lambda each: Size.of(each)[::-1])[::-1][:SAMPLES]:
            try:
                self._check_room(sample, most)
                return
            except _NoCountError as error:
                if isinstance(error.result, Generation) and error.result.finish != "refusal":
                    found.counts_tokens = False
                    break
        self._note(
            "prompt_check",
            "gave no token counts that follow the prompt, so the run cannot tell whether it "
            "shortens prompts or drops images.",
        )

    def ask(self, request: Request) -> Generation | Failure | None:
        """The answer, if the model gets the whole prompt. Raises InputError if images are lost."""
        try:
            if not self._arrives_whole(request):
                reason = f"The server would shorten this prompt without saying so. {MORE_CONTEXT}"
                return Failure(id=request.id, reason=reason, too_long=True)
            self._check_images(request)
        except _NoCountError as error:
            if isinstance(error.result, Generation):
                reason = "The server did not say how much of the prompt it read."
                return Failure(id=request.id, reason=reason)
            return error.result
        return self._ask(request)

    def _check_room(self, sample: Request, most: Size) -> None:
        """Pad the prompt to over twice its length: the server must count it all, or refuse it."""
        try:
            plain = self._count(sample, probes.opened(sample.messages))
            words = 2 * max(plain, most.text // BYTES_PER_TOKEN)
            padded = self._count(sample, probes.opened(sample.messages, words))
        except _NoCountError as error:
            if not error.too_long:
                raise
        else:
            if padded < words and padded - plain < words * (rate := self._rate(sample)) / 2:
                self._found.tokens_per_word = rate
                self._note(
                    "prompt_check",
                    "shortens long prompts without saying so. Each is now checked first, which "
                    f"is slower, and loses examples until it fits. {MORE_CONTEXT}",
                )
                return
        self._found.safe = most
        with suppress(_NoCountError):  # Then smaller prompts are checked as they come.
            self._check_images(sample)

    def _rate(self, sample: Request) -> float:
        """The tokens in a word of filler, from a prompt too short for any server to cut."""
        short, words = probes.outline(sample.messages[-3:], iter(())), 5 * MARK_WORDS
        longer = self._count(sample, probes.opened(short, words))
        if (growth := longer - self._count(sample, probes.opened(short))) <= 0:
            raise _NoCountError(Generation(id=sample.id, text=""))  # Its count is a stand-in.
        return growth / words

    def _arrives_whole(self, request: Request) -> bool:
        """Words added to every message all show in the count only if nothing was cut."""
        found, size = self._found, Size.of(request)
        if not found.tokens_per_word or size.within(found.safe):
            return True
        plain, marked = (probes.extended(request.messages, words) for words in (0, MARK_WORDS))
        # Only the longer needs the real token cap, for which some servers make room.
        before = self._count(replace(request, max_new_tokens=1), probes.opened(plain))
        growth = self._count(request, probes.opened(marked)) - before
        per_message = max(1, round(found.tokens_per_word * MARK_WORDS))
        if round(growth / per_message) != len(request.messages):
            return False
        found.safe = max(found.safe, Size(size.text // 2, size.images // 2))
        return True

    def _check_images(self, request: Request) -> None:
        found, paths = self._found, image_paths(request.messages)
        with self._lock:
            if not found.counts_tokens or len(paths) <= found.images_checked:
                return
            try:
                with Image.open(paths[0]) as first:
                    size = first.size
            except OSError:
                return  # The request itself will say so.
            with TemporaryDirectory() as name:
                # Twice, since a cache that warms up meanwhile could hide what an image costs.
                if not any(self._counts_images(request, Path(name), size) for _ in range(2)):
                    self._judge_uncounted_images(request, Path(name), size)
            found.images_checked = len(paths)

    def _counts_images(self, request: Request, folder: Path, size: tuple[int, int]) -> bool:
        """A server that keeps only some images loses the first or the last."""
        places = range(Size.of(request).images)

        def count(without: int | None) -> int:
            images = (None if at == without else probes.plain_image(folder, size) for at in places)
            return self._count(request, probes.opened(probes.outline(request.messages, images)))

        everything, mark = count(None), self._dialect.image_mark_tokens
        return all(everything - count(at) > mark for at in {places[0], places[-1]})

    def _judge_uncounted_images(
        self, request: Request, folder: Path, size: tuple[int, int]
    ) -> None:
        """Either they are dropped, or the server counts only text. Then its answers will tell."""
        red, blue = (
            replace(request, messages=probes.colour_question(probes.plain_image(folder, size, hue)))
            for hue in ("red", "blue")
        )
        if (images := Size.of(request).images) > 1 and self._counts_images(red, folder, size):
            raise InputError(
                f"{self._name} drops some of a prompt's {images} images without saying so. "
                "Let the server take more images, lower --k, or add --text-only."
            )
        said = [self._answer(each, each.messages).text.lower() for each in (red, blue) * 2]
        named = all(hue in text for hue, text in zip(("red", "blue") * 2, said, strict=True))
        if said[0] == said[1] or not (named or said[:2] == said[2:]):
            raise InputError(
                f"{self._name} drops images without saying so: they add no image tokens to a "
                "prompt, and its answer does not follow them. Serve a vision model, or add "
                "--text-only."
            )
        self._note(
            "image_check",
            "sees images but leaves them out of its token counts, so the run cannot tell "
            "whether it keeps every one.",
        )

    def _answer(self, like: Request, messages: Messages) -> Generation:
        result = self._ask(replace(like, messages=messages))
        if not isinstance(result, Generation):
            raise _NoCountError(result)
        return result

    def _count(self, like: Request, messages: Messages) -> int:
        if not (answer := self._answer(like, messages)).prompt_tokens:
            raise _NoCountError(answer)
        return answer.prompt_tokens

    def _note(self, topic: str, finding: str) -> None:
        if self._found.notes.get(topic) != (note := f"The server {finding}"):
            log.warning("%s: %s", self._name, note)
        self._found.notes[topic] = note
