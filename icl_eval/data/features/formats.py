"""One slide's features in .h5, .pt or .npy, as CLAM, TRIDENT, STAMP and HistGen write them."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features import lazyslide
from icl_eval.data.features.store import Origin
from icl_eval.support.errors import CaseError, InputError, first_line, some

SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy", ".zarr")  # Of twins, the earlier one is read.
MAX_FILE_BYTES = 8 * 1024**3  # A million patches of width 2,048.
FEATURE_KEYS = ("features", "feats", "embeddings")
FORMAT_VERSION = 1  # Of the .h5 files that `embed` writes.
# From TRIDENT's and STAMP's names to ours.
_SCALE_NAMES = {
    "magnification": "magnification",
    "target_magnification": "magnification",
    "patch_size": "patch_size",
    "tile_size_px": "patch_size",
    "tile_size_um": "patch_microns",
}
_TRIDENT_FOLDER = re.compile(
    r"(?P<magnification>\d+(\.\d+)?)x_(?P<patch_size>\d+)px_\d+px_overlap/"
    r"(slide_)?features_(?P<encoder>[^/]+)/[^/]+$"
)


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def inspect_file(path: Path) -> Origin | None:
    """What made the file, as far as it says; None if it holds coordinates alone."""
    if lazyslide.is_table(path):
        return {"encoder": path.name.removesuffix("_tiles")} if path.exists() else {}
    origin: dict[str, Any] = {}
    if trident := _TRIDENT_FOLDER.search(path.absolute().as_posix()):
        origin = {"encoder": trident["encoder"]} | _scale(trident.groupdict())
    if not _is_hdf5(path):
        return origin
    import h5py

    try:
        with h5py.File(path, "r") as file:
            key = next((key for key in FEATURE_KEYS if key in file), None)
            if key is None:
                return None if list(file) == ["coords"] else origin
            tiling = file["coords"].attrs if "coords" in file else {}
            attributes = {**tiling, **file.attrs, **file[key].attrs}
    except OSError:
        return origin  # Reading it will fail its case, with the reason.
    attributes = {name: _plain(value) for name, value in attributes.items()}
    if encoder := attributes.get("encoder") or attributes.get("extractor"):
        origin["encoder"] = str(encoder)
    if "format_version" not in attributes or "revision" not in attributes:
        return origin | _scale(attributes)
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer icl-eval. Upgrade to read it.")
    return origin | {name: attributes[name] for name in ("revision", "tile_size", "mpp")}


def _scale(stated: Mapping[str, Any]) -> dict[str, float]:
    """How much tissue a patch shows. One encoder's features at two scales are not comparable."""
    scale = {}
    for name, ours in _SCALE_NAMES.items():
        with suppress(KeyError, TypeError, ValueError):
            number = round(float(stated[name]), 2)
            scale[ours] = int(number) if number.is_integer() else number
    return scale


def read_bag(path: Path) -> NDArray[Any]:
    """Patches x width, in the file's precision. Never runs pickled code."""
    if path.with_name(f"{path.name}.lock").exists():
        raise CaseError(f"{path} is unfinished: a .lock file lies beside it. Extract it again.")
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise CaseError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB for one slide. "
            "Save fewer patches, or save them as float16."
        )
    try:
        if lazyslide.is_table(path):
            bag = lazyslide.read_table(path)
        elif _is_hdf5(path):
            bag = _read_hdf5(path)
        elif path.suffix.lower() == ".npy":
            bag = np.load(path, allow_pickle=False)
        else:
            bag = _read_torch(path)
    except CaseError:
        raise
    except pickle.UnpicklingError as error:
        raise CaseError(
            f"{path} is damaged, or holds objects other than tensors and arrays, which are never "
            "loaded. Save the features alone."
        ) from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise CaseError(
            f"{path} cannot be read ({first_line(error)}). Extract it again."
        ) from error
    return checked_bag(np.asarray(bag), str(path))


def as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # A tensor, told without importing torch.
        values = values.detach().cpu()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
    return np.asarray(values)


def holds_features(bag: NDArray[Any]) -> bool:
    return bag.dtype.kind in "fiu" and (bag.ndim in (1, 2) or (bag.ndim == 3 and len(bag) == 1))


def checked_bag(bag: NDArray[Any], where: str) -> NDArray[Any]:
    if not holds_features(bag):
        raise CaseError(
            f"{where} holds {bag.dtype} of shape {bag.shape}. "
            "Features are numbers: patches x width, or one vector."
        )
    if bag.size == 0:
        raise CaseError(f"{where} holds no patches. Check the slide's tissue detection.")
    if not _is_finite(bag):
        raise CaseError(f"{where} holds values that are not finite. Extract it again.")
    return bag.reshape(-1, bag.shape[-1])


def _is_finite(bag: NDArray[Any]) -> bool:
    if bag.dtype == np.float16:  # NumPy takes 17 times as long as reading the exponent's bits.
        return bool((bag.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    return bool(np.isfinite(bag).all())


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode() if isinstance(value, bytes) else value


def _feature_key(path: Path, container: Any) -> str:
    for key in FEATURE_KEYS:
        if key in container:
            return key
    raise CaseError(
        f"{path} has no 'features' or 'feats' (it has: {some(container)}). "
        "Save the patch features under one of those two names."
    )


def _read_hdf5(path: Path) -> Any:
    import h5py

    with h5py.File(path, "r") as file:
        bag = file[_feature_key(path, file)][()]
        # STAMP 1 appends the features of colour-jittered copies of the patches.
        return bag[~file["augmented"][()].astype(bool)] if "augmented" in file else bag


def _read_torch(path: Path) -> Any:
    import torch

    torch.serialization.add_safe_globals(_array_globals())
    content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(content, dict):
        content = content[_feature_key(path, content)]
    return as_array(content)


def _array_globals() -> list[Any]:
    """What unpickling a NumPy array of floats needs; TRIDENT's .pt files hold those."""
    rebuild = np.empty(0).__reduce__()[0]
    dtypes = [type(np.dtype(name)) for name in ("float16", "float32", "float64")]
    under_numpy_1 = (rebuild, "numpy.core.multiarray._reconstruct")
    return [rebuild, under_numpy_1, np.ndarray, np.dtype, *dtypes]
