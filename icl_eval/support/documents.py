"""Settings from YAML files and keywords, checked with errors that a user can act on."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from icl_eval.support.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def comma_separated(value: Any) -> Any:
    parts = (item.split(",") if isinstance(item, str) else [item] for item in _as_list(value))
    return [part.strip() if isinstance(part, str) else part for each in parts for part in each]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
Share = Annotated[float, Field(ge=0, lt=1)]
File = Annotated[Path, AfterValidator(Path.absolute)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
Commas = Annotated[
    tuple[T, ...], BeforeValidator(comma_separated), AfterValidator(_distinct), Field(min_length=1)
]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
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
