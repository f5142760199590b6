"""Opens the features that `--features` names: files in a known form, or a user's own store."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from icl_eval.data.features.custom import CustomStore
from icl_eval.data.features.store import FeatureStore
from icl_eval.plugins import PartKind, is_import, name_of
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

# A built-in one is given a path and what follows its #, and returns a FeatureStore, or None if
# the path is not its kind. They are asked in this order.
STORES = PartKind(
    "feature store",
    {
        "feature folder": "icl_eval.data.features.folder:open_folder",
        "feature arrays": "icl_eval.data.features.arrays:open_arrays",
        "feature table": "icl_eval.data.features.table:open_table",
    },
    methods=("__call__", "read"),
)


class Reader(Protocol):
    def read(self, name: str, /) -> Any: ...


FeatureSource = StrPath | Callable[[str], Any] | Reader


def open_features(given: FeatureSource) -> FeatureStore:
    path = _as_path(given)
    if path is None:
        return CustomStore.of(STORES.find(_as_part(given)))
    path, choice = _with_choice(path)
    stores = (STORES.find(name).target(path, choice) for name in STORES.built_in)
    store: FeatureStore = next(store for store in stores if store is not None)
    return store


def describe_features(given: FeatureSource) -> Path | str:
    """An absolute path; 'module:attribute'; or '<name>', for a store given in Python."""
    if path := _as_path(given):
        return path
    part = _as_part(given)
    return part if isinstance(part, str) else f"<{name_of(part)}>"


def _as_path(given: FeatureSource) -> Path | None:
    if not isinstance(given, str | os.PathLike):
        return None
    path = Path(given)
    # C:features is a path on Windows.
    is_store = is_import(str(path)) and not path.drive and not path.exists()
    return None if is_store else path.absolute()


def _as_part(given: FeatureSource) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def _with_choice(path: Path) -> tuple[Path, str | None]:
    """PATH#CHOICE, where either may itself hold a #."""
    if path.exists():
        return path, None
    text = str(path)
    for place in reversed(range(len(text))):
        if text[place] == "#" and text[place - 1] != os.sep and Path(text[:place]).exists():
            return Path(text[:place]), text[place + 1 :]
    if path.name.startswith("<") and path.name.endswith(">"):
        raise InputError(
            f"The feature store {path.name} was given in Python, so it cannot be found again. "
            "Give it as module:attribute."
        )
    raise InputError(f"{path} does not exist. Check the path of the features.")
