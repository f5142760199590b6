"""`openai:NAME`: a model behind an OpenAI-compatible server."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from importlib.util import find_spec
from threading import Event
from typing import Any

from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions, Request
from icl_eval.backbones.server.audit import Audit, Findings
from icl_eval.backbones.server.endpoint import Endpoint
from icl_eval.backbones.server.lanes import Lanes
from icl_eval.backbones.server.retries import Retrier
from icl_eval.backbones.server.wire import Dialect
from icl_eval.backbones.server.workers import run_lanes
from icl_eval.support.errors import InputError, install_line
from icl_eval.support.files import digest


class ServerModel(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        if not name.strip():
            raise InputError("Give the server's name for the model: --model openai:NAME.")
        self.name = f"openai:{name}"
        self._endpoint = Endpoint.of(name, options.base_url)
        if find_spec("openai") is None:
            raise InputError(f"{self.name} needs an extra. {install_line('server')}")
        self.fingerprint = digest(self._endpoint.url, self.name, "greedy")
        self.sees_images = not options.text_only
        self._options = options
        self._dialect, self._findings = Dialect(), Findings()

    @property
    def details(self) -> Mapping[str, Any]:
        refused = self._dialect.refused_temperature
        decoding = f"sampled: temperature {refused or 0:g} is refused"
        sampled = {} if refused is None else {"decoding": decoding}
        return {"base_url": self._endpoint.url, **sampled, **self._findings.notes}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        from icl_eval.backbones.server.client import Client  # openai takes a second to import.

        stop, batch, concurrency = Event(), list(requests), self._options.concurrency
        with closing(Client(self._endpoint, self._dialect, self._options)) as client:
            retrier = Retrier(client.send, self._endpoint.url, stop, concurrency)
            audit = Audit(retrier.ask, self._findings, self._dialect, self.name)
            audit.survey(batch)
            yield from run_lanes(Lanes(batch), audit.ask, concurrency, stop)
