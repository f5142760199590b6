"""A folder of feature files, one a slide, all from one encoder."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.formats import SUFFIXES, inspect_file, is_feature_file, read_bag
from icl_eval.data.features.lazyslide import feature_table
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import stamp, walk_files

CLAM_FOLDERS = {"h5_files", "pt_files"}


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureFolder:
    """A FeatureStore whose keys are paths."""

    names: Mapping[str, str]
    origin: Origin

    @property
    def notes(self) -> tuple[str, ...]:
        """Files that name no encoder cannot tell two cohorts' folders from two encoders'."""
        folders = sorted(map(Path, set(map(os.path.dirname, self.names))))
        if "encoder" in self.origin or len(folders) < 2:
            return ()
        return (
            f"Features come from {len(folders)} folders ({some((f.name for f in folders), 3)}), "
            "and their files name no encoder. Make sure that one encoder made them all.",
        )

    def read(self, key: str) -> NDArray[Any]:
        return read_bag(Path(key))

    def stamp(self, key: str) -> str | None:
        return stamp(path) if (path := Path(key)).exists() else None


def open_folder(root: Path, table: str | None) -> FeatureFolder | None:
    """`table` chooses among the tables of LazySlide's stores."""
    if not (root.is_dir() or is_feature_file(root)):
        return None
    files = [root] if is_feature_file(root) else list(filter(is_feature_file, walk_files(root)))
    keys = {f: feature_table(f, table) if f.suffix.lower() == ".zarr" else f for f in files}
    origins = {f: origin for f in files if (origin := inspect_file(keys[f])) is not None}
    if not origins:
        raise InputError(
            f"{root} holds no .h5, .pt or .npy features (files of coordinates alone do not count). "
            "Point --features at the extracted features, or at a table, .npz or .pkl file itself."
        )
    origin = _one_origin(origins)
    return FeatureFolder(
        names={str(keys[file]): file.stem for file in _without_twins(origins, keys)}, origin=origin
    )


def _one_origin(origins: Mapping[Path, Origin]) -> Origin:
    examples = {tuple(origin.items()): path for path, origin in reversed([*origins.items()])}
    for a, b in combinations(sorted(examples.values()), 2):
        if origins_conflict(origins[a], origins[b]):
            raise InputError(
                f"Features of two encoders or magnifications: {a} is from "
                f"{describe_origin(origins[a])}, and {b} from {describe_origin(origins[b])}. "
                "Point --features at the folder of one."
            )
    return max(origins.values(), key=len)


def _without_twins(paths: Mapping[Path, Origin], keys: Mapping[Path, Path]) -> list[Path]:
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(paths, key=lambda path: SUFFIXES.index(path.suffix.lower())):
        by_name[path.stem].append(path)
    twin_folders: set[tuple[Path, Path]] = set()

    def differs(first: Path, other: Path) -> bool:
        folders = first.parent, other.parent
        if folders in twin_folders or _are_twins(keys[first], keys[other]):
            twin_folders.add(folders)
        return folders not in twin_folders

    kept = []
    for files in by_name.values():
        first = files[0]
        if (other := next((file for file in files[1:] if differs(first, file)), None)) is None:
            kept.append(first)
        elif all("revision" in paths[file] for file in files):
            kept += files  # `embed` wrote them with one encoder, for slides of one name.
        else:
            raise InputError(
                f"{first.parent} and {other.parent} hold different features for "
                f"'{first.stem}', as two encoders would. Point --features at one of them."
            )
    return sorted(kept)


def _are_twins(a: Path, b: Path) -> bool:
    siblings = a.parent.parent == b.parent.parent
    if a.parent == b.parent or (siblings and {a.parent.name, b.parent.name} == CLAM_FOLDERS):
        return True
    return np.array_equal(read_bag(a), read_bag(b))
