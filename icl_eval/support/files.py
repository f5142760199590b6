"""Files that are never seen half-written, the cache folder, and digests for cache keys."""

import atexit
import filecmp
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from icl_eval.support.errors import InputError
from icl_eval.support.processes import processes

if TYPE_CHECKING:
    from numpy.typing import NDArray

StrPath = str | os.PathLike[str]
MOVE_THE_CACHE = "Set ICL_EVAL_CACHE to a folder that can be written, and has room."

_as_json = json.JSONEncoder(sort_keys=True, default=str).encode
_one_stand_in = threading.Lock()
log = logging.getLogger(__name__)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A failed write comes out as an OSError that names `path`. A full disk's names no file."""
    try:
        yield
    except Exception as error:
        # safetensors has an error of its own, which quotes the system's number.
        quoted = re.search(r"\(os error (\d+)\)", str(error))
        number = int(quoted[1]) if quoted else getattr(error, "errno", None)
        if number is None:
            raise
        raise OSError(number, os.strerror(number), str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            # A file that would not change is left alone, with its time.
            if not (path.is_file() and filecmp.cmp(scratch, path, shallow=False)):
                scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def cache_root() -> Path:
    return Path(os.environ.get("ICL_EVAL_CACHE") or user_cache_path("icl-eval")).absolute()


def cache_folder(kind: str) -> Path:
    """Where recomputable results of one kind live. It can always be written."""
    folder = cache_root() / kind
    with suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds patients' tissue.
        folder.mkdir(exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    with _one_stand_in:
        stand_in = _temporary_cache(folder.parent) / kind
        if not stand_in.exists():
            stand_in.mkdir()
            with suppress(OSError):  # What the cache holds already is still of use.
                for file in filter(Path.is_file, folder.iterdir()):
                    (stand_in / file.name).symlink_to(file)
    return stand_in


@cache
def _temporary_cache(root: Path) -> Path:
    problem = f"The cache, {root}, cannot be written"
    if processes().count > 1:
        raise InputError(f"{problem}, and several processes need it. {MOVE_THE_CACHE}")
    log.warning("%s, so a later job will not reuse this one's work. %s", problem, MOVE_THE_CACHE)
    folder = tempfile.mkdtemp(prefix="icl-eval-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def remembered_array(kind: str, key: str, compute: Callable[[], "NDArray[Any]"]) -> "NDArray[Any]":
    """The cached array, or else `compute()`, which is then cached."""
    import numpy as np

    path = cache_folder(kind) / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path))
    array = compute()
    # A full cache costs time, not results.
    with suppress(OSError), replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)
    return array


def digest(*values: object) -> str:
    """A stable key for JSON-like values."""
    return hashlib.sha256(_as_json(values).encode()).hexdigest()[:32]


def long_digest(items: Iterable[object], *values: object) -> str:
    """`digest(list(items), *values)`, without a copy of all their text in memory."""
    hasher, rest, comma = hashlib.sha256(b"[["), iter(items), ""
    while some := list(islice(rest, 256)):
        hasher.update((comma + _as_json(some)[1:-1]).encode())
        comma = ", "
    hasher.update(_as_json(([], *values)).removeprefix("[[").encode())
    return hasher.hexdigest()[:32]


def stamp(path: Path) -> str:
    """A key that changes when the file does, without reading it. Also of a folder's files."""
    status = path.stat()
    if S_ISDIR(status.st_mode):
        return digest([stamp(file) for file in walk_files(path)])
    # ctime catches a replacement that kept the size and the modification time.
    return digest(os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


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
        real = (here := Path(folder)).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        names += [name for name in subfolders if name.lower().endswith(".zarr")]
        subfolders[:] = sorted(n for n in subfolders if not n.startswith(".") and n not in names)
        yield from (here / name for name in sorted(names) if not name.startswith("."))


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
