"""Keeps two jobs out of one output folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from icl_eval.support.errors import InputError
from icl_eval.support.processes import processes


@contextmanager
def claim_folder(path: Path) -> Iterator[Path]:
    """The system releases the lock when a process dies, so a killed job can be run again."""
    if path.is_file():
        raise InputError(f"{path} is a file. Give --out a folder.")
    lock = FileLock(path / ".lock", blocking=False)
    is_new, busy = not path.exists(), False
    if processes().is_main:
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            busy = True
    if any(processes().gather([busy])):
        raise InputError(f"Another run is using {path}. Wait for it, or give another --out.")
    try:
        yield path
    finally:
        if lock.is_locked and is_new and {each.name for each in path.iterdir()} <= {".lock"}:
            with suppress(OSError):  # A job refused at the start leaves nothing behind.
                (path / ".lock").unlink(missing_ok=True)
                path.rmdir()
        lock.release()
    processes().wait()  # No process goes on to read the folder while another still writes to it.
