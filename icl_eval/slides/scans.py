"""The stored pixels of a scan, whichever library reads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import openslide
from PIL import Image

from icl_eval.slides.images import on_white, unreadable
from icl_eval.support.errors import CaseError, first_line

Pair = tuple[int, int]  # x and y, or width and height.
Scale = tuple[float, float]  # µm a pixel, across and down. 0 where it is not stated.

_BIO_FORMATS = "Convert it to OME-TIFF with QuPath, or with bioformats2raw and then raw2ometiff."
_PHILIPS = (
    "Export it as TIFF from Philips' software, or convert it with isyntax2raw and raw2ometiff."
)
CONVERSIONS = {
    **dict.fromkeys((".czi", ".lif", ".nd2", ".vsi", ".zvi"), _BIO_FORMATS),
    **dict.fromkeys((".isyntax", ".i2syntax"), _PHILIPS),
}


class Scan(Protocol):
    """Safe to read from several threads. The file closes when the last reference goes."""

    size: Pair  # Of the part that was scanned.
    origin: Pair  # Where that part starts in the file's level 0.
    mpp: Scale  # As the file states it, believable or not.
    downsamples: Sequence[float]

    def region(self, corner: Pair, level: int, size: Pair) -> Image.Image:
        """`size` RGB pixels of a level, from a level-0 `corner` that counts from the origin."""


def unsupported(path: Path, what: str) -> CaseError:
    advice = CONVERSIONS.get(
        path.suffix.lower(), "Export it as SVS or OME-TIFF from the scanner's own software."
    )
    return CaseError(f"{path} is unsupported: {what}. {advice}")


class VendorScan:
    """A scanner's own format. OpenSlide keeps its label and macro images apart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise self._failure(error) from error
        stated = self._slide.properties
        width, height = self._slide.dimensions
        x, y, across, down = (
            int(stated.get(f"openslide.bounds-{name}", default))
            for name, default in (("x", 0), ("y", 0), ("width", width), ("height", height))
        )
        self.origin, self.size = (x, y), (across, down)
        mpp = float(stated.get(openslide.PROPERTY_NAME_MPP_X, 0))
        self.mpp = mpp, float(stated.get(openslide.PROPERTY_NAME_MPP_Y, mpp))
        self.downsamples: Sequence[float] = self._slide.level_downsamples

    def region(self, corner: Pair, level: int, size: Pair) -> Image.Image:
        at = corner[0] + self.origin[0], corner[1] + self.origin[1]
        try:
            return on_white(self._slide.read_region(at, level, size))
        except openslide.OpenSlideError as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> CaseError:
        if self._path.suffix.lower() != ".czi":
            return unreadable(self._path, error)
        what = f"OpenSlide reads only some CZI files, and none in JPEG XR ({first_line(error)})"
        return unsupported(self._path, what)


class FlatScan:
    """An image without tiles, which is decoded whole."""

    def __init__(self, image: Image.Image, mpp: Scale = (0, 0)) -> None:
        self.image, self.mpp = image, mpp
        self.origin, self.size = (0, 0), image.size
        self.downsamples: Sequence[float] = (1.0,)

    def region(self, corner: Pair, level: int, size: Pair) -> Image.Image:
        x, y = corner
        return self.image.crop((x, y, x + size[0], y + size[1]))
