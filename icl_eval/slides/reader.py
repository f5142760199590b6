"""One way to read pixels from whole slides and from plain images."""

import math
from pathlib import Path
from typing import Protocol

import openslide
from PIL import Image

from icl_eval.data.slide_files import IMAGE_SUFFIXES, slide_stamp
from icl_eval.slides.images import load_image, on_white, unreadable
from icl_eval.support.errors import CaseError, InputError

Pair = tuple[int, int]  # x and y, or width and height.

# In µm a pixel. Defaults meant for print lie above: 72 dpi is 353, and 2,400 dpi is 10.6.
FINEST_MPP, COARSEST_MPP = 0.05, 10.0
LARGEST_READ = 2048  # Pixels along a side. A larger region is read in parts.
LEVEL_TOLERANCE = 1.02  # A level that is 4.0003 times smaller serves for 4.


class Slide(Protocol):
    """Safe to read from several threads. The file closes when the last reference goes."""

    path: Path
    size: Pair
    assumed_mpp: float | None  # The user's figure, if this slide needed it.

    def window(self, pixels: int, mpp: float) -> Pair:
        """The level-0 size of a square of `pixels` at `mpp` µm a pixel."""

    def downsample(self, wanted: float) -> float:
        """The downsample of the stored level from which `wanted` would be read."""

    def read(self, corner: Pair, window: Pair, size: Pair) -> Image.Image:
        """A level-0 region as an RGB image of `size`."""


def open_slide(path: Path, *, mpp: float | None = None) -> Slide:
    """`mpp` serves only for a whole slide that states no believable resolution."""
    if path.suffix.lower() in IMAGE_SUFFIXES and not openslide.OpenSlide.detect_format(path):
        return PlainImage(path)
    return WholeSlide(path, mpp)


def check_mpp(mpp: float | None) -> None:
    if mpp is not None and not _believable(mpp):
        raise InputError(
            f"--mpp {mpp:g} is not a scanner's resolution. Give µm a pixel, from {FINEST_MPP:g} "
            f"to {COARSEST_MPP:g}: about 0.25 for 40x and 0.5 for 20x."
        )


def checked_stamp(path: Path) -> str:
    """The slide's stamp. A file that has gone fails its own case only."""
    try:
        return slide_stamp(path)
    except OSError as error:
        raise unreadable(path, error) from error


def _believable(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


class PlainImage:
    """Taken as it is: its pixels count as being at whatever resolution is asked for."""

    def __init__(self, path: Path) -> None:
        self._image = load_image(path)
        self.path = path
        self.size = self._image.size
        self.assumed_mpp: float | None = None

    def window(self, pixels: int, mpp: float) -> Pair:
        return min(pixels, self.size[0]), min(pixels, self.size[1])

    def downsample(self, wanted: float) -> float:
        return 1.0

    def read(self, corner: Pair, window: Pair, size: Pair) -> Image.Image:
        x, y = corner
        return _resize(self._image, size, (x, y, x + window[0], y + window[1]))


class WholeSlide:
    def __init__(self, path: Path, mpp: float | None) -> None:
        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise unreadable(path, error) from error
        self.path = path
        self.size = self._slide.dimensions
        self._downsamples = self._slide.level_downsamples
        across = float(self._slide.properties.get(openslide.PROPERTY_NAME_MPP_X, 0))
        down = float(self._slide.properties.get(openslide.PROPERTY_NAME_MPP_Y, across))
        self.assumed_mpp = None if _believable(across) and _believable(down) else mpp
        self._mpp = (self.assumed_mpp or across, self.assumed_mpp or down)

    def window(self, pixels: int, mpp: float) -> Pair:
        across, down = self._mpp
        if not (_believable(across) and _believable(down)):
            problem = (
                f"claims {across:.4g} µm a pixel, which is no scanner's resolution"
                if across
                else "does not state its resolution"
            )
            raise CaseError(
                f"{self.path} {problem}. State it with --mpp: "
                "about 0.25 for a 40x scan and 0.5 for 20x."
            )
        return max(1, round(pixels * mpp / across)), max(1, round(pixels * mpp / down))

    def downsample(self, wanted: float) -> float:
        return max((d for d in self._downsamples if d <= wanted * LEVEL_TOLERANCE), default=1.0)

    def read(self, corner: Pair, window: Pair, size: Pair) -> Image.Image:
        downsample = self.downsample(min(window[0] / size[0], window[1] / size[1]))
        stored = max(1, round(window[0] / downsample)), max(1, round(window[1] / downsample))
        axis = int(stored[1] > stored[0])
        if stored[axis] > LARGEST_READ and size[axis] > 1:
            return self._read_halves(corner, window, size, axis)
        try:
            region = self._slide.read_region(corner, self._downsamples.index(downsample), stored)
        except openslide.OpenSlideError as error:
            raise unreadable(self.path, error) from error
        return _resize(on_white(region), size, (0, 0, *stored))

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
