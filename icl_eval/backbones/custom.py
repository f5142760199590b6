"""A user's own backbone: an object with `generate`, or a function from messages to text."""

import copy
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from icl_eval.backbones.protocol import Backbone, Failure, Generation, Model, ModelOptions, Request
from icl_eval.plugins import name_of
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import digest

Custom = Backbone | Callable[[Messages], str]
SAMPLING = ("temperature", "seed")  # A function gets those that it has a parameter for.
log = logging.getLogger(__name__)


class CustomModel(Model):
    def __init__(self, target: Any, options: ModelOptions, *, name: str | None = None) -> None:
        own = dict(options.model_option)
        if isinstance(target, type):
            _require_options(target, (), own)
            target, own = target(**own), {}
        if hasattr(target, "generation_config") or not (
            callable(target) or hasattr(target, "generate")
        ):
            raise InputError(
                f"A {type(target).__name__} cannot be a model here. Give a hub id or folder, a "
                "function from messages to text, or an object with generate(requests)."
            )
        self._target, self.name = target, name or name_of(target)
        self.sees_images = getattr(target, "sees_images", True) and not options.text_only
        self._options = dict(options.model_option)
        if not hasattr(target, "generate"):
            if own:
                _require_options(target, ([],), own)
            self._function = partial(target, **own)
            self._sampling = [each for each in SAMPLING if _takes(target, each)]
            self.samples = "temperature" in self._sampling
        elif own:
            raise InputError(
                f"{self.name} is an object, so it takes no --model-option. Give its class instead."
            )
        if (fingerprint := getattr(target, "fingerprint", None)) is not None:
            # With the name, two unrelated backbones that both say 'v1' never share answers.
            self.fingerprint = digest(self.name, fingerprint, *filter(None, [self._options]))

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        if not hasattr(self._target, "generate"):
            yield from map(self._call, requests)
            return
        requests = list(requests)
        unanswered = {request.id: None for request in requests}
        try:
            for result in self._from_object(requests):
                unanswered.pop(result.id, None)
                yield result
        except InputError:
            raise
        except Exception as error:  # What it had answered is kept; the rest is asked again later.
            log.exception("%s stopped with an error.", self.name)
            yield from (_failure(id_, error) for id_ in unanswered)

    def _from_object(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        for result in self._target.generate(requests):
            if not isinstance(result, Generation | Failure):
                raise InputError(
                    f"{self.name}.generate yielded a {type(result).__name__}. Yield "
                    "icl_eval.Generation(id=request.id, text=...) or icl_eval.Failure."
                )
            yield _checked(result) if isinstance(result, Generation) else result

    def close(self) -> None:
        getattr(self._target, "close", lambda: None)()

    def release(self) -> None:
        """A user's `close` is called once, at the end, so it need not load again."""

    def _call(self, request: Request) -> Generation | Failure:
        sampling = {name: getattr(request, name) for name in self._sampling if request.temperature}
        try:
            text = self._function(copy.deepcopy(request.messages), **sampling)
        except Exception as error:  # One bad case does not stop the others.
            return _failure(request.id, error)
        return _checked(Generation(id=request.id, text=text))


def _require_options(target: Any, first: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    try:
        inspect.signature(target).bind(*first, **options)
    except TypeError as error:
        raise InputError(f"{name_of(target)}: {error}. Check --model-option NAME=VALUE.") from error


def _takes(function: Any, name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions state none.
        return False


def _failure(id_: str, error: Exception) -> Failure:
    return Failure(id=id_, reason=f"{type(error).__name__}: {first_line(error)}")


def _checked(generation: Generation) -> Generation | Failure:
    text: object = generation.text
    if isinstance(text, str):
        return generation
    return Failure(id=generation.id, reason=f"The model returned {type(text).__name__}, not text.")
