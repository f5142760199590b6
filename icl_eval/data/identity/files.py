"""Finds slide files that are one file: by another path, a link or a copy."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path

BLOCK = 16_384
SMALLEST_IMAGE = 64  # Bytes. Anything smaller is a placeholder, and those are all alike.
# The pixels lie in other files, so a copy of such a slide is told by its features.
SEVERAL_FILES = (".dcm", ".mrxs", ".vms", ".vmu")


def originals(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each path, one that stands for all its copies. Only files of equal size are read."""
    found = {path: path.resolve() for path in paths}
    whole = [path for path in set(found.values()) if path.suffix.lower() not in SEVERAL_FILES]
    groups = [sorted(whole)]
    for test in (_size, partial(_sample, blocks=4), partial(_sample, blocks=256)):
        groups = [alike for group in groups for alike in _alike(group, test)]
    first = {path: group[0] for group in groups for path in group}
    return {path: first.get(real, real) for path, real in found.items()}


def _alike(paths: list[Path], test: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        try:
            groups[test(path)].append(path)
        except OSError:  # Its case fails, by name, when the slide is opened.
            continue
    return [group for result, group in groups.items() if result and len(group) > 1]


def _size(path: Path) -> int | None:
    return size if (size := path.stat().st_size) >= SMALLEST_IMAGE else None


def _sample(path: Path, blocks: int) -> bytes:
    """A digest of blocks spread evenly from the first byte to the last."""
    last = max(path.stat().st_size - BLOCK, 0)
    blocks = min(blocks, last // BLOCK + 2)
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for number in range(blocks):
            file.seek(last * number // (blocks - 1))
            digest.update(file.read(BLOCK))
    return digest.digest()
