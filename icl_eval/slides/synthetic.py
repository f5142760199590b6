"""Draws small slides in the colours of H&E, for the demo and the tests. None is real tissue."""

import math
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFilter

from icl_eval.support.errors import InputError
from icl_eval.support.files import replacing

MPP = 0.5
GLASS, STROMA, FIBRE = (244, 243, 245), (232, 168, 200), (208, 118, 168)
CYTOPLASM, NUCLEUS = (186, 132, 194), (78, 44, 128)

Colour = tuple[int, int, int]
Point = tuple[float, float]


class _Canvas:
    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.random = random.Random(seed)
        self.image = Image.new("RGB", (size, size), STROMA)
        self._draw = ImageDraw.Draw(self.image)

    def scatter(self, spacing: int) -> list[Point]:
        """Points about `spacing` apart."""
        starts = range(0, self.size + spacing, spacing)
        jitter = spacing * 0.3
        return [
            (x + self.random.uniform(-jitter, jitter), y + self.random.uniform(-jitter, jitter))
            for x in starts
            for y in starts
        ]

    def oval(self, at: Point, length: float, width: float, angle: float, colour: Colour) -> None:
        shade = self.random.randint(-10, 10)
        cos, sin = math.cos(angle), math.sin(angle)
        outline = [
            (at[0] + length * u * cos - width * v * sin, at[1] + length * u * sin + width * v * cos)
            for u, v in _CIRCLE
        ]
        self._draw.polygon(outline, fill=tuple(channel + shade for channel in colour))


_CIRCLE = [(math.cos(step * math.tau / 16), math.sin(step * math.tau / 16)) for step in range(16)]


def _glands(canvas: _Canvas) -> None:
    """Rings of cells around empty lumens."""
    for at in canvas.scatter(34):
        canvas.oval(at, 20, 2, canvas.random.uniform(0, math.pi), FIBRE)
    for x, y in canvas.scatter(140):
        radius = canvas.random.uniform(40, 58)
        canvas.oval((x, y), radius + 10, radius + 10, 0, CYTOPLASM)
        canvas.oval((x, y), radius * 0.55, radius * 0.45, canvas.random.uniform(0, math.pi), GLASS)
        for angle in np.linspace(0, math.tau, int(radius / 2), endpoint=False):
            at = (x + radius * math.cos(angle), y + radius * math.sin(angle))
            canvas.oval(at, 8, 4, angle, NUCLEUS)


def _sheets(canvas: _Canvas) -> None:
    """Crowded round cells with no structure."""
    for at in canvas.scatter(22):
        radius = canvas.random.uniform(5, 9)
        canvas.oval(at, 17, 17, 0, CYTOPLASM)
        canvas.oval(at, radius, radius * 0.85, canvas.random.uniform(0, math.pi), NUCLEUS)


def _spindle(canvas: _Canvas) -> None:
    """Long cells in waving bundles."""
    heading = canvas.random.uniform(0, math.pi)
    for spacing, length, width, colour in ((18, 34, 2, FIBRE), (32, 15, 3, NUCLEUS)):
        for x, y in canvas.scatter(spacing):
            angle = heading + 0.6 * math.sin(x / 170) + 0.5 * math.cos(y / 130)
            canvas.oval((x, y), length, width, angle, colour)


_PAINTERS: dict[str, Callable[[_Canvas], None]] = {
    "glands": _glands,
    "sheets": _sheets,
    "spindle": _spindle,
}
PATTERNS = tuple(_PAINTERS)


def draw_slide(path: Path, *, pattern: str, seed: int, size: int = 1120) -> None:
    """Write a tiled, pyramidal TIFF at 0.5 µm a pixel: one piece of "tissue" on glass."""
    if pattern not in _PAINTERS:
        raise InputError(f"There is no pattern '{pattern}'. Give one of: {', '.join(PATTERNS)}.")
    canvas = _Canvas(size, seed)
    _PAINTERS[pattern](canvas)
    image = Image.new("RGB", (size, size), GLASS)
    image.paste(canvas.image.filter(ImageFilter.BoxBlur(0.6)), mask=_outline(canvas))
    with replacing(path) as scratch, tifffile.TiffWriter(scratch) as tiff:
        for downsample in (1, 4, 16):
            pixels_per_cm = 10_000 / (MPP * downsample)
            tiff.write(
                np.asarray(image.reduce(downsample)),
                photometric="rgb",
                tile=(256, 256),
                compression="zlib",
                compressionargs={"level": 1},
                resolution=(pixels_per_cm, pixels_per_cm),
                resolutionunit="CENTIMETER",
                subfiletype=int(downsample > 1),
                description="Synthetic slide",
                metadata=None,
            )


def _outline(canvas: _Canvas) -> Image.Image:
    angles = np.linspace(0, math.tau, 120)
    waves = sum(np.sin(lobes * angles + canvas.random.uniform(0, math.tau)) for lobes in (2, 3, 5))
    radii = canvas.size * (0.4 + 0.02 * waves)
    points = canvas.size / 2 + radii * np.array([np.cos(angles), np.sin(angles)])
    mask = Image.new("L", canvas.image.size)
    ImageDraw.Draw(mask).polygon(points.T.ravel().tolist(), fill=255)
    return mask
