"""What a server's error means. Servers agree on little but the status, so the words count too."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from icl_eval.backbones.server.endpoint import KEY_VARIABLE


class Kind(Enum):
    FILTERED = auto()  # A content filter refused the prompt.
    TOO_LONG = auto()
    NO_ROOM_TO_ANSWER = auto()  # A reasoning model spent the whole token cap on thoughts.
    CROWDED = auto()  # The requests in flight overfill a cache that they share.
    REJECTED = auto()  # Asking again would not help, or could be paid for twice.
    FAULT = auto()
    TIMED_OUT = auto()
    RATE_LIMITED = auto()
    AWAY = auto()  # As during a restart.
    NOT_FOUND = auto()  # A wrong name or path, unless it was right a moment ago.
    FATAL = auto()  # Every request would meet it.


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Kind
    reason: str  # Free of secrets.
    fix: str = ""
    status: int | None = None  # Of an HTTP error.
    retry_after: float = 0


CHECK_ADDRESS = "Check that the server is up, and --base-url (most end in /v1)."
_TOO_LONG = (
    r"context[ _](length|size|window|limit)|maximum model\s+length|(prompt|input) (is )?too long"
    r"|model takes at most \d"  # transformers serve
    r"|input token count.* exceeds|exceeds the maximum number of tokens"  # Gemini
    r"|max_tokens must be at least 1, got (-\d|0)"  # vLLM, of the room left after the prompt
    r"|input length .*exceeds the maximum"  # SGLang
    r"|max_new_tokens` must be <=|`inputs` must have less than"  # TGI
    r"|input tokens exceed|maximum input length|current length is \d+ while limit"  # Hosted
)
_CROWDED = r"context size has been exceeded"  # llama.cpp. It words a true overflow differently.
_NO_ROOM_TO_ANSWER = r"max_tokens or model output limit was reached"
_FILTERED = r"content[ _](filter|policy|management policy)|was flagged"
_NO_MODEL = (
    r"model_not_found|(invalid|unknown|no such) model|not a valid model|is pinned to"
    r"|\bmodel\b \S* ?(does not exist|(was |is )?not found)"
)
_NO_IMAGES = (
    r"not a multimodal model|image input is not supported|does not support (image|vision)"
    r"|image_url is only supported|at most 0 image"
)


def classify(status: int, said: str) -> tuple[Kind, str]:
    """The kind of an error reply, and the fix if the user has one."""

    def says(pattern: str) -> bool:
        return re.search(pattern, said, re.IGNORECASE) is not None

    if status < 400:
        return Kind.FATAL, "Redirects are not followed. Give the final address as --base-url."
    if status == 402 or says("insufficient_quota"):
        return Kind.FATAL, "Add credit to the account."
    if status == 429:
        return Kind.RATE_LIMITED, "Try later, or with a lower --concurrency."
    if says(_CROWDED):
        return Kind.CROWDED, "Give the server a larger context (-c) or fewer slots (-np)."
    if status == 400 and says(_NO_ROOM_TO_ANSWER):
        return Kind.NO_ROOM_TO_ANSWER, ""
    if status in (400, 413, 422, 500) and says(_TOO_LONG):
        return Kind.TOO_LONG, ""
    if status in (400, 403) and says(_FILTERED):
        return Kind.FILTERED, ""
    if status in (401, 403) or (status == 400 and says("api[ _]key")):
        return Kind.FATAL, f"Set {KEY_VARIABLE} to a key that may use this model."
    if says(_NO_IMAGES):
        return Kind.FATAL, "Serve a vision model, or add --text-only."
    if says(r"at most \d+ image"):
        return Kind.REJECTED, "Let the server take more images, or lower --k."
    if status in (404, 405, 501) or (status < 500 and says(_NO_MODEL)):
        return Kind.NOT_FOUND, "Check the NAME in openai:NAME, and --base-url (most end in /v1)."
    if status in (502, 503, 529):
        return Kind.AWAY, CHECK_ADDRESS
    return (Kind.FAULT if status >= 500 or status in (408, 409) else Kind.REJECTED), ""


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks us to wait, or 0."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
