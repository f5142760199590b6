"""Reads OME-TIFF, and other TIFFs that are no scanner's own format, with tifffile."""

import functools
import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from openslide import OpenSlide
from PIL import ExifTags, Image, ImageOps

from icl_eval.slides import images
from icl_eval.slides.scans import FlatScan, Pair, Scale, Scan, VendorScan
from icl_eval.slides.tiff_series import colour_pages, find_scan
from icl_eval.support.errors import CaseError

CACHE_BYTES = 32 << 20  # Of a level's decoded tiles. Ours straddle them, so each is wanted again.
END_OF_JPEG = b"\xff\xd9"
WHITE_SAMPLES = 64  # Tiles of the smallest level from which deep colour's range is judged.


def open_tiff(path: Path) -> Scan:
    with _decoding(path), ExitStack() as closing:
        tiff = closing.enter_context(tifffile.TiffFile(path))
        if not tiff.series:
            raise ValueError("it holds no image")
        picture, levels = find_scan(tiff, path)
        pages = [colour_pages(picture, level, path) for level in levels]
        first = pages[0][0].keyframe
        is_huge = len(levels) > 1 and math.prod(picture.size) > images.MAX_PIXELS
        if not (_is_grey_or_rgb(first) and (first.is_tiled or is_huge)):
            return FlatScan(_whole(path, pages[0], picture.size), picture.mpp)
        if _suits_openslide(path, pages):
            scan = VendorScan(path)
            scan.mpp = picture.mpp
            return scan
        tiled = TiffScan(path, tiff, [_Level(each) for each in pages], picture.mpp)
        closing.pop_all()
        return tiled


def _suits_openslide(path: Path, levels: Sequence[Sequence[Any]]) -> bool:
    """Whether it would read these very pages. Only its JPEG decoder reports damage in a tile."""
    pages = [page for level in levels for page in level]
    first = pages[0].keyframe
    is_plain_jpeg = first.compression == tifffile.COMPRESSION.JPEG and first.bitspersample == 8
    is_whole_file = [page.offset for page in pages] == [page.offset for page in first.parent.pages]
    is_rgb = len(pages) == len(levels) and first.shape[2:] == (3,)
    return is_plain_jpeg and is_whole_file and is_rgb and bool(OpenSlide.detect_format(path))


class TiffScan:
    def __init__(
        self, path: Path, tiff: tifffile.TiffFile, levels: Sequence["_Level"], mpp: Scale
    ) -> None:
        self._path, self._levels, self.mpp = path, levels, mpp
        self.origin, self.size = (0, 0), levels[0].size
        self.downsamples: Sequence[float] = [
            (self.size[0] / level.size[0] + self.size[1] / level.size[1]) / 2 for level in levels
        ]
        self._white = levels[-1].white_level()
        weakref.finalize(self, tiff.close)

    def region(self, corner: Pair, level: int, size: Pair) -> Image.Image:
        x, y = (round(value / self.downsamples[level]) for value in corner)
        with _decoding(self._path):
            values = self._levels[level].read((x, y), size, blank=self._white)
        image = images.from_array(values, self._white)
        return image if image.mode == "RGB" else images.on_white(image)


class _Level:
    """One resolution, read a stored tile or strip at a time.

    tifffile's Zarr store does this too, but keeps no decoded tiles and costs more than decoding.
    """

    def __init__(self, pages: Sequence[Any]) -> None:
        for page in pages:
            page.parent.filehandle.open()  # A plane may lie in another file.
            page.parent.filehandle.set_lock(True)
        first = pages[0].keyframe
        self.size: Pair = first.imagewidth, first.imagelength
        self._step: Pair = (
            (first.tilewidth, first.tilelength)
            if first.is_tiled
            else (first.imagewidth, first.rowsperstrip)
        )
        self._columns, rows = (math.ceil(a / b) for a, b in zip(self.size, self._step, strict=True))
        self._count, self._dtype = self._columns * rows, first.dtype
        self._channels = _channels(pages)
        piece_bytes = math.prod(self._step) * self._channels * first.dtype.itemsize
        decode = functools.partial(_decode, pages, self._count, self._channels)
        self._piece = functools.lru_cache(max(4, CACHE_BYTES // piece_bytes))(decode)

    def read(self, corner: Pair, size: Pair, *, blank: float) -> NDArray[Any]:
        (left, top), (across, down) = corner, self._step
        right, bottom = min(left + size[0], self.size[0]), min(top + size[1], self.size[1])
        values = np.full((size[1], size[0], self._channels), blank, self._dtype)
        starts = range(top - top % down, bottom, down), range(left - left % across, right, across)
        for y, x in itertools.product(*starts):
            piece = self._piece(y // down * self._columns + x // across)
            if piece is not None:
                x0, y0, x1, y1 = (
                    max(x, left),
                    max(y, top),
                    min(x + across, right),
                    min(y + down, bottom),
                )
                part = piece[y0 - y : y1 - y, x0 - x : x1 - x]
                values[y0 - top : y1 - top, x0 - left : x1 - left] = part
        return values

    def white_level(self) -> float:
        if self._dtype == np.uint8:
            return 255
        spread = np.linspace(0, self._count - 1, min(self._count, WHITE_SAMPLES)).astype(int)
        pieces = [self._piece(index) for index in spread.tolist()]
        return max((images.white_level(p[::2, ::2]) for p in pieces if p is not None), default=255)


def _decode(pages: Sequence[Any], count: int, channels: int, index: int) -> NDArray[Any] | None:
    """One tile or strip with all its colours, or None where the scanner stored none."""
    planes = []
    for page in pages:
        # A page that keeps its colours apart stores all pieces of one, then of the next.
        for place in range(index, len(page.dataoffsets), count):
            if not page.databytecounts[place]:
                return None
            file = page.parent.filehandle
            with file.lock:
                file.seek(page.dataoffsets[place])
                data = file.read(page.databytecounts[place])
            if page.keyframe.compression == tifffile.COMPRESSION.JPEG and END_OF_JPEG not in data:
                raise ValueError("a tile is cut short")  # The decoder would fill it with grey.
            planes.append(page.keyframe.decode(data, place, jpegtables=page.jpegtables)[0][0])
    piece: NDArray[Any] = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
    return piece[..., :channels]


def _whole(path: Path, pages: Sequence[Any], size: Pair) -> Image.Image:
    first = pages[0].keyframe
    if not _is_grey_or_rgb(first):
        return images.load_image(path, pages[0].index)
    if math.prod(size) > images.MAX_PIXELS:
        raise images.too_large(path)
    level = _Level(pages)
    values = level.read((0, 0), size, blank=0)
    image = images.from_array(
        values, 255 if values.dtype == np.uint8 else images.white_level(values)
    )
    image.getexif()[ExifTags.Base.Orientation] = int(first.tags.valueof("Orientation", 1))
    ImageOps.exif_transpose(image, in_place=True)
    return images.on_white(image)


def _is_grey_or_rgb(page: Any) -> bool:
    """Pillow knows the rarer kinds: palettes, CMYK, single bits."""
    kind = tifffile.PHOTOMETRIC
    if page.photometric == kind.YCBCR:
        return bool(
            page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS
            and page.compression != tifffile.COMPRESSION.OJPEG
        )
    return page.photometric in (kind.RGB, kind.MINISBLACK) and page.bitspersample >= 8


def _channels(pages: Sequence[Any]) -> int:
    """How many of a pixel's samples to read: its grey or its colours, and any alpha."""
    first = pages[0].keyframe
    samples: int = len(pages) * first.samplesperpixel
    has_alpha = samples in (2, 4) and any(first.extrasamples[-1:])
    if samples > 4 or (
        samples in (2, 4) and not has_alpha and first.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    ):
        raise ValueError(f"its {samples} channels are neither grey nor red, green and blue")
    return 3 if samples == 4 and not has_alpha else samples


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except CaseError:
        raise
    except Exception as error:  # A damaged file makes a parser or a codec raise nearly anything.
        raise images.unreadable(path, error) from error
