"""Settings from YAML files and keywords, checked with errors that a user can act on."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from icl_eval.support.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")


def _as_list(value: Any) -> Any:
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping | type)
    return list(value) if is_several else [value]


def comma_separated(value: Any) -> Any:
    parts = (item.split(",") if isinstance(item, str) else [item] for item in _as_list(value))
    return [part.strip() if isinstance(part, str) else part for each in parts for part in each]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(value for place, value in enumerate(values) if value not in values[:place])


def _as_options(value: Any) -> Any:
    """NAME=VALUE, with the value read as JSON where it can be: 3 is a number."""
    if isinstance(value, Mapping):
        return value
    pairs = [str(text).partition("=") for text in _as_list(value)]
    if not all(name and equals for name, equals, _ in pairs):
        raise ValueError("Write NAME=VALUE")
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise ValueError("A name is given twice")
    return {name.replace("-", "_"): _scalar(text) for name, _, text in pairs}


def _scalar(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


class _NoRepeats(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML lets the last of two equal keys win."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"'{key.value}' is given twice. Keep one; several values go in a list"
                raise yaml.MarkedYAMLError(f"line {key.start_mark.line + 1}: {problem}.")
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
Share = Annotated[float, Field(ge=0, lt=1)]
File = Annotated[Path, AfterValidator(Path.absolute)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
Commas = Annotated[
    tuple[T, ...], BeforeValidator(comma_separated), AfterValidator(_distinct), Field(min_length=1)
]
Options = Annotated[dict[str, Any], BeforeValidator(_as_options)]
ContextParts = Annotated[
    tuple[Any, ...],
    BeforeValidator(lambda value: [part for part in comma_separated(value) if part != "none"]),
]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), Loader=_NoRepeats)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold lines of the form `name: value`.")
    return content


def validated(model: type[Model], values: Mapping[str, Any], where: object) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            known = f" Known: {', '.join(model.model_fields)}." if "." not in name else ""
            raise InputError(f"{where}: '{name}' is not a setting.{known}") from None
        if problem["type"] == "missing":
            raise InputError(f"{where}: '{name}' is missing.") from None
        raise InputError(f"{where}: {name} is {problem['input']!r}. {problem['msg']}.") from None


def require_version(content: Mapping[str, Any], newest: int, path: Path) -> None:
    version = content.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by icl-eval: it has no format_version.")
    if version > newest:
        raise InputError(f"{path} has format {version}, from a newer icl-eval. Upgrade to read it.")
