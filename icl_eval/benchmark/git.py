"""Reads some files of one commit from a git repository, and downloads no others."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from icl_eval.support.errors import InputError

WITHOUT_FILES = ("--filter=blob:none", "--no-tags", "--quiet")


class GitError(InputError):
    """Its message is git's own."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    repository: Path
    commit: str
    blobs: Mapping[str, str]  # By path.
    absent: frozenset[str]  # The blobs that are still on the server.

    def files_in(self, folder: str, suffix: str) -> list[str]:
        inside = (path for path in self.blobs if path.rpartition("/")[0] == folder)
        return sorted(path for path in inside if path.endswith(suffix))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        blobs = [self.blobs[path] for path in paths]
        if absent := [blob for blob in blobs if blob in self.absent]:
            # One request for all. Git would make one for each, and first offer the commit as had.
            unasked = ("-c", "fetch.negotiationAlgorithm=noop")
            _git(self.repository, *unasked, "fetch", *WITHOUT_FILES, "origin", *absent)
        stream = BytesIO(_git(self.repository, "cat-file", "--batch", lines=blobs))
        # Each is a line that ends in its size, then the content and a line break.
        return [stream.read(int(stream.readline().split()[-1]) + 1)[:-1] for _ in blobs]


@contextmanager
def open_snapshot(source: str, commit: str) -> Iterator[Snapshot]:
    """`source` is a URL, or a local clone, which is read where it lies whatever is checked out."""
    if shutil.which("git") is None:
        raise InputError("The benchmark is fetched with git. Install it, and run this again.")
    if (clone := Path(source).expanduser()).is_dir():
        yield _snapshot(clone, commit, is_partial=False)
        return
    with TemporaryDirectory(prefix="icl-eval-") as name:
        scratch = Path(name)
        _git(scratch, "init", "--bare", "--quiet")
        _git(scratch, "config", "gc.auto", "0")  # It would go on in the background.
        _git(scratch, "remote", "add", "--", "origin", source)
        _git(scratch, "fetch", "--depth=1", *WITHOUT_FILES, "--", "origin", commit)
        yield _snapshot(scratch, "FETCH_HEAD", is_partial=True)


def _snapshot(repository: Path, name: str, *, is_partial: bool) -> Snapshot:
    found = _git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    commit = found.decode().strip()
    listing = _git(repository, "ls-tree", "-r", "-z", "--full-tree", commit)
    entries = (each.split("\t", 1) for each in listing.decode(errors="replace").split("\0")[:-1])
    # A server that cannot filter has sent every file already.
    held = (
        _git(repository, "rev-list", "--objects", "--missing=print", commit) if is_partial else b""
    )
    return Snapshot(
        repository=repository,
        commit=commit,
        blobs={path: about.split()[2] for about, path in entries},
        absent=frozenset(line[1:].decode() for line in held.splitlines() if line[:1] == b"?"),
    )


def _git(repository: Path, *arguments: str, lines: Sequence[str] = ()) -> bytes:
    given = "".join(f"{line}\n" for line in lines).encode()
    done = subprocess.run(["git", "-C", repository, *arguments], input=given, capture_output=True)
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout
