"""Turns slides into cached patch features."""

import itertools
import os
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from icl_eval.data.features.formats import FORMAT_VERSION
from icl_eval.slides.encoders.protocol import is_own, open_encoder
from icl_eval.slides.feature_file import Header, read_header, write_features
from icl_eval.slides.reader import Pair, assumed_resolution, check_mpp, checked_stamp, open_slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.threads import map_ahead
from icl_eval.slides.tiling import VERSION as TILING_VERSION
from icl_eval.slides.tiling import Tiling, tile_slide
from icl_eval.support.errors import CaseError
from icl_eval.support.files import cache_folder, digest
from icl_eval.support.hardware import Precision
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

MOST_READERS = 8
NO_FINGERPRINT = "unknown"
OWN_MPP = "own"
Outcome = Path | CaseError
OnDone = Callable[[Path, Outcome], None]


@dataclass(slots=True, kw_only=True, eq=False)
class _Job:
    tiling: Tiling
    stamp: str
    error: CaseError | None = None  # Set by the worker that meets a damaged tile.


_Tile = tuple[_Job, Pair]
_Read = tuple[_Job, NDArray[np.uint8] | None]
_Encoded = tuple[_Job, NDArray[np.float32] | None]


class SlideEmbedder:
    """Computes a slide's features once, unless the encoder has no fingerprint.

    `mpp` is the resolution of slides that state no believable one.
    """

    def __init__(
        self,
        recipe: TileRecipe,
        *,
        mpp: float | None = None,
        dtype: Precision | None = None,
        device: str | None = None,
    ) -> None:
        check_mpp(mpp)
        self.recipe = recipe
        self._mpp, self._dtype = mpp, dtype
        self._encoder = open_encoder(recipe, dtype=dtype, device=device)
        part = self._encoder.part
        self.reusable = part.fingerprint is not None
        self._revision = part.fingerprint or NO_FINGERPRINT
        # With no fingerprint, each job's files match no other job's.
        self._job = "" if self.reusable else f"-{processes().gather([uuid.uuid4().hex[:12]])[0]}"
        # The cache serves all of a user's projects, and two may each have an `encode`, version 1.
        self._home = [getattr(part.target, "__module__", "")] if is_own(recipe.encoder) else []

    @property
    def identity(self) -> Header:
        """What two sets of features must share to be comparable."""
        return {
            "encoder": self._encoder.part.name,
            "revision": self._revision,
            "tile_size": self.recipe.tile_size,
            "mpp": self.recipe.mpp,
        }

    @property
    def settings(self) -> Header:
        """All that decides the features, bar the slide and its resolution."""
        return self.identity | {
            "revision": self._revision + self._job,
            "format_version": FORMAT_VERSION,
            "min_tissue": self.recipe.min_tissue,
            "max_tiles": self.recipe.max_tiles or "all",
            "dtype": self._dtype or "auto",
        }

    def embed(
        self,
        slides: Sequence[Path],
        *,
        listed_mpp: Mapping[Path, float] = {},
        on_done: OnDone | None = None,
    ) -> dict[Path, Path | CaseError]:
        """Each slide's .h5 file in the cache, or why it has none.

        `on_done` hears of each slide as it finishes.
        """
        outcomes: dict[Path, Outcome] = {}

        def finish(slide: Path, outcome: Outcome) -> None:
            outcomes[slide] = outcome
            if on_done is not None:
                on_done(slide, outcome)

        for slide in dict.fromkeys(slides):
            if (known := self._look_up(slide, listed_mpp.get(slide))) is not None:
                finish(slide, known)
        if waiting := [slide for slide in dict.fromkeys(slides) if slide not in outcomes]:
            with progress("Embedding slides", len(waiting)) as advance:
                self._compute(waiting, listed_mpp, finish, advance)
        return {slide: outcomes[slide] for slide in slides}

    def _cache_file(self, stamp: str, mpp: float | str | None) -> Path:
        key = digest(self.settings, TILING_VERSION, stamp, mpp, *self._home)
        return cache_folder("features") / f"{key}.h5"

    def _look_up(self, slide: Path, listed: float | None) -> Outcome | None:
        try:
            stamp = checked_stamp(slide)
        except CaseError as error:
            return error
        # A slide is filed under the user's resolution, or its lack, only if it states none.
        assumed = assumed_resolution(slide, self._mpp, listed)
        files = (self._cache_file(stamp, mpp) for mpp in (OWN_MPP, assumed))
        return next((file for file in files if read_header(file)), None)

    def _compute(
        self,
        slides: Sequence[Path],
        listed_mpp: Mapping[Path, float],
        finish: OnDone,
        advance: Callable[[float], None],
    ) -> None:
        """Stream the tiles of all slides through the encoder, so that batches stay full."""

        def tiles(plans: Iterator[_Job | CaseError]) -> Iterator[_Tile]:
            for slide, plan in zip(slides, plans, strict=True):
                if isinstance(plan, CaseError):
                    finish(slide, plan)
                    advance(1)
                    continue
                for x, y in plan.tiling.corners.tolist():
                    if plan.error is None:
                        yield plan, (x, y)

        plans = map_ahead(lambda s: self._plan(s, listed_mpp.get(s)), slides, workers=1, ahead=1)
        with closing(plans):
            stream = tiles(plans)
            if (first := next(stream, None)) is None:
                return
            batches = self._batches(itertools.chain([first], stream))
            with self._encoder.running(), closing(self._encoded(batches)) as work:
                encoded = itertools.chain.from_iterable(work)
                for job, rows in itertools.groupby(encoded, key=lambda item: item[0]):
                    # Stop at its last tile, so that a fault in the next batch cannot lose it.
                    own = itertools.islice(rows, len(job.tiling.corners))
                    finish(job.tiling.slide.path, self._save(job, own, advance))

    def _batches(self, tiles: Iterator[_Tile]) -> Iterator[list[_Tile]]:
        mixes, size = self._encoder.mixes_slides, self._encoder.batch_size
        for _, together in itertools.groupby(tiles, key=lambda tile: mixes or tile[0]):
            while batch := list(itertools.islice(together, size)):
                yield batch

    def _encoded(self, batches: Iterator[list[_Tile]]) -> Generator[list[_Encoded], None, None]:
        if (threads := self._encoder.threads) > 1:
            yield from map_ahead(
                lambda b: self._encode(self._read(b)), batches, workers=threads, ahead=4 * threads
            )
            return
        # Only the reading leaves this thread: torch's current GPU and grad mode belong to a thread.
        readers = min(os.cpu_count() or 1, MOST_READERS)
        with closing(map_ahead(self._read, batches, workers=readers, ahead=2 * readers)) as read:
            yield from map(self._encode, read)

    def _plan(self, path: Path, listed: float | None) -> _Job | CaseError:
        try:
            stamp = checked_stamp(path)  # Taken first: a slide may change while it is read.
            slide = open_slide(path, mpp=self._mpp, listed=listed)
            return _Job(tiling=tile_slide(slide, self.recipe), stamp=stamp)
        except CaseError as error:
            return CaseError(str(error))  # The traceback would keep the slide in memory.

    def _read(self, batch: list[_Tile]) -> list[_Read]:
        size, side = (self.recipe.tile_size, self.recipe.tile_size), self._encoder.input_size
        tiles: list[_Read] = []
        for job, corner in batch:
            try:
                tile = job.tiling.slide.read(corner, job.tiling.window, size)
            except CaseError as error:
                job.error = CaseError(str(error))
                tiles.append((job, None))
            else:
                tiles.append((job, np.asarray(tile.resize((side, side), Image.Resampling.BICUBIC))))
        return tiles

    def _encode(self, batch: list[_Read]) -> list[_Encoded]:
        tiles = [tile for _, tile in batch if tile is not None]
        rows = iter(self._encoder(tiles) if tiles else ())
        return [(job, None if tile is None else next(rows)) for job, tile in batch]

    def _save(
        self, job: _Job, encoded: Iterator[_Encoded], advance: Callable[[float], None]
    ) -> Outcome:
        slide, precision = job.tiling.slide, self._encoder.precision
        shown = 0.0

        def rows() -> Iterator[NDArray[np.float32]]:
            nonlocal shown
            for done, (_, row) in enumerate(encoded):
                if row is None:
                    break
                if not np.isfinite(row).all():
                    job.error = CaseError(
                        f"{slide.path}: {self._encoder.part.name} gave features that are not "
                        f"finite in {precision}. Try --dtype float32, or another encoder."
                    )
                    break
                yield row
                # Steps of 1/1024 add up exactly, so the bar counts whole slides rightly.
                reached = 1024 * done // len(job.tiling.corners) / 1024
                advance(reached - shown)
                shown = reached
            if job.error is not None:
                raise CaseError(str(job.error))

        header: dict[str, object] = {
            **self.settings,
            "precision": precision,
            "slide_stamp": job.stamp,
            "slide_mpp": 0.0 if slide.is_plain else slide.mpp[0],
            "tiling_version": TILING_VERSION,
            "window": job.tiling.window,
        }
        if slide.assumed_mpp is not None:
            header["assumed_mpp"] = slide.assumed_mpp
        file = self._cache_file(job.stamp, None if slide.is_plain else slide.assumed_mpp or OWN_MPP)
        try:
            write_features(file, rows(), coords=job.tiling.coords, header=header)
        except CaseError:
            return cast(CaseError, job.error)
        finally:
            advance(1 - shown)
        return file
