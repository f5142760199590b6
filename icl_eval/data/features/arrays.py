"""One .npz or .pkl file with every slide's features, as NumPy saves them and TITAN publishes."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.formats import FEATURE_KEYS, as_array, checked_bag
from icl_eval.data.features.store import Origin
from icl_eval.data.tables import cell_text
from icl_eval.support.errors import InputError, first_line, some

ID_KEYS = ("ids", "filenames", "slide_ids")
_HOW_TO_WRITE = "Write it as np.savez(path, ids=np.array(ids, dtype=str), features=features)."


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureArrays:
    """A FeatureStore whose keys are ids."""

    path: Path
    rows: Mapping[str, NDArray[Any]]
    origin: Origin = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> Mapping[str, str]:
        return {key: key for key in self.rows}

    def read(self, key: str) -> NDArray[Any]:
        return checked_bag(self.rows[key], f"{self.path}, row '{key}'")

    def stamp(self, key: str) -> str | None:
        return None


def open_arrays(path: Path, choice: str | None) -> FeatureArrays | None:
    if path.suffix.lower() not in (".npz", ".pkl", ".pickle"):
        return None
    if choice is not None:
        raise InputError(f"{path} has no columns to choose from. Leave out '#{choice}'.")
    try:
        ids, features = _ids_and_features(_load(path))
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{path} cannot be read ({first_line(error)}). {_HOW_TO_WRITE}") from error
    rows: dict[str, NDArray[Any]] = {}
    for name, bag in zip(ids, features, strict=True):
        if rows.setdefault(name, bag) is not bag:
            raise InputError(f"{path} has two rows for '{name}'. Keep one row a slide.")
    if not rows:
        raise InputError(f"{path} holds no features.")
    return FeatureArrays(path=path, rows=rows)


def _load(path: Path) -> Any:
    if path.suffix.lower() == ".npz":
        with np.load(path, allow_pickle=False) as file:
            return {key: file[key] if key in (*ID_KEYS, *FEATURE_KEYS) else None for key in file}
    with path.open("rb") as file:
        return _ArrayUnpickler(file).load()


def _ids_and_features(content: Any) -> tuple[list[str], list[NDArray[Any]]]:
    if not isinstance(content, dict):
        raise TypeError(f"it holds a {type(content).__name__}, not a dictionary")
    ids, features = (
        next((content[key] for key in keys if key in content), None)
        for keys in (ID_KEYS, FEATURE_KEYS)
    )
    if ids is None and features is None and all(hasattr(v, "shape") for v in content.values()):
        ids, features = list(content), list(content.values())  # From each id to its features.
    if ids is None or features is None:
        raise ValueError(f"it needs 'ids' and 'features', and has: {some(content)}")
    bags = [as_array(bag) for bag in features]
    if np.ndim(ids) != 1 or len(ids) != len(bags) or any(bag.ndim == 0 for bag in bags):
        raise ValueError(f"its {np.size(ids):,} ids do not each have one row of features")
    return [cell_text(name.decode() if isinstance(name, bytes) else name) for name in ids], bags


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays, tensors and plain containers. A pickle that names anything else is refused."""

    ALLOWED = frozenset(
        {
            *("numpy.ndarray", "numpy.dtype", "numpy._core.numeric._frombuffer"),
            *("numpy._core.multiarray._reconstruct", "numpy._core.multiarray.scalar"),
            *("collections.OrderedDict", "_codecs.encode", "torch._utils._rebuild_tensor_v2"),
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}".replace("numpy.core.", "numpy._core.")  # NumPy 1's name.
        if full_name == "torch.storage._load_from_bytes":
            return _load_storage  # Torch's own would run whatever the inner pickle says.
        if full_name not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it holds {full_name}, and pickled code is never run")
        return super().find_class(full_name.rpartition(".")[0], name)


def _load_storage(data: bytes) -> Any:
    import torch

    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
