"""A folder of feature files, one a slide, all from one encoder."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.formats import SUFFIXES, inspect_file, is_feature_file, read_bag
from icl_eval.data.features.lazyslide import feature_table
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.support.errors import InputError
from icl_eval.support.files import stamp, walk_files

CLAM_FOLDERS = {"h5_files", "pt_files"}


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureFolder:
    """A FeatureStore whose keys are paths."""

    names: Mapping[str, str]
    origin: Origin

    def read(self, key: str) -> NDArray[Any]:
        return read_bag(Path(key))

    def stamp(self, key: str) -> str | None:
        return stamp(Path(key)) if Path(key).exists() else None


def open_folder(root: Path, table: str | None = None) -> FeatureFolder:
    """`table` chooses among the tables of LazySlide's stores."""
    files = [root] if is_feature_file(root) else list(filter(is_feature_file, walk_files(root)))
    keys = {f: feature_table(f, table) if f.suffix.lower() == ".zarr" else f for f in files}
    origins = {f: origin for f in files if (origin := inspect_file(keys[f])) is not None}
    if not origins:
        raise InputError(
            f"{root} holds no .h5, .pt or .npy features (files of coordinates alone do not count). "
            "Point --features at the extracted features, or at the table or .npz file itself."
        )
    origin = _one_origin(origins)
    return FeatureFolder(
        names={str(keys[file]): file.stem for file in _without_twins(origins, keys)}, origin=origin
    )


def _one_origin(origins: Mapping[Path, Origin]) -> Origin:
    first = max(origins, key=lambda path: len(origins[path]))
    for path, origin in origins.items():
        if origins_conflict(origin, origins[first]):
            raise InputError(
                f"Features of two encoders: {first} is from {describe_origin(origins[first])}, and "
                f"{path} from {describe_origin(origin)}. Point --features at one encoder's folder."
            )
    return origins[first]


def _without_twins(paths: Mapping[Path, Origin], keys: Mapping[Path, Path]) -> list[Path]:
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(paths, key=lambda path: SUFFIXES.index(path.suffix.lower())):
        by_name[path.stem].append(path)
    twin_folders: set[tuple[Path, Path]] = set()
    for first, *others in by_name.values():
        for other in others:
            if (first.parent, other.parent) not in twin_folders and not _are_twins(
                keys[first], keys[other]
            ):
                raise InputError(
                    f"{first.parent} and {other.parent} hold different features for "
                    f"'{first.stem}', as two encoders would. Point --features at one of them."
                )
            twin_folders.add((first.parent, other.parent))
    return sorted(first for first, *_ in by_name.values())


def _are_twins(a: Path, b: Path) -> bool:
    siblings = a.parent.parent == b.parent.parent
    if a.parent == b.parent or (siblings and {a.parent.name, b.parent.name} == CLAM_FOLDERS):
        return True
    return np.array_equal(read_bag(a), read_bag(b))
