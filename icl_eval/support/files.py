"""Files that are never seen half-written, the cache folder, and digests for cache keys."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from icl_eval.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def cache_folder(kind: str) -> Path:
    """Where recomputable results of one kind live. ICL_EVAL_CACHE moves all of them."""
    root = Path(os.environ.get("ICL_EVAL_CACHE") or user_cache_path("icl-eval")).absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds patients' tissue.
    folder = root / kind
    folder.mkdir(exist_ok=True)
    return folder


def remembered_array(kind: str, key: str, compute: Callable[[], "NDArray[Any]"]) -> "NDArray[Any]":
    """The cached array, or else `compute()`, which is then cached."""
    import numpy as np

    path = cache_folder(kind) / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path))
    array = compute()
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)
    return array


def digest(*values: object) -> str:
    """A stable key for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def stamp(path: Path) -> str:
    """A key that changes when the file does, without reading it. Also of a folder's files."""
    if path.is_dir():
        return digest([stamp(file) for file in walk_files(path)])
    status = path.stat()
    # ctime catches a replacement that kept the size and the modification time.
    return digest(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def content_digest(path: Path) -> str:
    """A key that depends on the bytes alone, so it survives a copy or a move."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def walk_files(root: Path) -> Iterator[Path]:
    """Every file under `root` that is not hidden, in a stable order, through linked folders.

    A .zarr folder is one dataset in thousands of chunks, so it counts as a file.
    """
    seen: set[Path] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        names += [name for name in subfolders if name.lower().endswith(".zarr")]
        subfolders[:] = sorted(n for n in subfolders if not n.startswith(".") and n not in names)
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def find_shipped(folder: str, name: StrPath, suffix: str) -> Path:
    """The shipped template or recipe called `name`, else the user's own file at that path."""
    package = Path(__file__).parents[1]
    # A wheel holds these folders inside the package; a checkout holds them beside it.
    home = package / folder if (package / folder).is_dir() else package.parent / folder
    shipped = {path.stem: path for path in sorted(home.glob(f"*{suffix}"))}
    if str(name) in shipped:
        return shipped[str(name)]
    if Path(name).is_file():
        return Path(name)
    raise InputError(
        f"'{name}' is neither a file nor one of the shipped {suffix} files. "
        f"Give a path, or one of: {', '.join(shipped)}."
    )
