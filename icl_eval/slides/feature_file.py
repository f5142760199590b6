"""The .h5 file that holds one slide's features."""

import io
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from icl_eval.support.files import replacing

BLOCK_ROWS = 256
Header = dict[str, str | int | float]


def write_features(
    path: Path,
    rows: Iterator[NDArray[np.float32]],
    *,
    coords: NDArray[np.int64],
    header: Mapping[str, object],
) -> None:
    """Write one row for each of `coords`. An error leaves no file."""
    content = io.BytesIO()  # HDF5 crashes the process if a disk fills under it.
    with h5py.File(content, "w") as file:
        file.attrs.update(header)
        file["coords"] = coords
        written = 0
        while block := list(itertools.islice(rows, BLOCK_ROWS)):
            features = file.require_dataset("features", (len(coords), len(block[0])), np.float32)
            features[written : written + len(block)] = block
            written += len(block)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def read_header(path: Path) -> Header | None:
    """The file's attributes, or None if it is absent or cut short."""
    try:
        # Files are replaced, never changed, and shared file systems often refuse HDF5's locks.
        with h5py.File(path, "r", locking=False) as file:
            return {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    except OSError:
        return None


def read_coords(path: Path) -> NDArray[np.int64]:
    with h5py.File(path, "r", locking=False) as file:
        return np.asarray(file["coords"])
