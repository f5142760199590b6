"""Finds the slides under a folder, and knows which files make up one slide."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from icl_eval.support.errors import InputError
from icl_eval.support.files import digest, stamp, walk_files

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
SLIDE_SUFFIXES = IMAGE_SUFFIXES | {
    *(".avs", ".bif", ".btf", ".czi", ".dcm", ".mrxs", ".ndpi"),
    *(".qptiff", ".scn", ".svs", ".svslide", ".vms", ".vmu"),
}
# What a Hamamatsu scanner adds to the name of a .vms or .vmu file to name its other files.
HAMAMATSU_PART = r"(\(.*\)|_macro|_map\d*|_z\d.*)?\.(jpg|ngr|opt)"


@dataclass(frozen=True, slots=True)
class SlideFile:
    name: str
    path: Path
    aliases: tuple[str, ...] = ()  # Other names that it answers to: a DICOM series' files.


def find_slides(root: Path) -> list[SlideFile]:
    """The slides under a folder, or the one file given. Only DICOM files are opened."""
    if root.is_file():
        return [SlideFile(_name(root), root)]
    if not root.is_dir():
        raise InputError(f"{root} does not exist. Give a slide, or a folder of slides.")
    files = [path for path in walk_files(root) if path.suffix.lower() in SLIDE_SUFFIXES]
    companions = {companion for path in files for companion in _companions(path)}
    folders = defaultdict(list)
    for path in files:
        if path not in companions:
            folders[path.parent].append(path)
    return [slide for paths in folders.values() for slide in _slides_in_folder(paths)]


def slide_stamp(path: Path) -> str:
    """A key that changes when any of the slide's files does."""
    # OpenSlide looks for a series' other levels in every file beside this one.
    others = sorted(filter(_is_dicom, path.parent.iterdir())) if _is_dicom(path) else []
    return digest([stamp(file) for file in (path, *others, *_companions(path))])


def _name(path: Path) -> str:
    return re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)


def _is_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm" and not path.name.startswith(".")


def _companions(path: Path) -> list[Path]:
    """The files that hold the pixels of a MIRAX or Hamamatsu slide."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return list(walk_files(path.with_suffix("")))
    if suffix in (".vms", ".vmu"):
        part = re.compile(re.escape(path.stem) + HAMAMATSU_PART, re.IGNORECASE)
        return sorted(file for file in path.parent.iterdir() if part.fullmatch(file.name))
    return []


def _slides_in_folder(paths: list[Path]) -> Iterator[SlideFile]:
    series = defaultdict(list)
    for path in paths:
        if _is_dicom(path):
            series[_series_id(path)].append(path)
        else:
            yield SlideFile(_name(path), path)
    alone = all(map(_is_dicom, paths))
    # Files that cannot be opened are listed too, so that they fail by name later.
    if not (alone and len(series) == 1):
        yield from (SlideFile(path.stem, path) for path in series.pop(None, []))
    for files in series.values():
        first = files[0]
        name = first.parent.resolve().name if alone and len(series) == 1 else first.stem
        yield SlideFile(name, first, tuple(file.stem for file in files))


def _series_id(path: Path) -> str | None:
    import openslide

    try:
        with openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    except openslide.OpenSlideError:
        return None
