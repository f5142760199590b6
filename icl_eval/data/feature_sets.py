"""Several sets of features for one dataset, and their names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icl_eval.plugins import is_import, name_of
from icl_eval.support.errors import InputError


def named_sets(features: Any) -> dict[str, Any]:
    """From one set, a list of them, or a mapping from their names. NAME=PATH names one too."""
    given = features if isinstance(features, list | tuple) else [features]
    pairs: list[tuple[str | None, Any]] = []
    for each in given:
        if isinstance(each, Mapping) and all(map(_is_path, each.values())):
            pairs += each.items()
        elif _is_path(each):
            pairs += [split_name(os.fspath(each))] if os.fspath(each) else []
        elif each is not None:
            pairs.append((None, each))
    if len(pairs) == 1:
        return {"": pairs[0][1]}
    # Folders of one name, such as uni/features and conch/features, are told by their parents.
    for depth in (1, 2):
        names = [name or _own_name(source, depth) for name, source in pairs]
        if len(set(names)) == len(names):
            return {name: source for name, (_, source) in zip(names, pairs, strict=True)}
    raise InputError(f"Two sets of features have one name, among {names}. Write NAME=PATH.")


def split_name(text: str) -> tuple[str | None, str]:
    match = re.fullmatch(r"([\w.+-]+)=(.+)", text)
    return (match[1], match[2]) if match and not Path(text).exists() else (None, text)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _own_name(source: Any, depth: int) -> str:
    if not _is_path(source):
        return name_of(source)
    path = Path(source).absolute()
    if is_import(str(source)) and not path.exists():
        return str(source).partition(":")[2]
    return "-".join([*path.parts[-depth:-1], path.stem if path.is_file() else path.name])
