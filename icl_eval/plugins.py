"""Turns a name, a function, an object or `module:attribute` into a part of an experiment.

A built-in part is a line in its kind's table, from its name to its `module:attribute`, so it is
found exactly as a user's is.
"""

import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icl_eval.support.errors import InputError, first_line


class PartError(InputError):
    """A part raised an error or returned nonsense. The message names it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    kind: str  # For messages: 'selector', 'metric'.
    name: str
    target: Any = field(repr=False)
    # Changes whenever its results could. With none, nothing that it made is reused as its own.
    fingerprint: str | None
    spec: str | None  # The text that finds it again; None for an object given in Python.

    def __call__(self, *arguments: Any) -> Any:
        with self.blamed():
            return self.target(*arguments)

    def trait(self, name: str, default: Any = None) -> Any:
        """One of its optional attributes."""
        return getattr(self.target, name, default)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Any error inside the block is reported as this part's."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self.fault(f"raised {type(error).__name__}: {first_line(error)}") from error

    def fault(self, what: str) -> PartError:
        return PartError(f"The {self.kind} '{self.name}' {what.rstrip('.')}.")


@dataclass(frozen=True, slots=True)
class PartKind:
    noun: str
    built_in: Mapping[str, str]  # From a name to its `module:attribute`.
    methods: tuple[str, ...] = ("__call__",)  # A part must have one of these.
    reserved: bool = True  # A run treats some built-in names specially, so no other may take one.

    def find(self, given: Any) -> Part:
        if isinstance(given, Part):
            return given
        spec = given if isinstance(given, str) else None
        if spec is not None and spec not in self.built_in and not is_import(spec):
            names = f"one of {', '.join(self.built_in)}, or " if self.built_in else ""
            raise InputError(
                f"There is no {self.noun} '{spec}'. Give {names}your own as module:attribute."
            )
        target = given if spec is None else import_attribute(self.built_in.get(spec, spec))
        if isinstance(target, type):
            with self._part(target, spec).blamed():
                target = target()
        if not any(callable(getattr(target, method, None)) for method in self.methods):
            needs = " or ".join("a function" if m == "__call__" else f".{m}" for m in self.methods)
            raise InputError(f"{spec or repr(given)} cannot be a {self.noun}, which needs {needs}.")
        part = self._part(target, spec)
        if spec is not None and self.built_in.get(part.name) == spec:
            return self.find(part.name)
        if self.reserved and part.name in self.built_in and spec not in self.built_in:
            raise part.fault("has the name of a built-in one. Rename it, or give it a `name`")
        return part

    def find_all(self, given: Iterable[Any]) -> dict[str, Part]:
        """By name, in the order given."""
        parts: dict[str, Part] = {}
        for part in map(self.find, given):
            first = parts.setdefault(part.name, part)
            if first.target is not part.target and (first.spec is None or first.spec != part.spec):
                raise InputError(f"Two {self.noun}s are called '{part.name}'. Give one a `name`.")
        return parts

    def _part(self, target: Any, spec: str | None) -> Part:
        fingerprint = getattr(target, "fingerprint", None)
        return Part(
            kind=self.noun,
            name=spec if spec is not None and spec in self.built_in else name_of(target),
            target=target,
            fingerprint=None if fingerprint is None else str(fingerprint),
            spec=spec,
        )


def name_of(target: Any) -> str:
    function = getattr(target, "func", target)  # A functools.partial has no name of its own.
    name = getattr(target, "name", None) or getattr(function, "__name__", type(target).__name__)
    return str(name).strip("<>")


def is_import(text: str) -> bool:
    """Has it the form `module:attribute`?"""
    module, colon, attribute = text.partition(":")
    return bool(colon) and all(name.isidentifier() for name in f"{module}.{attribute}".split("."))


def import_attribute(spec: str) -> Any:
    """The object that `module:attribute` names. The working folder is searched too."""
    module, _, attribute = spec.partition(":")
    search_for_parts(Path.cwd())
    try:
        target = importlib.import_module(module.removesuffix(".py"))
        for name in attribute.split("."):
            target = getattr(target, name)
    except Exception as error:
        raise InputError(
            f"Cannot load {spec} ({type(error).__name__}: {first_line(error)}). Give "
            "module:attribute, with the module installed or in the working folder."
        ) from error
    return target


def search_for_parts(folder: Path) -> None:
    """After the installed packages, so that a stray file there cannot replace one."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
