"""A user's own backbone: an object with `generate`, or a function from messages to text."""

import copy
import importlib
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from icl_eval.backbones.protocol import Backbone, Failure, Generation, Model, Request
from icl_eval.prompting.messages import Messages
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import digest

Custom = Backbone | Callable[[Messages], str]
log = logging.getLogger(__name__)


class CustomModel(Model):
    def __init__(self, target: Any, *, name: str | None = None) -> None:
        if isinstance(target, type):
            target = target()
        if hasattr(target, "generation_config") or not (
            callable(target) or hasattr(target, "generate")
        ):
            raise InputError(
                f"A {type(target).__name__} cannot be a model here. Give a hub id or folder, a "
                "function from messages to text, or an object with generate(requests)."
            )
        self._target = target
        own_name = getattr(target, "name", getattr(target, "__name__", type(target).__name__))
        self.name = name or str(own_name)
        self.sees_images = getattr(target, "sees_images", True)
        if (fingerprint := getattr(target, "fingerprint", None)) is not None:
            # With the name, two unrelated backbones that both say 'v1' never share answers.
            self.fingerprint = digest(self.name, fingerprint)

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
        except (
            Exception
        ) as error:  # What it had answered is kept; the rest is asked again next time.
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

    def _call(self, request: Request) -> Generation | Failure:
        try:
            text = self._target(copy.deepcopy(request.messages))
        except Exception as error:  # One bad case does not stop the others.
            return _failure(request.id, error)
        return _checked(Generation(id=request.id, text=text))


def import_attribute(spec: str) -> Any:
    """The object that `module:attribute` names. The working folder is searched too."""
    module, _, attribute = spec.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        target = importlib.import_module(module.removesuffix(".py"))
        for name in attribute.split("."):
            target = getattr(target, name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"--model {spec}: {first_line(error)}. Give module:attribute, with the module "
            "installed or in the working folder."
        ) from error
    return target


def _failure(id_: str, error: Exception) -> Failure:
    return Failure(id=id_, reason=f"{type(error).__name__}: {first_line(error)}")


def _checked(generation: Generation) -> Generation | Failure:
    text: object = generation.text
    if isinstance(text, str):
        return generation
    return Failure(id=generation.id, reason=f"The model returned {type(text).__name__}, not text.")
