"""Turns the errors of loading a model into one line that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError

from icl_eval.support.errors import InputError, install_line
from icl_eval.support.hub import quiet_loading


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        with quiet_loading():
            yield
    except InputError:
        raise
    except (ImportError, OSError, ValueError, RuntimeError, SafetensorError, UserWarning) as error:
        raise InputError(_explanation(name, " ".join(str(error).split()))) from error


def _explanation(name: str, problem: str) -> str:
    if "trust_remote_code" in problem:
        return f"{name} runs its own code. If you trust it, add --trust-remote-code."
    if "torchvision" in problem.lower():
        return f"{name} needs torchvision. {install_line('vision')}"
    return f"{name} cannot be loaded: {problem[:400]}"
