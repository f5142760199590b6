"""When to ask again, when to fail one request, and when to stop the run."""

import logging
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from threading import Event, Lock

from icl_eval.backbones.protocol import Failure, Generation, Request
from icl_eval.backbones.server.gate import Gate
from icl_eval.backbones.server.problems import CHECK_ADDRESS, Kind, Problem
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import InputError

# A request that timed out may still be paid for, so it gets the fewest.
TRIES = {Kind.TIMED_OUT: 2, Kind.FAULT: 5, Kind.AWAY: 5, Kind.RATE_LIMITED: 5, Kind.CROWDED: 8}
PASSING = (Kind.AWAY, Kind.RATE_LIMITED, Kind.NOT_FOUND, Kind.CROWDED)
FIRST_DELAY, LONGEST_DELAY = 0.25, 8.0
PATIENCE = 120.0  # Seconds for which a restart or a rate limit is waited out.
LONGEST_RETRY_AFTER = 600.0
FAILURES_IN_A_ROW = 8
# Tells a broken server from a few bad requests, which may be all that a resumed run has left.
PROBE: Messages = [{"role": "user", "content": [{"type": "text", "text": "Say OK."}]}]
log = logging.getLogger(__name__)


class Retrier:
    """Shared by all workers, so a rate limit that one meets pauses them all."""

    def __init__(
        self, send: Callable[[Request], Generation | Problem], url: str, stop: Event, width: int
    ) -> None:
        self._send, self._url, self._stop = send, url, stop
        self._lock, self._gate = Lock(), Gate(width)
        self._paused_until = 0.0
        self._answered_at: float | None = None
        self._reached = False  # The address is right, so silence is worth waiting out.
        self._failures = 0  # Since the last answer.
        self._waiting_for: set[Kind] = set()

    def ask(self, request: Request) -> Generation | Failure | None:
        """None if the run stopped first. Raises InputError if no request can succeed."""
        started, delay = time.monotonic(), FIRST_DELAY
        tries: Counter[Kind] = Counter()
        troubled_since = None
        while self._wait_for_turn():
            outcome = self._try(request)
            if isinstance(outcome, Generation):
                return outcome
            if outcome is None or self._stop.is_set():
                break
            tries[outcome.kind] += 1
            troubled_since = troubled_since or time.monotonic()
            if not self._worth_retrying(outcome, tries[outcome.kind], troubled_since):
                return self._give_up(request, outcome, started)
            self._back_off(outcome, delay * random.uniform(0.75, 1))
            delay = min(2 * delay, LONGEST_DELAY)
        return None

    def _try(self, request: Request) -> Generation | Problem | None:
        with self._gate.enter() as narrow:
            if self._stop.is_set():
                return None
            outcome = self._send(request)
            if isinstance(outcome, Problem) and outcome.kind is Kind.CROWDED:
                narrow()
        if isinstance(outcome, Generation):
            with self._lock:
                self._answered_at, self._failures, self._reached = time.monotonic(), 0, True
        elif outcome.kind is Kind.FATAL or (
            outcome.kind is Kind.NOT_FOUND and self._answered_at is None
        ):
            raise self._fatal(outcome)
        elif outcome.retry_after > LONGEST_RETRY_AFTER:
            raise self._fatal(outcome, f"It asks for a wait of {outcome.retry_after:,.0f} s.")
        elif outcome.status:
            self._reached = True
        return outcome

    def _worth_retrying(self, problem: Problem, tries: int, since: float) -> bool:
        passing = self._reached and problem.kind in PASSING
        if passing and time.monotonic() - since < PATIENCE:
            with self._lock:
                if problem.kind not in self._waiting_for:
                    log.warning("Waiting for %s. %s", self._url, problem.reason)
                self._waiting_for.add(problem.kind)
            return True
        return tries < TRIES.get(problem.kind, 1)

    def _back_off(self, problem: Problem, seconds: float) -> None:
        if problem.kind is Kind.RATE_LIMITED or problem.retry_after:
            with self._lock:
                until = time.monotonic() + max(seconds, problem.retry_after)
                self._paused_until = max(self._paused_until, until)
        else:
            self._stop.wait(seconds)

    def _wait_for_turn(self) -> bool:
        while not self._stop.is_set() and (left := self._paused_until - time.monotonic()) > 0:
            self._stop.wait(left)
        return not self._stop.is_set()

    def _give_up(self, request: Request, problem: Problem, started: float) -> Failure:
        if problem.kind is Kind.TOO_LONG:
            return Failure(id=request.id, reason=problem.reason, too_long=True)
        with self._lock:
            self._failures += 1
            suspect = self._failures >= FAILURES_IN_A_ROW or (
                problem.kind is not Kind.REJECTED and (self._answered_at or 0) < started
            )
        if suspect and self._wait_for_turn() and self._fails_anything(request, problem.kind):
            raise self._fatal(problem, problem.fix or CHECK_ADDRESS)
        return Failure(id=request.id, reason=f"{problem.reason.rstrip('.')}. {problem.fix}".strip())

    def _fails_anything(self, like: Request, kind: Kind) -> bool:
        # With the request's own token cap, since a reasoning model may refuse a small one.
        outcome = self._try(replace(like, messages=PROBE))
        if not isinstance(outcome, Problem):
            return False
        # A rate limit on the probe says nothing about another kind of trouble.
        return outcome.kind is not Kind.RATE_LIMITED or kind is Kind.RATE_LIMITED

    def _fatal(self, problem: Problem, fix: str = "") -> InputError:
        resume = "" if self._answered_at is None else " Running again resumes."
        return InputError(
            f"{self._url}: {problem.reason.rstrip('.')}. {fix or problem.fix}{resume}"
        )
