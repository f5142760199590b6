"""Tells tissue from glass, and finds the tiles that hold it."""

import itertools
import random

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from icl_eval.slides.reader import Pair, Slide
from icl_eval.support.errors import CaseError

Corners = NDArray[np.int64]  # (N, 2): x and y in level-0 pixels.

SAMPLES = 8  # Mask pixels along a tile's side.
BLOCK_PIXELS = 1024  # Stored pixels along the side of one read, whatever the slide's size.
SURVEY_BLOCKS = 128  # Enough to cover any slide that has a pyramid.

# In levels of 255.
STRONG_COLOUR, FAINT_COLOUR = 40, 5  # The spread of a pixel's channels.
GREEN_ABSORBED = 15  # Haematoxylin and eosin both absorb green; tinted glass hardly does.
TEXTURE = 5  # The range among neighbours. Glass is even, however it is lit or tinted.
DARK_GREY, NEAR_WHITE = 170, 248
BLACK, BLACK_COLOUR = 50, 20


def tissue_mask(overview: Image.Image) -> NDArray[np.bool_]:
    """Which pixels of a low-power image are stained, or faint but textured.

    Thresholds are fixed: one fitted to the image (Otsu's) splits an image that is all tissue
    in two, and loses pale tissue beside dark.
    """
    red, green, blue = np.asarray(overview).astype(np.int16).transpose(2, 0, 1)
    lightest = np.maximum(np.maximum(red, green), blue)
    darkest = np.minimum(np.minimum(red, green), blue)
    colour = lightest - darkest
    around = _neighbours(darkest)
    uneven = around.max(axis=0) - around.min(axis=0) >= TEXTURE
    # A mere edge, as between glass and padding, has even neighbours.
    textured = _neighbours(uneven).all(axis=0) & (darkest < NEAR_WHITE)
    if colour.any():
        stained = (colour >= STRONG_COLOUR) | (lightest - green >= GREEN_ABSORBED)
        tissue = stained | (textured & (colour >= FAINT_COLOUR))
    else:
        tissue = textured | (darkest < DARK_GREY)
    black = (lightest < BLACK) & (colour < BLACK_COLOUR)
    return np.asarray(tissue & ~black)


def tissue_tiles(
    slide: Slide, window: Pair, *, min_tissue: float, enough: int | None = None
) -> Corners:
    """The corners of the tiles that hold tissue, row by row.

    With `enough`, a large slide that has no small level is sampled until that many are found.
    """
    stored = max(window) / slide.downsample(min(window) / SAMPLES)
    run = max(1, int(BLOCK_PIXELS / stored))
    blocks = list(
        itertools.product(*(_runs(slide.size[axis], window[axis], run) for axis in (0, 1)))
    )
    random.Random(0).shuffle(blocks)
    found: list[Pair] = []
    for read, (xs, ys) in enumerate(blocks, start=1):
        overview = slide.read(
            (xs[0], ys[0]),
            (len(xs) * window[0], len(ys) * window[1]),
            (len(xs) * SAMPLES, len(ys) * SAMPLES),
        )
        shares = tissue_mask(overview).reshape(len(ys), SAMPLES, -1, SAMPLES).mean(axis=(1, 3))
        found += [(xs[column], ys[row]) for row, column in np.argwhere(shares >= min_tissue)]
        if enough is not None and len(found) >= enough and read >= SURVEY_BLOCKS:
            break
    return np.array(sorted(found, key=lambda corner: corner[::-1]), np.int64).reshape(-1, 2)


def even_sample(corners: Corners, most: int | None) -> Corners:
    """At most `most` tiles: one from each of as many equal stretches of the rows."""
    if most is None or len(corners) <= most:
        return corners
    # A fixed stride could match the length of a row and take a single column.
    edges = np.arange(most + 1) * len(corners) // most
    return corners[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def no_tissue(slide: Slide) -> CaseError:
    return CaseError(
        f"{slide.path} shows no tissue, or too little for one tile. "
        "Check that it is a brightfield scan of a stained section."
    )


def _runs(length: int, step: int, run: int) -> list[range]:
    """Where tiles start along one axis, in runs of adjacent tiles."""
    whole = range(0, length - step + 1, step)
    runs = [whole[start : start + run] for start in range(0, len(whole), run)]
    if whole and 2 * (length % step) >= step:
        # A wide margin gets a tile that overlaps its neighbour, rather than one with padding.
        runs.append(range(length - step, length - step + 1))
    return runs


def _neighbours(plane: NDArray[np.generic]) -> NDArray[np.int16]:
    """Each pixel's 3 x 3 neighbourhood, along a new first axis."""
    height, width = plane.shape
    padded = np.pad(plane, 1, mode="edge").astype(np.int16)
    return np.stack([padded[y : y + height, x : x + width] for y in range(3) for x in range(3)])
