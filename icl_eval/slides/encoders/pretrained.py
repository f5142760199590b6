"""The built-in encoder: a transformers or timm checkpoint, on the hub or in a folder."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from icl_eval.slides.encoders.published import network_recipe
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.files import cache_folder, digest
from icl_eval.support.hardware import Precision
from icl_eval.support.hub import locate_model

if TYPE_CHECKING:
    from icl_eval.slides.encoders.network import Network


class PretrainedEncoder:
    """Once a checkpoint is known to load whole, it is loaded only when a tile needs it."""

    mixes_slides = True

    def __init__(self, recipe: TileRecipe, *, dtype: Precision | None, device: str | None) -> None:
        self.name: str = recipe.encoder
        self._tile_size, self._dtype, self._device = recipe.tile_size, dtype, device
        self._source = locate_model(recipe.encoder)
        self._recipe = network_recipe(self._source, recipe.network)
        added = self._recipe.model_dump(exclude={"known_by"}, exclude_defaults=True)
        self.fingerprint = self._source.revision + (f"+{digest(added)[:8]}" if added else "")

        # Earlier versions kept the features of checkpoints that they had loaded only in part.
        loads_whole = cache_folder("encoders") / digest(self.fingerprint)
        if not loads_whole.exists():
            _ = self._network
            loads_whole.touch()

    @cached_property
    def _network(self) -> "Network":
        from icl_eval.slides.encoders.network import Network  # torch takes seconds to import.

        return Network(self._source, self._recipe, self._tile_size, self._dtype, self._device)

    @property
    def batch_size(self) -> int:
        return self._network.batch_size

    @property
    def input_size(self) -> int:
        return self._network.input_size

    @property
    def threads(self) -> int:
        return self._network.threads

    @property
    def precision(self) -> Precision:
        return self._network.precision

    def running(self) -> AbstractContextManager[None]:
        return self._network.shared_cores()

    def __call__(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self._network(tiles)
