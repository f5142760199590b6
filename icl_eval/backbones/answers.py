"""Every answer that a run has paid for, kept for good and found by what could change it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.backbones.thoughts import apart_from_thoughts
from icl_eval.prompting.messages import Messages, with_images_in
from icl_eval.support.files import digest
from icl_eval.support.lines import append_line, read_lines
from icl_eval.support.processes import processes


@dataclass(frozen=True, slots=True)
class TooLong:
    """Remembered like an answer, so a resumed run needs no model to fit its prompts."""


Answer = Generation | TooLong


def answer_key(fingerprint: str, messages: Messages, *decoding: float) -> str:
    return digest(fingerprint, with_images_in(messages, Path()), *decoding)


class AnswerLog:
    """Each process of each attempt appends to a part of its own, so writers never collide."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._part = folder / f"{time.time_ns()}-{processes().rank}.jsonl"
        self._answers: dict[str, Answer] = {}
        self.reload()

    def reload(self) -> None:
        self._answers = {key: _parse(record) for key, record in self._records()}

    def get(self, key: str) -> Answer | None:
        return self._answers.get(key)

    def texts(self) -> dict[str, str]:
        return {key: a.text for key, a in self._answers.items() if isinstance(a, Generation)}

    def add(self, request: Request, result: Generation | Failure) -> None:
        record: dict[str, Any] = {"key": request.id}
        if isinstance(result, Failure):
            record["finish"] = "too-long"
        else:
            record |= {
                "text": result.text,
                "finish": result.finish,
                "prompt_tokens": result.prompt_tokens,
                "output_tokens": result.output_tokens,
                "messages": with_images_in(result.messages or request.messages, Path()),
            }
            record |= {"thoughts": result.thoughts} if result.thoughts else {}
        self._folder.mkdir(parents=True, exist_ok=True)
        append_line(self._part, record)
        self._answers[request.id] = _parse(record)

    def messages(self) -> dict[str, Messages]:
        """What the model saw for each answer. Images are named, without a folder."""
        return {key: record["messages"] for key, record in self._records() if "messages" in record}

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        seen = set()  # Two processes may answer one prompt; the first part's answer stands.
        for part in sorted(self._folder.glob("*.jsonl")):
            for record in read_lines(part):
                if "key" in record and record["key"] not in seen:
                    seen.add(record["key"])
                    yield record["key"], record


def _parse(record: dict[str, Any]) -> Answer:
    if record["finish"] == "too-long":
        return TooLong()
    generation = Generation(
        id=record["key"],
        thoughts=record.get("thoughts"),
        text=record["text"],
        finish=record["finish"],
        prompt_tokens=record["prompt_tokens"],
        output_tokens=record["output_tokens"],
    )
    return apart_from_thoughts(generation)  # Format 1 kept them in the text.
