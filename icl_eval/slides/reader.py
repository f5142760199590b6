"""One way to read pixels from whole slides and from plain images."""

import logging
import math
from pathlib import Path

import openslide
from PIL import Image

from icl_eval.data.resolutions import HOW_TO_STATE, believable
from icl_eval.data.slide_files import (
    IMAGE_SUFFIXES,
    PHOTO_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    slide_stamp,
)
from icl_eval.slides.images import load_image, unreadable
from icl_eval.slides.scans import FlatScan, Scan, VendorScan, unsupported
from icl_eval.slides.scans import Pair as Pair
from icl_eval.support.errors import CaseError, InputError

LARGEST_READ = 2048  # Pixels along a side. A larger region is read in parts.
LEVEL_TOLERANCE = 1.02  # A level that is 4.0003 times smaller serves for 4.
SAME_MPP = 0.1  # Tables round: 20x is 0.5 there, and 0.46 on some scanners.
TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # A file's first bytes.
log = logging.getLogger(__name__)


def open_slide(path: Path, *, mpp: float | None = None, listed: float | None = None) -> "Slide":
    """A slide that states no believable resolution takes the one `listed` for it, or else `mpp`."""
    slide = Slide(path, _open_scan(path), assumed_resolution(path, mpp, listed))
    if listed and not math.isclose(listed, slide.mpp[0], rel_tol=SAME_MPP):
        log.warning(
            "%s states %.4g µm a pixel, which is used, and not the `mpp` column's %g.",
            *(path, slide.mpp[0], listed),
        )
    return slide


def assumed_resolution(path: Path, mpp: float | None, listed: float | None) -> float | None:
    """One figure for all slides is not meant for the photographs among them."""
    assumed = listed or (None if path.suffix.lower() in PHOTO_SUFFIXES else mpp)
    return assumed and float(assumed)  # It goes into cache keys, where 1 is not 1.0.


def check_mpp(mpp: float | None) -> None:
    if mpp is not None and not believable(mpp):
        raise InputError(f"--mpp {mpp:g} is not a scanner's resolution. {HOW_TO_STATE}")


def checked_stamp(path: Path) -> str:
    """The slide's stamp. A file that has gone fails its own case only."""
    try:
        return slide_stamp(path)
    except OSError as error:
        raise unreadable(path, error) from error


def _open_scan(path: Path) -> Scan:
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise unsupported(path, f"{suffix} files are not read")
    vendor = openslide.OpenSlide.detect_format(path)
    # OpenSlide takes any tiled TIFF's first image for the scan, be it a label or one colour.
    if vendor == "generic-tiff" or (vendor is None and suffix in IMAGE_SUFFIXES and _is_tiff(path)):
        from icl_eval.slides.tiff import open_tiff

        return open_tiff(path)
    if vendor is None and suffix in IMAGE_SUFFIXES:
        return FlatScan(load_image(path))
    return VendorScan(path)


def _is_tiff(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) in TIFF_MARKS
    except OSError as error:
        raise unreadable(path, error) from error


class Slide:
    """A scan at its true scale. Safe to read from several threads."""

    def __init__(self, path: Path, scan: Scan, mpp: float | None) -> None:
        self.path, self._scan = path, scan
        self.size, self.origin = scan.size, scan.origin
        self.assumed_mpp = None if believable(*scan.mpp) else mpp  # The user's, if it was needed.
        self.mpp = (self.assumed_mpp, self.assumed_mpp) if self.assumed_mpp else scan.mpp
        self.is_flat = isinstance(scan, FlatScan)
        # A plain image's pixels count as being at whatever resolution is asked for.
        self.is_plain = self.is_flat and not believable(*self.mpp)

    @property
    def shape(self) -> Pair:
        """Its size in square pixels."""
        across, down = self.mpp if believable(*self.mpp) else (1, 1)
        longer = max(across, down)
        width, height = self.size[0] * across / longer, self.size[1] * down / longer
        return max(1, round(width)), max(1, round(height))

    def window(self, pixels: int, mpp: float) -> Pair:
        """The level-0 size of a square of `pixels` at `mpp` µm a pixel."""
        if self.is_plain:
            return min(pixels, self.size[0]), min(pixels, self.size[1])
        across, down = self.mpp
        if not believable(across, down):
            problem = (
                f"claims {across:.4g} µm a pixel, which is no scanner's resolution"
                if across
                else "does not state its resolution"
            )
            raise CaseError(
                f"{self.path} {problem}. State it with --mpp, or in the reports' `mpp` column: "
                "about 0.25 for a 40x scan and 0.5 for 20x."
            )
        return max(1, round(pixels * mpp / across)), max(1, round(pixels * mpp / down))

    def downsample(self, wanted: float) -> float:
        """The downsample of the stored level from which `wanted` would be read."""
        return max((d for d in self._scan.downsamples if d <= wanted * LEVEL_TOLERANCE), default=1)

    def read(self, corner: Pair, window: Pair, size: Pair) -> Image.Image:
        """A level-0 region as an RGB image of `size`. The corner counts from the origin."""
        if self.is_plain and isinstance(self._scan, FlatScan):
            x, y = corner
            return _resize(self._scan.image, size, (x, y, x + window[0], y + window[1]))
        downsample = self.downsample(min(window[0] / size[0], window[1] / size[1]))
        stored = max(1, round(window[0] / downsample)), max(1, round(window[1] / downsample))
        axis = int(stored[1] > stored[0])
        if stored[axis] > LARGEST_READ and size[axis] > 1:
            return self._read_halves(corner, window, size, axis)
        region = self._scan.region(corner, self._scan.downsamples.index(downsample), stored)
        return _resize(region, size, (0, 0, *stored))

    def _read_halves(self, corner: Pair, window: Pair, size: Pair, axis: int) -> Image.Image:
        def along(pair: Pair, value: int) -> Pair:
            return (pair[0], value) if axis else (value, pair[1])

        canvas = Image.new("RGB", size)
        scale = window[axis] / size[axis]
        middle = size[axis] // 2
        for start, stop in ((0, middle), (middle, size[axis])):
            first, last = math.floor(start * scale), math.floor(stop * scale)
            half = self.read(
                along(corner, corner[axis] + first),
                along(window, last - first),
                along(size, stop - start),
            )
            canvas.paste(half, along((0, 0), start))
        return canvas


def _resize(image: Image.Image, size: Pair, box: tuple[int, int, int, int]) -> Image.Image:
    # The gap lets Pillow average whole blocks first, where the reduction is six-fold or more.
    return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)
