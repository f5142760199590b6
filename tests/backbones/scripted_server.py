"""A chat completions server on loopback that misbehaves on request."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from icl_eval.support.files import digest


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    number: int
    path: str
    headers: dict
    body: dict
    time: float

    @property
    def prompt(self):
        return digest(self.body["messages"])

    @property
    def last(self):
        return self.body["messages"][-1]["content"]


def completion(content, finish="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 3}})


def error(status, message, headers=None):
    return Reply({"error": {"message": message}}, status, headers or {})


HANG_UP = Reply(None)


class ScriptedServer:
    """`script(call)` returns a Reply, or None for a good answer that names its prompt."""

    def __init__(self):
        self.script = lambda call: None
        self.calls, self.answered = [], []
        self.port = 0
        self._lock = threading.Lock()
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    respond(self)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._http = Server(("127.0.0.1", self.port), Handler)
        self.port = self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def _respond(self, http):
        body = json.loads(http.rfile.read(int(http.headers["Content-Length"])))
        with self._lock:
            call = Call(len(self.calls), http.path, http.headers, body, time.monotonic())
            self.calls.append(call)
        reply = self.script(call)
        if reply is HANG_UP:
            return
        if reply is None:
            self.answered.append(call.prompt)
            reply = completion(f"Report {call.prompt}")
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        http.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **reply.headers}
        for name, value in headers.items():
            http.send_header(name, value)
        http.end_headers()
        http.wfile.write(data)
