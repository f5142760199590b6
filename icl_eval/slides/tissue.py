"""Finds the tiles that hold tissue."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from icl_eval.slides import masks
from icl_eval.slides.reader import Pair, Slide
from icl_eval.support.errors import CaseError

Corners = NDArray[np.int64]  # (N, 2): x and y in level-0 pixels, from the slide's origin.
_Block = tuple[range, range]  # Where adjacent tiles start, across and down.
_Overview = tuple[_Block, masks.Pixels]

SAMPLES = 8  # Mask pixels along a tile's side.
BLOCK_PIXELS = 1024  # Stored pixels along the side of one read, whatever the slide's size.
SURVEY_BLOCKS = 128  # Enough to cover any slide that has a pyramid.
CLOSE_MPP, LEAST_CLOSE, MOST_CLOSE = 3.5, 32, 256  # The closer look: µm a pixel, and its side.
MARGIN = 4  # Pixels of that look around the tile.
PLAIN_MPP = 0.5  # What a plain image is taken for.
EVEN, LEAST_GLASS = 0.75, 0.03  # Shares of a tile of glass, and of all tiles that must be such.
GLASS_SAMPLES = 15  # Tiles from which the glass's colour is taken.
MOSTLY = 0.7  # A tile of which this much is confirmed is taken as it looked at low power.
DIMMEST_GLASS, FAINT_TILE, COLOUR_STEP = 235, 200, 16  # In levels of 255.
PROOFS = 8  # Tiles of one colour that show cells, after which others are trusted to.
PATCH = 512  # An image no larger was cut from tissue, and has no glass to judge it by.


def tissue_tiles(
    slide: Slide, window: Pair, *, min_tissue: float, enough: int | None = None
) -> Corners:
    """The corners of the tiles that hold tissue, row by row.

    With `enough`, a large slide that has no small level is sampled until that many are found.
    """
    overviews = (_overview(slide, window, block) for block in _blocks(slide, window))
    survey = list(itertools.islice(overviews, SURVEY_BLOCKS))
    judge = _Judge(slide, window, survey)
    found: list[Pair] = []
    for read, overview in enumerate(itertools.chain(survey, overviews), start=1):
        found += judge.tiles(overview, min_tissue)
        if enough is not None and len(found) >= enough and read >= SURVEY_BLOCKS:
            break
    return np.array(sorted(found, key=lambda corner: corner[::-1]), np.int64).reshape(-1, 2)


class _Judge:
    """Looks closer at each tile that is not glass, until its colour has proved to be a stain's."""

    def __init__(self, slide: Slide, window: Pair, survey: Sequence[_Overview]) -> None:
        self._slide, self._window = slide, window
        self._is_patch = max(slide.size) <= PATCH
        self._is_grey = all((rgb == rgb[0]).all() for _, rgb in survey)
        # In a scan that is all out of focus, colour is the only sign left.
        is_sharp = any(masks.has_structure(rgb) for _, rgb in survey)
        self._needs_no_cells = masks.eosin if is_sharp else masks.pink_or_purple
        self._proofs: Counter[tuple[float, ...]] = Counter()
        # Where no glass shows, the brightest tissue is the nearest thing to it.
        brightest = max([DIMMEST_GLASS, *(rgb.max() for _, rgb in survey)])
        self._glass = np.full((3, 1, 1), brightest, np.int16)
        if not self._is_patch:
            self._find_glass(survey)

    def tiles(self, overview: _Overview, min_tissue: float) -> Iterator[Pair]:
        (xs, ys), raw = overview
        rgb = masks.balanced(raw, self._glass)
        possible = _by_tile(masks.marked(rgb))
        pixels, pink = _by_tile(rgb), _by_tile(self._needs_no_cells(rgb))
        if not self._is_patch:
            # Beside anything dark, a tinge is only its blurred edge.
            is_faint = pixels.min(axis=(0, 3, 4))[..., None, None] >= FAINT_TILE
            possible = possible | (is_faint & _by_tile(masks.tinged(raw, self._glass)))
        for row, column in np.argwhere(possible.mean(axis=(2, 3)) >= min_tissue).tolist():
            corner, at = (xs[column], ys[row]), (row, column)
            share = self._share(corner, pixels[:, row, column], possible[at], pink[at])
            if share >= min_tissue:
                yield corner

    def _share(
        self, corner: Pair, rgb: masks.Pixels, possible: masks.Mask, pink: masks.Mask
    ) -> float:
        """How much of a tile is tissue, of the part that may be."""
        colour = tuple((rgb[:, possible].mean(axis=1) // COLOUR_STEP).tolist())
        if self._is_patch or self._proofs[colour] >= PROOFS or pink[possible].mean() >= MOSTLY:
            return float(possible.mean())
        confirmed = possible & (pink | self._cells(corner))
        if confirmed[possible].mean() >= MOSTLY:
            self._proofs[colour] += 1
            return float(possible.mean())
        self._proofs[colour] -= PROOFS
        return float(confirmed.mean())

    def _find_glass(self, survey: Sequence[_Overview]) -> None:
        corners, colours, total = [], [], 0
        for (xs, ys), rgb in survey:
            is_even = _by_tile(masks.looks_like_glass(rgb)).mean(axis=(2, 3)) >= EVEN
            corners += [(xs[column], ys[row]) for row, column in np.argwhere(is_even).tolist()]
            colours.append(rgb[:, SAMPLES // 2 :: SAMPLES, SAMPLES // 2 :: SAMPLES][:, is_even])
            total += is_even.size
        if not corners or len(corners) < LEAST_GLASS * total:
            return
        # Faded tissue is as even at low power.
        tried = even_sample(np.arange(len(corners)), GLASS_SAMPLES).tolist()
        if empty := [place for place in tried if self._cells(corners[place]).mean() < 0.25]:
            self._glass[:, 0, 0] = np.median(np.hstack(colours)[:, empty], axis=1)

    def _cells(self, corner: Pair) -> masks.Mask:
        """The tile's mask of cells. It is judged with its surroundings."""
        slide, window = self._slide, np.array(self._window)
        mpp = np.array((PLAIN_MPP, PLAIN_MPP) if slide.is_plain else slide.mpp)
        step = CLOSE_MPP / mpp
        region = np.maximum(window + 2 * MARGIN * step, LEAST_CLOSE * step)
        region = np.minimum(region, slide.size).round()
        start = np.clip(corner - (region - window) // 2, 0, slide.size - region)
        size = (region / step).round().clip(SAMPLES, MOST_CLOSE)
        image = slide.read(_pair(start), _pair(region), _pair(size))
        rgb, glass = (masks.balanced(a, self._glass) for a in (masks.planes(image), self._glass))
        found = masks.cellular(rgb, glass, is_grey=self._is_grey)
        (left, top), (right, bottom) = (np.array([corner, corner + window]) - start) * size / region
        tile = Image.fromarray(found.astype(np.float32)).resize(
            (SAMPLES, SAMPLES), Image.Resampling.BOX, (left, top, right, bottom)
        )
        return np.asarray(tile) > 0


def _pair(values: NDArray[Any]) -> Pair:
    return int(values[0]), int(values[1])


def _blocks(slide: Slide, window: Pair) -> list[_Block]:
    """All of the slide's tiles, in an order of which any start is a fair sample."""
    stored = max(window) / slide.downsample(min(window) / SAMPLES)
    run = max(1, int(BLOCK_PIXELS / stored))
    across, down = (_runs(slide.size[axis], window[axis], run) for axis in (0, 1))
    blocks = list(itertools.product(across, down))
    random.Random(0).shuffle(blocks)
    return blocks


def _overview(slide: Slide, window: Pair, block: _Block) -> _Overview:
    xs, ys = block
    region = len(xs) * window[0], len(ys) * window[1]
    image = slide.read((xs[0], ys[0]), region, (len(xs) * SAMPLES, len(ys) * SAMPLES))
    return block, masks.planes(image)


def _by_tile(values: NDArray[Any]) -> NDArray[Any]:
    """The last two axes become rows of tiles, columns of tiles, and each tile's own two."""
    *planes, height, _ = values.shape
    return values.reshape(*planes, height // SAMPLES, SAMPLES, -1, SAMPLES).swapaxes(-3, -2)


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
