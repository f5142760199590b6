"""Turns slides into cached patch features."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from icl_eval.data.features.formats import FORMAT_VERSION
from icl_eval.slides.feature_file import Header, read_header, write_features
from icl_eval.slides.reader import Pair, Slide, check_mpp, checked_stamp, open_slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.threads import map_ahead
from icl_eval.slides.tissue import Corners, even_sample, no_tissue, tissue_tiles
from icl_eval.support.errors import CaseError
from icl_eval.support.files import cache_folder, digest
from icl_eval.support.hardware import Precision
from icl_eval.support.hub import locate_model
from icl_eval.support.progress import progress

if TYPE_CHECKING:
    from icl_eval.slides.encoders.network import TileEncoder

Outcome = Path | CaseError
OnDone = Callable[[Path, Outcome], None]


@dataclass(slots=True, kw_only=True, eq=False)
class _Job:
    slide: Slide
    stamp: str
    window: Pair
    corners: Corners
    error: CaseError | None = None  # Set by the worker that meets a damaged tile.


_Tile = tuple[_Job, Pair]
_Encoded = tuple[_Job, NDArray[np.float32] | None]


class SlideEmbedder:
    """Loads its model only when a slide needs it.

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
        self._mpp, self._dtype, self._device = mpp, dtype, device
        self._source = locate_model(recipe.encoder)

    @property
    def identity(self) -> Header:
        """What two sets of features must share to be comparable."""
        return {
            "encoder": self.recipe.encoder,
            "revision": self._source.revision,
            "tile_size": self.recipe.tile_size,
            "mpp": self.recipe.mpp,
        }

    @property
    def settings(self) -> Header:
        """All that decides the features, bar the slide and its resolution."""
        return self.identity | {
            "format_version": FORMAT_VERSION,
            "min_tissue": self.recipe.min_tissue,
            "max_tiles": self.recipe.max_tiles or "all",
            "dtype": self._dtype or "auto",
        }

    def embed(
        self, slides: Sequence[Path], *, on_done: OnDone | None = None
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
            if (known := self._look_up(slide)) is not None:
                finish(slide, known)
        if waiting := [slide for slide in dict.fromkeys(slides) if slide not in outcomes]:
            with progress("Embedding slides", len(waiting)) as advance:
                self._compute(waiting, finish, advance)
        return {slide: outcomes[slide] for slide in slides}

    @cached_property
    def _encoder(self) -> "TileEncoder":
        from icl_eval.slides.encoders.network import TileEncoder  # torch takes seconds to import.

        return TileEncoder(
            self._source, tile_size=self.recipe.tile_size, dtype=self._dtype, device=self._device
        )

    def _cache_file(self, stamp: str, assumed_mpp: float | None) -> Path:
        key = digest(self.settings, stamp, float(assumed_mpp or 0))
        return cache_folder("features") / f"{key}.h5"

    def _look_up(self, slide: Path) -> Outcome | None:
        try:
            stamp = checked_stamp(slide)
        except CaseError as error:
            return error
        # A slide is filed under the stated resolution only if it needed it.
        files = (self._cache_file(stamp, assumed) for assumed in (None, self._mpp))
        return next((file for file in files if read_header(file)), None)

    def _compute(
        self, slides: Sequence[Path], finish: OnDone, advance: Callable[[float], None]
    ) -> None:
        """Stream the tiles of all slides through the encoder, so that batches stay full."""

        def tiles(plans: Iterator[_Job | CaseError]) -> Iterator[_Tile]:
            for slide, plan in zip(slides, plans, strict=True):
                if isinstance(plan, CaseError):
                    finish(slide, plan)
                    advance(1)
                    continue
                for x, y in plan.corners.tolist():
                    if plan.error is None:
                        yield plan, (x, y)

        with closing(map_ahead(self._plan, slides, workers=1, ahead=1)) as plans:
            stream = tiles(plans)
            if (first := next(stream, None)) is None:
                return
            encoder = self._encoder
            stream = itertools.chain([first], stream)
            batches = iter(lambda: list(itertools.islice(stream, encoder.batch_size)), [])
            work = map_ahead(
                self._encode, batches, workers=encoder.workers, ahead=4 * encoder.workers
            )
            with encoder.shared_cores(), closing(work):
                encoded = itertools.chain.from_iterable(work)
                for job, rows in itertools.groupby(encoded, key=lambda item: item[0]):
                    finish(job.slide.path, self._save(job, rows, advance))

    def _plan(self, path: Path) -> _Job | CaseError:
        try:
            stamp = checked_stamp(path)  # Taken first: a slide may change while it is read.
            slide = open_slide(path, mpp=self._mpp)
            window = slide.window(self.recipe.tile_size, self.recipe.mpp)
            if window[0] > slide.size[0] or window[1] > slide.size[1]:
                raise CaseError(
                    f"{path} is {slide.size[0]} x {slide.size[1]} pixels, smaller than one tile "
                    f"({window[0]} x {window[1]}). Check that it is the whole scan."
                )
            corners = tissue_tiles(slide, window, min_tissue=self.recipe.min_tissue)
        except CaseError as error:
            return CaseError(str(error))  # The traceback would keep the slide in memory.
        if not len(corners):
            return no_tissue(slide)
        corners = even_sample(corners, self.recipe.max_tiles)
        return _Job(slide=slide, stamp=stamp, window=window, corners=corners)

    def _encode(self, batch: list[_Tile]) -> list[_Encoded]:
        size = (self.recipe.tile_size, self.recipe.tile_size)
        images = {}
        for place, (job, corner) in enumerate(batch):
            try:
                images[place] = job.slide.read(corner, job.window, size)
            except CaseError as error:
                job.error = CaseError(str(error))
        rows = dict(zip(images, self._encoder(list(images.values())), strict=True))
        return [(job, rows.get(place)) for place, (job, _) in enumerate(batch)]

    def _save(
        self, job: _Job, encoded: Iterator[_Encoded], advance: Callable[[float], None]
    ) -> Outcome:
        precision = self._encoder.precision
        shown = 0.0

        def rows() -> Iterator[NDArray[np.float32]]:
            nonlocal shown
            for done, (_, row) in enumerate(encoded):
                if row is None:
                    break
                if not np.isfinite(row).all():
                    job.error = CaseError(
                        f"{job.slide.path}: {self.recipe.encoder} gave features that are not "
                        f"finite in {precision}. Try --dtype float32, or another encoder."
                    )
                    break
                yield row
                # Steps of 1/1024 add up exactly, so the bar counts whole slides rightly.
                reached = 1024 * done // len(job.corners) / 1024
                advance(reached - shown)
                shown = reached
            if job.error is not None:
                raise CaseError(str(job.error))

        header = self.settings | {"precision": precision, "slide_stamp": job.stamp}
        if job.slide.assumed_mpp is not None:
            header["assumed_mpp"] = job.slide.assumed_mpp
        file = self._cache_file(job.stamp, job.slide.assumed_mpp)
        try:
            write_features(file, rows(), coords=job.corners, header=header | {"window": job.window})
        except CaseError:
            return cast(CaseError, job.error)
        finally:
            advance(1 - shown)
        return file
