"""Which pixels show tissue, and which show glass, pen, dust or a coverslip's edge.

Thresholds are fixed: one fitted to the image (Otsu's) splits an image that is all tissue in two,
and loses pale tissue beside dark.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.int16]  # Red, green and blue planes.
Mask = NDArray[np.bool_]
Colour = NDArray[np.int16]  # One pixel, as planes.

# In levels of 255.
STRONG_COLOUR, FAINT_COLOUR, TINGE = 40, 5, 3  # The spread of a pixel's channels.
TINT = 8  # Glass with less colour than this needs no correction.
GREEN_ABSORBED = 15  # Haematoxylin and eosin both absorb green.
TEXTURE = 5  # The range among neighbours. Glass is even, however it is lit or tinted.
PALE, DARK_GREY, NEAR_WHITE, PADDING = 100, 170, 248, 253
BLACK, BLACK_COLOUR = 50, 20
LEAST_DETAIL, COVERED = 4, 15  # Darker than the neighbours, and than the glass.

# As shares.
# Of the depth of colour, by which cells stand out and the grain of ink does not.
H_AND_E_DETAIL, OTHER_DETAIL = 0.14, 0.22
H_AND_E = 0.9, 0.75  # The most red and blue that H&E absorbs, against green.
OTHER_STAIN = 0.4  # The least by which other stains absorb the channels unevenly. Dust is even.
ONE_DIRECTION, WIDEST_LINE = 0.6, 0.7  # Of a line's gradients, and of the tile that it crosses.

SEVERAL, MOST = 6, 57  # Of the 81 pixels around one.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def planes(image: Any) -> Pixels:
    return np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1), np.int16)


def looks_like_glass(rgb: Pixels) -> Mask:
    """Which pixels at low power are even and bright, in whatever tint, and are not padding."""
    darkest = rgb.min(axis=0)
    bright = (darkest >= DARK_GREY) & (darkest < PADDING)
    return np.asarray(bright & (_range(darkest) < TEXTURE) & ~eosin(rgb))


def balanced(rgb: Pixels, glass: Colour) -> Pixels:
    """The pixels as they would be if tinted glass were grey."""
    if np.ptp(glass) < TINT:
        return rgb
    corrected = (rgb * (glass.max() / glass)).round().clip(0, 255)
    # Padding is whiter than the glass, and would take on the opposite tint.
    return np.asarray(np.where(rgb.min(axis=0) >= PADDING, rgb, corrected), np.int16)


def tinged(rgb: Pixels, glass: Colour) -> Mask:
    """Which pixels at low power differ at all from the glass, as fat and faded stains do."""
    dimmed = glass - rgb
    is_uneven = _range(rgb[1]) >= TINGE
    is_darker = dimmed.max(axis=0) >= TINGE
    return np.asarray(is_darker & (is_uneven | (np.ptp(dimmed, axis=0) >= TINGE)))


def marked(rgb: Pixels) -> Mask:
    """Which pixels at low power are coloured, or faint but textured: tissue, and also pen."""
    lightest, darkest = rgb.max(axis=0), rgb.min(axis=0)
    colour = lightest - darkest
    # A mere edge, as between glass and padding, has even neighbours.
    textured = _around(_range(darkest) >= TEXTURE, 1, np.minimum) & (darkest < NEAR_WHITE)
    if colour.any():
        stained = (colour >= STRONG_COLOUR) | (lightest - rgb[1] >= GREEN_ABSORBED)
        found = stained | (textured & (colour >= FAINT_COLOUR))
    else:
        found = textured | (darkest < DARK_GREY)
    black = (lightest < BLACK) & (colour < BLACK_COLOUR)
    return np.asarray(found & ~black)


def pink_or_purple(rgb: Pixels) -> Mask:
    """The colours of H&E, which leave out red pens and blue ones but not violet."""
    red, green, blue = rgb
    less, more = np.minimum(red, blue) - green, np.maximum(red, blue) - green
    return np.asarray((more >= 2 * GREEN_ABSORBED) & (4 * less >= more))


def eosin(rgb: Pixels) -> Mask:
    """Colloid and hyaline are as smooth as ink, but no ink is so pale a pink."""
    red, green, blue = rgb
    return np.asarray(pink_or_purple(rgb) & (red > blue) & (green >= PALE))


def has_structure(rgb: Pixels) -> bool:
    """Whether anything at low power is uneven, other than along an edge."""
    return bool(_around(_range(rgb[1]) >= 2 * TEXTURE, 3, np.minimum).any())


def cellular(rgb: Pixels, glass: Colour, *, is_grey: bool) -> Mask:
    """Which pixels, at about 3.5 µm each, lie among stained things the size of cells.

    This needs no list of stains or inks: ink is smooth, dust is grey, and an edge runs one way.
    """
    density = np.log((glass + np.float32(1)) / (rgb + np.float32(1)))
    red, green, blue = _around(density, 2, np.add)
    is_h_and_e = (red < H_AND_E[0] * green) & (blue < H_AND_E[1] * green)
    # JPEG keeps brightness sharp and smears colour, which would put a fringe along any pen.
    brightness = np.tensordot(LUMA, rgb, 1).round().astype(np.int16)
    # At the border, a slope cannot be told from a dip.
    dip = np.pad((_closed(brightness) - brightness)[2:-2, 2:-2], 2)
    depth = glass.max() - _around(brightness, 2, np.minimum)
    least = np.where(is_h_and_e, H_AND_E_DETAIL, OTHER_DETAIL) * depth
    detail = dip >= np.maximum(LEAST_DETAIL, least)
    found = _crowd(detail) >= SEVERAL
    if not is_grey:
        # Pixel by pixel, since brown and blue would average to grey.
        excess = np.ptp(density, axis=0) - OTHER_STAIN * np.abs(density).max(axis=0)
        # Those two also mix to grey, but unlike dust they leave no bare glass between.
        is_covered = _crowd(brightness <= glass.max() - COVERED) >= MOST
        found &= is_h_and_e | (_around(excess, 4, np.add) > 0) | is_covered
    if found.mean() < WIDEST_LINE and _runs_one_way(dip * detail):
        return np.zeros_like(found)
    return found


def _crowd(mask: Mask) -> NDArray[np.int16]:
    """How many of the 81 pixels around each are set."""
    return _around(mask.astype(np.int16), 4, np.add)


def _closed(plane: NDArray[np.int16]) -> NDArray[np.int16]:
    """With whatever is dark and under five pixels wide filled in. Edges stay as they are."""
    return _around(_around(plane, 2, np.maximum), 2, np.minimum)


def _runs_one_way(plane: NDArray[np.int16]) -> bool:
    down, across = np.gradient(plane.astype(np.float32))
    xx, yy, xy = (float(np.vdot(a, b)) for a, b in ((across, across), (down, down), (across, down)))
    return bool(np.hypot(xx - yy, 2 * xy) > ONE_DIRECTION * (xx + yy))


def _range(plane: NDArray[np.int16]) -> NDArray[Any]:
    return np.asarray(_around(plane, 1, np.maximum) - _around(plane, 1, np.minimum))


def _around(values: NDArray[Any], reach: int, combine: np.ufunc) -> NDArray[Any]:
    """Each pixel combined with those within `reach` of it, along the last two axes."""
    for _ in range(2):
        length = values.shape[-2]
        padded = values.take(np.arange(-reach, length + reach), axis=-2, mode="clip")
        shifted = (padded[..., start : start + length, :] for start in range(2 * reach + 1))
        values = functools.reduce(combine, shifted).swapaxes(-1, -2)
    return values
