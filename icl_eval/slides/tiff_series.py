"""Decides which of a TIFF's images is the scan, and what its planes and pixel size are."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from icl_eval.data.resolutions import believable
from icl_eval.data.slide_files import ACCESSORY
from icl_eval.slides import images, masks
from icl_eval.slides.scans import Pair, Scale
from icl_eval.support.errors import CaseError, some

MICRONS = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **{"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4},
    **{"centimeter": 1e4, "m": 1e6, "in": 25_400.0, "inch": 25_400.0},
}
SNAPSHOT_PIXELS = 6_000_000  # Labels and macro images are single photographs, no larger.
LEAST_STAINED = 0.05  # The share of a picture that is pink or purple if it shows tissue.
# Where OME's Color attribute, a signed RGBA number, or a channel's name puts its plane.
PRIMARIES = {
    **dict.fromkeys(("-16776961", "red", "r"), 0),
    **dict.fromkeys(("16711935", "green", "g"), 1),
    **dict.fromkeys(("65535", "blue", "b"), 2),
}
# At the end, since programs put the file's own name first: 'S1.vsi - label', 'macro 1280x431'.
_ACCESSORY_NAME = re.compile(rf"(?<![a-z]){ACCESSORY}[\W_\dx]*$", re.IGNORECASE)


@dataclass(frozen=True)
class Picture:
    """One of the file's images, with what the file says of it."""

    series: Any  # tifffile's, with its levels.
    ome: ElementTree.Element | None  # Its Pixels element.

    @property
    def size(self) -> Pair:
        return size_of(self.series)

    @property
    def mpp(self) -> Scale:
        page = self.series.keyframe
        if self.ome is not None and "PhysicalSizeX" in self.ome.attrib:
            across, down = (
                float(self.ome.get(f"PhysicalSize{axis}", 0))
                * MICRONS.get(self.ome.get(f"PhysicalSize{axis}Unit", "µm").lower(), 0)
                for axis in "XY"
            )
            return across, down or across
        if aperio := re.search(r"\|MPP = (\d*\.?\d+)", page.description):
            return float(aperio[1]), float(aperio[1])
        if "XResolution" not in page.tags or not all(page.resolution):
            return 0, 0
        imagej = page.parent.imagej_metadata or {}
        unit = imagej.get("unit") or getattr(page.resolutionunit, "name", "")
        microns = MICRONS.get(str(unit).lower(), 0)
        return microns / page.resolution[0], microns / page.resolution[1]

    @cached_property
    def may_be_a_scan(self) -> bool:
        """Whether it is too much like one to be dropped as a photograph of the label."""
        if math.prod(self.size) > SNAPSHOT_PIXELS:
            return True
        if believable(*self.mpp) and self.series.is_pyramidal:
            return True
        values = self.series.asarray()
        if values.ndim != 3 or 3 not in values.shape:
            return False
        values = np.moveaxis(values, values.shape.index(3), -1)
        rgb = masks.planes(images.from_array(values, images.white_level(values)).reduce(4))
        return bool(masks.pink_or_purple(rgb).mean() >= LEAST_STAINED)


def size_of(series: Any) -> Pair:
    return series.keyframe.imagewidth, series.keyframe.imagelength


def find_scan(tiff: tifffile.TiffFile, path: Path) -> tuple[Picture, list[Any]]:
    """The scan and its levels, largest first. A file that leaves doubt is refused."""
    pictures = _pictures(tiff)
    unnamed = [picture for picture in pictures if not _is_accessory(picture.series)]
    whole = [a for a in unnamed if not any(_is_copy_of(a, b) for b in unnamed)]
    scans = [a for a in whole if all(a is b or _outranks(a, b) for b in whole)]
    if len(scans) != 1:
        listed = some(
            f"{p.series.name or 'unnamed'} ({p.size[0]} x {p.size[1]})" for p in whole or pictures
        )
        problem = "several images that could be the scan" if whole else "no scan, only"
        raise CaseError(
            f"{path} holds {problem}: {listed}. Save each scan as a file of its own, as "
            "`bfconvert -series N` does."
        )
    (scan,) = scans
    others = [level for picture in unnamed for level in picture.series.levels]
    levels = {size_of(level): level for level in others if _is_level_of(level, scan.series)}
    for picture in unnamed:
        extents = (each.mpp[0] * each.size[0] for each in (picture, scan))
        if (
            _is_copy_of(picture, scan)
            and believable(*scan.mpp)
            and math.isclose(*extents, rel_tol=0.01)
        ):
            levels[picture.size] = picture.series
    return scan, [scan.series, *(levels[size] for size in sorted(levels, reverse=True))]


def colour_pages(scan: Picture, level: Any, path: Path) -> list[Any]:
    """The level's one page, or its red, green and blue pages. Of focal planes, the middle one."""
    pages = list(level.pages)
    if any(page is None for page in pages):
        raise CaseError(f"{path} lacks some of its planes. Keep its other files beside it.")
    # A series' axes are those that run over its pages, and then each page's own.
    axes, shape = level.axes, level.shape
    outer = len(shape) - len(level.keyframe.shape)
    places = np.arange(len(pages)).reshape(shape[:outer])
    chosen = places[
        tuple(
            length // 2 if axis == "Z" else slice(None)
            for axis, length in zip(axes, shape[:outer], strict=False)
        )
    ].ravel()
    channels = [] if scan.ome is None else scan.ome.findall("{*}Channel")
    is_colour = len(chosen) == 3 and level.keyframe.samplesperpixel == 1
    is_colour = is_colour and any(level.sizes.get(name) == 3 for name in ("channel", "sample"))
    if any(map(_is_fluorescent, channels)) or not (is_colour or len(chosen) == 1):
        raise CaseError(
            f"{path} is not one brightfield image: it has fluorescence channels, or planes other "
            f"than red, green and blue (axes {axes}, shape {shape}). Export the scan as RGB."
        )
    for attribute in ("Name", "Color"):
        order = [PRIMARIES.get(channel.get(attribute, "").lower(), -1) for channel in channels]
        if is_colour and sorted(order) == [0, 1, 2]:
            return [pages[place] for place in chosen[np.argsort(order)]]
    return [pages[place] for place in chosen]


def _pictures(tiff: tifffile.TiffFile) -> list[Picture]:
    described = []
    if tiff.series and tiff.series[0].kind == "ome":
        described = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
    pictures = []
    for series in tiff.series:
        # tifffile keeps the images in order, but skips those that have no pixels.
        width, height = map(str, size_of(series))
        ome = next(
            (e for e in described if (e.get("SizeX"), e.get("SizeY")) == (width, height)), None
        )
        if ome is not None:
            described.remove(ome)
        pictures.append(Picture(series, ome))
        # tifffile goes by size alone, so it may take a scan for a level of a larger photograph.
        strays = [level for level in series.levels[1:] if not level.keyframe.is_subifd]
        pictures += [Picture(level, None) for level in strays]
    return pictures


def _is_accessory(series: Any) -> bool:
    page = series.keyframe
    names = (series.name, page.tags.valueof("PageName"))
    return (
        page.is_mask
        or any(_ACCESSORY_NAME.search(str(name or "")) for name in names)
        or any(_ACCESSORY_NAME.match(line) for line in page.description.splitlines())
    )


def _is_level_of(small: Any, large: Any) -> bool:
    """Whether the file declares it a smaller copy. Shape is not enough: labels can be square."""
    page = small.keyframe
    if page.is_subifd:
        declared = large.kind != "ome" or any(small is level for level in large.levels)
    else:
        declared = page.is_reduced and page.is_tiled == large.keyframe.is_tiled
    return declared and _has_shape_of(small, large) and not _is_accessory(small)


def _is_copy_of(small: Picture, large: Picture) -> bool:
    """A level, or what looks like one in a pyramid that was saved as separate images."""
    return _is_level_of(small.series, large.series) or (
        _has_shape_of(small.series, large.series)
        and not _has_better_sign(small, large)
        and (large.may_be_a_scan or not small.may_be_a_scan)
        and not (believable(*small.mpp) and small.mpp == large.mpp and small.ome is not None)
    )


def _has_shape_of(small: Any, large: Any) -> bool:
    (width, height), (full_width, full_height) = size_of(small), size_of(large)
    off = abs(height - full_height * width / full_width)
    return 1.4 * width < full_width and off <= 1 + height / width and small.axes == large.axes


def _outranks(a: Picture, b: Picture) -> bool:
    """Whether some sign marks `a` as the scan rather than `b`, and none says otherwise."""
    return _has_better_sign(a, b) and not _has_better_sign(b, a)


def _has_better_sign(a: Picture, b: Picture) -> bool:
    scaled, other_scaled = believable(*a.mpp), believable(*b.mpp)
    if scaled and (not other_scaled or b.mpp[0] >= 4 * a.mpp[0]):
        return True
    is_larger = math.prod(a.size) >= 4 * math.prod(b.size)
    alone_has_tiles = a.series.keyframe.is_tiled and not b.series.keyframe.is_tiled
    return (is_larger or alone_has_tiles) and not b.may_be_a_scan


def _is_fluorescent(channel: ElementTree.Element) -> bool:
    said = " ".join(
        channel.get(name, "") for name in ("Name", "ContrastMethod", "IlluminationType")
    )
    return bool(re.search("fluor|dapi|hoechst", said, re.IGNORECASE))
