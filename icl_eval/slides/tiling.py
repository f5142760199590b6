"""The tiles of a slide that an encoder reads."""

from dataclasses import dataclass

import numpy as np

from icl_eval.slides.reader import Pair, Slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.tissue import Corners, even_sample, no_tissue, tissue_tiles
from icl_eval.support.errors import CaseError

VERSION = 2  # Stored with features: raise it when the same recipe gives other tiles or pixels.


@dataclass(frozen=True, slots=True, eq=False)
class Tiling:
    slide: Slide
    window: Pair  # A tile's size in level-0 pixels.
    corners: Corners

    @property
    def coords(self) -> Corners:
        """The corners as other programs count them, from the corner of the file's level 0."""
        return np.add(self.corners, self.slide.origin, dtype=np.int64)


def tile_slide(slide: Slide, recipe: TileRecipe) -> Tiling:
    window, size = slide.window(recipe.tile_size, recipe.mpp), slide.size
    if slide.is_flat:  # It may well be one patch, which is then scaled up.
        window = min(window[0], size[0]), min(window[1], size[1])
    if window[0] > size[0] or window[1] > size[1]:
        raise CaseError(
            f"{slide.path} is {size[0]} x {size[1]} pixels, smaller than one tile "
            f"({window[0]} x {window[1]}). Check that it is the whole scan."
        )
    corners = tissue_tiles(slide, window, min_tissue=recipe.min_tissue)
    if not len(corners):
        raise no_tissue(slide)
    return Tiling(slide, window, even_sample(corners, recipe.max_tiles))
