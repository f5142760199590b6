"""What a reply in the chat completions format must hold, and what it means."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from icl_eval.backbones.protocol import Generation, Request
from icl_eval.backbones.server.problems import Kind, Problem

# Gemini's own names, which a gateway may pass on.
_BLOCKED = ("safety", "recitation", "language", "blocklist", "prohibited_content", "spii")
_BLOCKED_IMAGE = ("image_safety", "image_prohibited_content", "image_recitation")
# Any other reason, such as 'abort', 'error' or 'tool_calls', means that no report was written.
FINISHES: dict[str, Literal["stop", "length", "refusal"]] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "repetition"), "length"),
    **dict.fromkeys(("content_filter", "refusal", *_BLOCKED, *_BLOCKED_IMAGE), "refusal"),
}
CONTEXT_ENDED = ("model_length", "model_context_window_exceeded")


class _Text(BaseModel):
    text: str


class _Citation(BaseModel):
    type: Literal["reference", "tool_reference"]


class _Thinking(BaseModel):
    thinking: str | list[_Text | _Citation]


_Part = _Text | _Thinking | _Citation


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: object = None  # Not standard, so another shape must not cost the report.
    reasoning_content: object = None

    def text(self) -> str | None:
        return None if self.content is None else _joined(self.content)

    def thoughts(self) -> str | None:
        parts = self.content if isinstance(self.content, list) else []
        inside = "".join(_joined(part.thinking) for part in parts if isinstance(part, _Thinking))
        found = (self.reasoning_content, self.reasoning, inside)
        return next((each.strip() for each in found if isinstance(each, str) and each), None)


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None

    def whole_prompt(self) -> int | None:
        """Cached tokens are part of `prompt_tokens`, unless there are too many for that."""
        cached = (self.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        if self.prompt_tokens is not None and cached > self.prompt_tokens:
            return self.prompt_tokens + cached
        return self.prompt_tokens


class _Timings(BaseModel):
    predicted_n: int | None = None


class _Reply(BaseModel):
    """The openai client builds its own reply types without checking them."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    timings: _Timings | None = None  # llama.cpp's.


def read_reply(request: Request, body: bytes) -> Generation | Problem | None:
    """The answer, or None if the reply is malformed or was broken off."""
    try:
        reply = _Reply.model_validate_json(body)
    except ValidationError:
        return None
    message, usage = reply.choices[0].message or _Message(), reply.usage or _Usage()
    text, thoughts = message.text(), message.thoughts()
    # Gemini adds a cause: 'content_filter: RECITATION'.
    reason = (reply.choices[0].finish_reason or "").partition(":")[0].lower()
    if message.refusal:
        text, reason = message.refusal, "refusal"
    elif not reason and text is not None:
        reason = "length" if (usage.completion_tokens or 0) >= request.max_new_tokens else "stop"
    # llama.cpp says 'length' at the context's end too. Others may leave thoughts uncounted.
    written = (reply.timings or _Timings()).predicted_n or request.max_new_tokens
    if reason in CONTEXT_ENDED or (reason == "length" and written < request.max_new_tokens):
        return Problem(Kind.TOO_LONG, "The server's context ended before the report did.")
    finish = FINISHES.get(reason)
    wrote = "content" in message.model_fields_set or thoughts
    if finish is None or (finish == "stop" and not wrote):
        return None
    return Generation(
        id=request.id,
        text=(text or "").strip(),
        finish=finish,
        prompt_tokens=usage.whole_prompt(),
        output_tokens=usage.completion_tokens,
        thoughts=thoughts,
        messages=request.messages,
    )


def _joined(content: str | Sequence[_Part]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.text for part in content if isinstance(part, _Text))
