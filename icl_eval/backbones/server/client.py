"""One try at one request, through the openai client."""

import json
import logging
import re
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

import httpx2
import openai

from icl_eval.backbones.protocol import Generation, ModelOptions, Request
from icl_eval.backbones.server.endpoint import SHORTEST_DISTINCT_SECRET, Endpoint
from icl_eval.backbones.server.problems import CHECK_ADDRESS, Kind, Problem, classify, retry_after
from icl_eval.backbones.server.replies import read_reply
from icl_eval.backbones.server.wire import CONTROL_TOKEN, Dialect, request_body
from icl_eval.prompting.messages import defused
from icl_eval.support.errors import first_line

CONNECT_SECONDS = 5
LONGEST_QUOTE = 300
# Ollama writes '[img-0]' for an image, and a model without vision gets that text in its place.
OLLAMA, OLLAMA_MARK_TOKENS = b'"fp_ollama"', 15
_REFUSES_FIELD = "unsupported|not support|deprecated|unknown name|extra_forbidden"
log = logging.getLogger(__name__)


class Client:
    def __init__(self, endpoint: Endpoint, dialect: Dialect, options: ModelOptions) -> None:
        self._endpoint, self._dialect, self._timeout = endpoint, dialect, options.timeout
        self._lock = Lock()
        self._openai = openai.OpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key or "none",  # The client insists on one.
            max_retries=0,  # Its retries pause one thread only, and cannot be interrupted.
            timeout=httpx2.Timeout(options.timeout, connect=CONNECT_SECONDS),
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                # A proxy from the environment could read plain http; https only tunnels through.
                trust_env=endpoint.url.startswith("https:"),
                limits=httpx2.Limits(max_connections=None),
            ),
        )
        self._create = self._openai.chat.completions.with_raw_response.create

    def close(self) -> None:
        self._openai.close()

    def send(self, request: Request) -> Generation | Problem:
        shown = replace(request, messages=defused(request.messages, CONTROL_TOKEN))
        try:
            body = request_body(shown, self._dialect)
        except OSError as error:
            return Problem(Kind.REJECTED, f"An image could not be read: {first_line(error)}")
        try:
            reply = self._create(model=self._endpoint.model, **body).http_response
        except openai.APIConnectionError as error:
            return self._connection_problem(error)
        except openai.APIStatusError as error:
            problem = self._status_problem(error.response)
            if problem.kind is Kind.REJECTED and self._adapt(body, error.response.text):
                return self.send(request)
            if problem.kind is Kind.FILTERED:
                return Generation(id=shown.id, text="", finish="refusal", messages=shown.messages)
            if problem.kind is Kind.NO_ROOM_TO_ANSWER:
                return Generation(id=shown.id, text="", finish="length", messages=shown.messages)
            return problem
        if OLLAMA in reply.content:
            self._dialect.image_mark_tokens = OLLAMA_MARK_TOKENS
        if (answer := read_reply(shown, reply.content)) is None:
            return Problem(Kind.REJECTED, f"Malformed reply: {self._quote(_words(reply))}")
        if isinstance(answer, Problem):
            return answer
        hide = partial(self._endpoint.hide, shortest=SHORTEST_DISTINCT_SECRET)
        thoughts = answer.thoughts and hide(answer.thoughts)
        return replace(answer, text=hide(answer.text), thoughts=thoughts)

    def _connection_problem(self, error: openai.APIConnectionError) -> Problem:
        cause = error.__cause__ or error
        if isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout):
            return Problem(
                Kind.TIMED_OUT,
                f"No reply within {self._timeout:g} s",
                "Raise --timeout, or lower --concurrency.",
            )
        return Problem(Kind.AWAY, f"No connection: {self._quote(first_line(cause))}", CHECK_ADDRESS)

    def _status_problem(self, reply: httpx2.Response) -> Problem:
        status = reply.status_code
        kind, fix = classify(status, reply.text)
        # Replies to a wrong key often quote a piece of it, which `hide` would not recognise.
        said = "the key was not accepted" if status == 401 else self._quote(_words(reply))
        return Problem(kind, f"HTTP {status}: {said}", fix, status, retry_after(reply.headers))

    def _adapt(self, sent: dict[str, Any], said: str) -> bool:
        """Stop sending a field that the server refused by name. True if there was one."""
        if not re.search(_REFUSES_FIELD, said, re.IGNORECASE):
            return False
        if "max_tokens" in sent and "max_completion_tokens" in said:
            self._dialect.cap_field = "max_completion_tokens"
            return True
        # A name that is followed by its value is only an echo of the request.
        named = {field for field in sent if re.search(rf'\b{field}\b(?!\\?": ?\d)', said)}
        if "seed" in named:
            with self._lock:
                if self._dialect.takes_seed:
                    log.warning(
                        "%s refuses a seed, so a new run will sample other text.",
                        self._endpoint.model,
                    )
                self._dialect.takes_seed = False
            return True
        if "temperature" in named:
            with self._lock:
                if self._dialect.refused_temperature is None:
                    log.warning(
                        "%s refuses temperature %g, so its answers are sampled at its own "
                        "temperature, not greedy.",
                        self._endpoint.model,
                        sent["temperature"],
                    )
                    self._dialect.refused_temperature = sent["temperature"]
            return True
        return False

    def _quote(self, text: str) -> str:
        return " ".join(self._endpoint.hide(text).split())[:LONGEST_QUOTE] or "(empty)"


def _words(reply: httpx2.Response) -> str:
    """The message in a reply, with JSON's escapes undone so that a secret in it can be found."""
    try:
        found = json.loads(reply.text)
    except ValueError:
        return reply.text.replace("\\/", "/")
    for name in ("error", "detail", "message"):
        if isinstance(found, dict):
            found = found.get(name) or found
    return str(found)
