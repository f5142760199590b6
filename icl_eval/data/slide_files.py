"""Finds the slides under a folder, and knows which files make up one slide and which are none."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from icl_eval.support.errors import InputError
from icl_eval.support.files import digest, stamp, walk_files

PHOTO_SUFFIXES = frozenset({".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".png", ".webp"})
TIFF_SUFFIXES = frozenset({".btf", ".tf2", ".tf8", ".tif", ".tiff"})
IMAGE_SUFFIXES = PHOTO_SUFFIXES | TIFF_SUFFIXES
READABLE_SUFFIXES = IMAGE_SUFFIXES | {
    *(".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi"),
    *(".qptiff", ".scn", ".svs", ".svslide", ".vms", ".vmu"),
}
# These count as slides, so that their cases fail with advice and are not just missing.
UNSUPPORTED_SUFFIXES = frozenset(
    {".i2syntax", ".isyntax", ".kfb", ".lif", ".mdsx", ".nd2", ".sdpc", ".tmap", ".vsi", ".zvi"}
)
SLIDE_SUFFIXES = READABLE_SUFFIXES | UNSUPPORTED_SUFFIXES
# What a Hamamatsu scanner adds to the name of a .vms or .vmu file to name its other files.
HAMAMATSU_PART = r"(\(.*\)|_macro|_map\d*|_z\d.*)?\.(jpg|ngr|opt)"

# What scanners and slide tools call the pictures that they keep with a scan.
ACCESSORY = (
    "(?:slide|tissue)?(label|barcode|macro|overview|preview|thumbnail|thumb|mask|stitch|contour"
    "|heatmap|overlay|annotation)(?:e?s)?(?:[ _-]?(?:image|img)s?)?"
)
_ACCESSORY_WORD = re.compile(rf"(?<![a-z]){ACCESSORY}(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SlideFile:
    name: str
    path: Path
    aliases: tuple[str, ...] = ()  # Other names that it answers to: a DICOM series' files.


@dataclass(frozen=True, slots=True)
class Listing:
    slides: list[SlideFile]
    set_aside: list[tuple[SlideFile, str]]  # Files that are never read, each with what it is.


def find_slides(root: Path) -> list[SlideFile]:
    """The slides under a folder, or the one file given."""
    return list_slides(root).slides


def list_slides(root: Path, *, named: Collection[str] = ()) -> Listing:
    """Tell the slides from the labels and masks beside them. Only DICOM files are opened.

    An image whose name extends a scan's is taken for a picture of it, unless it is in `named`.
    """
    if root.is_file():
        if root.suffix.lower() in IMAGE_SUFFIXES and (kind := accessory_kind(root.stem)):
            raise InputError(
                f"{root} is named as a slide's {kind}, which is never read as tissue. "
                "Give the scan itself or, if this is it, rename the file."
            )
        return Listing([SlideFile(slide_name(root), root)], [])
    if not root.is_dir():
        raise InputError(f"{root} does not exist. Give a slide, or a folder of slides.")
    files = [path for path in walk_files(root) if path.suffix.lower() in SLIDE_SUFFIXES]
    companions = {companion for path in files for companion in _companions(path)}
    folders = defaultdict(list)
    for path in files:
        if path not in companions:
            folders[path.parent].append(path)
    found = [slide for paths in folders.values() for slide in _slides_in_folder(paths)]
    namesakes = defaultdict(list)
    for file in found:
        namesakes[file.name].append(file.path)
    judged = [(file, _instead(file, root, namesakes, named)) for file in found]
    return Listing(
        [file for file, what in judged if what is None],
        [(file, what) for file, what in judged if what is not None],
    )


def accessory_kind(name: str) -> str | None:
    """'label' for S1_label, 'mask' for mask-S1, and None for a name that may be a scan's."""
    match = _ACCESSORY_WORD.search(name)
    return match[1].lower() if match else None


def slide_name(path: PurePath) -> str:
    return re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)


def slide_stamp(path: Path) -> str:
    """A key that changes when any of the slide's files does."""
    # OpenSlide looks for a series' other levels in every file beside this one.
    others = sorted(filter(_is_dicom, path.parent.iterdir())) if _is_dicom(path) else []
    return digest([stamp(file) for file in (path, *others, *_companions(path))])


def _instead(
    file: SlideFile, root: Path, namesakes: dict[str, list[Path]], named: Collection[str]
) -> str | None:
    """What the file is, if it is not a slide to be read."""
    path, suffix = file.path, file.path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        for other in namesakes[file.name]:
            if other.parent == path.parent and other.suffix.lower() in TIFF_SUFFIXES:
                return f"the original of {other.name}"
    if suffix not in IMAGE_SUFFIXES:
        return None
    folders = [
        name for name in path.relative_to(root).parts[:-1] if _ACCESSORY_WORD.fullmatch(name)
    ]
    if kind := accessory_kind(" ".join([file.name, *folders])):
        return f"named as a slide's {kind}"
    if file.name not in named:
        for cut in re.finditer(r"[\W_]", file.name):
            for other in namesakes.get(file.name[: cut.start()], ()):
                if _scan_likeness(other) > _scan_likeness(path):
                    return f"named as a picture of {other.name}"
    return None


def _scan_likeness(path: Path) -> int:
    """Scanners' own formats hold only scans, TIFF holds anything, and the rest seldom a scan."""
    return sum(path.suffix.lower() not in kind for kind in (PHOTO_SUFFIXES, IMAGE_SUFFIXES))


def _is_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm" and not path.name.startswith(".")


def _companions(path: Path) -> list[Path]:
    """The files that hold the pixels of a MIRAX, Olympus or Hamamatsu slide."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return list(walk_files(path.with_suffix("")))
    if suffix == ".vsi":
        return list(walk_files(path.with_name(f"_{path.stem}_")))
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
            yield SlideFile(slide_name(path), path)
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
