"""Makes a command's options from the declared settings."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from icl_eval.experiment.settings import Experiment
from icl_eval.support.documents import validated
from icl_eval.support.errors import InputError

if TYPE_CHECKING:
    from icl_eval.data.dataset import Dataset

DATASET_SETTINGS = ("slides", "features", "splits", "seed")
Command = Callable[..., None]
MODEL_HELP = Experiment.about()["model"].help
Reports = Annotated[Path, typer.Argument(help=Experiment.about()["reports"].help)]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, show_default=False)


Details = Annotated[bool, flag("--details", "Also print the paired tests and every other table.")]


def given(values: dict[str, Any], *skip: str) -> dict[str, Any]:
    """The options that the user gave, from a command's `locals()`."""
    own = {name: value for name, value in values.items() if name not in (*skip, "settings")}
    return {**{n: v for n, v in own.items() if v is not None}, **values.get("settings", {})}


def dataset(reports: Path, settings: dict[str, Any], **more: Any) -> "Dataset":
    """Load it, taking its own settings out of `settings`."""
    from icl_eval.data.dataset import load_dataset

    own = {name: settings.pop(name) for name in DATASET_SETTINGS if name in settings}
    return load_dataset(reports, **own, **more)


def command(
    group: typer.Typer, *names: str, repeatable: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add a command. Those of the settings `names` that are given reach its `**settings`."""

    def add(function: Command) -> Command:
        @wraps(function)
        def checked(**arguments: Any) -> None:
            typed = {name: value for name in names if (value := arguments.pop(name)) is not None}
            settings = validated(Experiment, typed, "Options")
            function(**arguments, **{name: getattr(settings, name) for name in typed})

        own = inspect.signature(function).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        parameters += [_parameter(name, name in repeatable) for name in names]
        checked.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        checked.__annotations__ = {each.name: each.annotation for each in parameters}
        group.command(cls=_NoRepeats)(checked)
        return function

    return add


def _parameter(name: str, repeatable: bool) -> inspect.Parameter:
    about, spelled = Experiment.about()[name], f"--{name.replace('_', '-')}"
    several = about.several and repeatable
    default = Experiment.shown_default(name)
    text = about.help + (f" Default: {default}." if default else "") + " Repeatable." * several
    kind = (list[str] if several else str) if about.metavar else bool
    declared = option(about.metavar, text, spelled) if about.metavar else flag(spelled, text)
    annotation: Any = Annotated[kind | None, declared]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


class _NoRepeats(TyperCommand):
    """Otherwise the last of two values would win, in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        order = self.make_parser(ctx).parse_args(args=list(args))[2]
        for parameter, times in Counter(order).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                raise InputError(f"{parameter.opts[0]} is given {times} times. It takes one value.")
        return super().parse_args(ctx, args)
