"""Finds a patch encoder, ours or a user's, and checks what it returns.

An encoder is a function from uint8 RGB tiles, (N, side, side, 3), to vectors, (N, width). The
attributes that it may add are read in `TileEncoder`.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.plugins import Part, PartKind, is_import
from icl_eval.slides.encoders.pretrained import PretrainedEncoder
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.errors import CaseError, InputError, count
from icl_eval.support.hardware import Precision

ENCODERS = PartKind("encoder", {})
DEFAULT_BATCH = 32


def is_own(encoder: Any) -> bool:
    """Is it the user's code, rather than a checkpoint's name?"""
    return callable(encoder) or (is_import(str(encoder)) and not Path(encoder).is_dir())


def encoder_name(encoder: Any) -> str:
    """What feature files and indexes call it."""
    encoder = TileRecipe(encoder=encoder).encoder
    return ENCODERS.find(encoder).name if is_own(encoder) else str(encoder)


def open_encoder(
    recipe: TileRecipe, *, dtype: Precision | None = None, device: str | None = None
) -> "TileEncoder":
    encoder = recipe.encoder
    if not is_own(encoder):
        if encoder.startswith("<"):
            raise InputError(
                f"The encoder {encoder} was given in Python, so only its name was saved. "
                "Give it again, as encoder= or as --encoder module:attribute."
            )
        encoder = PretrainedEncoder(recipe, dtype=dtype, device=device)
    return TileEncoder(ENCODERS.find(encoder), recipe.tile_size)


class TileEncoder:
    def __init__(self, part: Part, tile_size: int) -> None:
        self.part, self._tile_size = part, tile_size
        self._width: int | None = None

    @property
    def batch_size(self) -> int:
        return self._count("batch_size", DEFAULT_BATCH)

    @property
    def input_size(self) -> int:
        """Tiles are scaled to this many pixels a side."""
        return self._count("input_size", self._tile_size)

    @property
    def threads(self) -> int:
        """How many may call it at once."""
        return self._count("threads", 1)

    @property
    def mixes_slides(self) -> bool:
        """May a batch hold several slides' tiles? Only if they cannot affect each other."""
        return bool(self.part.trait("mixes_slides", False))

    @property
    def precision(self) -> str:
        return str(self.part.trait("precision", "its own precision"))

    def running(self) -> AbstractContextManager[Any]:
        """Entered around all of a job's calls."""
        context: AbstractContextManager[Any] = self.part.trait("running", nullcontext)()
        return context

    def __call__(self, tiles: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        try:
            given = self.part(np.stack(tiles))
        except CaseError as error:  # A batch is no one slide's to fail.
            raise self.part.fault(f"raised CaseError: {error}") from error
        vectors = _as_numbers(given)
        if vectors is None or vectors.ndim != 2 or len(vectors) != len(tiles) or not vectors.size:
            what = type(given).__name__ if vectors is None else f"shape {vectors.shape}"
            raise self.part.fault(
                f"returned {what} for {count(len(tiles), 'tile')}. Return a row of numbers for each"
            )
        self._width = self._width or vectors.shape[1]
        if vectors.shape[1] != self._width:
            raise self.part.fault(f"returned width {self._width}, then {vectors.shape[1]}")
        return vectors

    def _count(self, name: str, default: int) -> int:
        value = self.part.trait(name, default)
        if not isinstance(value, int) or value < 1:
            raise self.part.fault(f"has {name} = {value!r}. Make it a whole number above 0")
        return value


def _as_numbers(given: Any) -> NDArray[np.float32] | None:
    """A copy, since an encoder may write its next answer into the same array."""
    if hasattr(given, "detach"):  # A torch tensor, of any device and precision.
        given = given.detach().float().cpu().numpy()
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError):
        return None
    return array.astype(np.float32) if array.dtype.kind in "biuf" else None
