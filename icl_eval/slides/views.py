"""The images through which a vision-language model sees a case's slides."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from PIL import Image

from icl_eval.slides.images import MAX_PIXELS, WHITE
from icl_eval.slides.masks import marked, planes
from icl_eval.slides.reader import Pair, Slide, check_mpp, checked_stamp, open_slide
from icl_eval.slides.tissue import Corners, even_sample, no_tissue, tissue_tiles
from icl_eval.support.errors import CaseError, InputError
from icl_eval.support.files import cache_folder, digest, replacing, write_text

ViewKind = Literal["mosaic", "thumbnail", "tiles"]

VERSION = 2  # Part of the cache key: raise it when the same options give other pixels.
FIELD_PIXELS, FIELD_MPP = 512, 0.5  # A tile shows 256 µm, or 512 pixels of a plain image.
FULL, PARTLY = 0.9, 0.25  # Shares of a tile that are tissue.
# Tried in turn, so that scant tissue is shown closer up and not amid glass.
FIELDS = ((FIELD_PIXELS, FULL), (256, FULL), (256, PARTLY), (128, PARTLY), (64, PARTLY))
SMALL_IMAGE, SMALL_SLIDE = 2048, 1024  # Used whole: a side in pixels, and the same at FIELD_MPP.
CANDIDATES, CANDIDATE_SIZE = 96, (256, 256)  # The tiles of a slide that are read and compared.
GAP = 2  # White pixels between tiles, so that a mosaic is not taken for one field.
SIZES, COUNTS = range(32, 4097), range(1, 65)


@dataclass(frozen=True, slots=True)
class _Offer:
    """What one slide can show, best first, and how much tissue that stands for."""

    images: list[Image.Image]
    weight: float


def make_views(
    slides: Sequence[Path],
    *,
    kind: ViewKind = "mosaic",
    size: int = 512,
    count: int = 4,
    mpp: float | None = None,
    listed_mpp: Iterable[tuple[Path, float]] = (),
) -> tuple[Path, ...]:
    """Cached PNGs of one case's slides, at most `size` pixels a side.

    `mosaic` is one image of `count` tiles, `tiles` is `count` images, and `thumbnail` is one
    image of the slides whole. A slide that states no believable resolution takes its own from
    `listed_mpp`, or else `mpp`.
    """
    check_mpp(mpp)
    if kind not in get_args(ViewKind) or size not in SIZES or count not in COUNTS:
        raise InputError(
            f"Views of kind '{kind}', size {size} and count {count} cannot be made. Give a kind "
            f"among {', '.join(get_args(ViewKind))}, a size from {SIZES[0]} to {SIZES[-1]} "
            f"and a count from {COUNTS[0]} to {COUNTS[-1]}."
        )
    if not slides:
        raise CaseError("There is no slide to show. Give the case at least one.")
    paths = sorted(set(slides), key=lambda path: (path.name, path))
    folder = cache_folder("views")
    listed = dict(listed_mpp)
    states = [(checked_stamp(path), listed.get(path)) for path in paths]
    key = digest(VERSION, states, kind, size, count, mpp)
    listing = folder / f"{key}.txt"
    if (views := _cached(listing)) is None:
        # One in memory at a time.
        opened = (open_slide(path, mpp=mpp, listed=listed.get(path)) for path in paths)
        views = tuple(_save(image, folder) for image in _draw(opened, kind, size, count))
        write_text(listing, "".join(f"{view.name}\n" for view in views) + "end")
    return views


def _cached(listing: Path) -> tuple[Path, ...] | None:
    """The views that a listing names, if it and they are all whole."""
    try:
        *names, last = listing.read_text().split("\n")
        for name in names:
            with Image.open(listing.with_name(name)) as image:
                image.verify()
    except (OSError, ValueError, SyntaxError):
        return None
    return tuple(map(listing.with_name, names)) if last == "end" else None


def _save(image: Image.Image, folder: Path) -> Path:
    path = folder / f"{digest(image.size, hashlib.sha256(image.tobytes()).hexdigest())}.png"
    image.info.clear()  # A colour profile would make equal pixels look different.
    with replacing(path) as scratch:
        image.save(scratch, "PNG", compress_level=1)
    return path


def _draw(slides: Iterable[Slide], kind: ViewKind, size: int, count: int) -> list[Image.Image]:
    if kind == "thumbnail":
        return [_grid([_whole(slide, size) for slide in slides], size)]
    offers = [
        _Offer([_whole(slide, size)], _area(slide, slide.size))
        if kind == "mosaic" and _is_small(slide)
        else _best_tiles(slide, size, count)
        for slide in slides
    ]
    images = _share_out(offers, count)
    return images if kind == "tiles" else [_grid(images, size)]


def _is_small(slide: Slide) -> bool:
    limit = slide.window(SMALL_IMAGE if slide.is_plain else SMALL_SLIDE, FIELD_MPP)
    return slide.size[0] <= limit[0] and slide.size[1] <= limit[1]


def _area(slide: Slide, region: Pair) -> float:
    """A level-0 region's area in tiles, so that slides of any resolution compare."""
    return math.prod(region) / math.prod(slide.window(FIELD_PIXELS, FIELD_MPP))


def _whole(slide: Slide, size: int) -> Image.Image:
    # Tissue is judged at one scale, whatever the size asked for.
    image = slide.read((0, 0), slide.size, _fit(slide.shape, max(size, 512)))
    overview = image.reduce(max(1, math.ceil(4 * max(image.size) / max(slide.size))))
    if marked(planes(overview)).mean() < 1e-4:
        _candidates(slide, 1)  # It may be too small or faint to be seen from so far.
    return _shrink(image, size)


def _best_tiles(slide: Slide, size: int, count: int) -> _Offer:
    from icl_eval.slides.representative import representative  # scipy is slow to import.

    window, corners = _candidates(slide, count)
    sample = [(x, y) for x, y in even_sample(corners, CANDIDATES).tolist()]
    chosen = representative([slide.read(at, window, CANDIDATE_SIZE) for at in sample], count)
    images = [slide.read(sample[index], window, (size, size)) for index in chosen]
    return _Offer(images, len(corners) * _area(slide, window))


def _candidates(slide: Slide, count: int) -> tuple[Pair, Corners]:
    """The widest field of which the slide's tissue fills `count`, and where they lie."""
    for field, min_tissue in FIELDS:
        # Square fields, even on a plain image that is narrower than one.
        pixels = min(field, *slide.size) if slide.is_plain else field
        window = slide.window(pixels, FIELD_MPP)
        corners = tissue_tiles(slide, window, min_tissue=min_tissue, enough=CANDIDATES)
        if len(corners) >= count:
            break
        # Smaller fields would mean reading all of an empty slide at ever higher power.
        if not len(corners) and min_tissue == PARTLY and math.prod(slide.size) > MAX_PIXELS:
            break
    if not len(corners):
        raise no_tissue(slide)
    return window, corners


def _share_out(offers: Sequence[_Offer], count: int) -> list[Image.Image]:
    """One image from each slide, largest first, then more in proportion to their tissue."""
    places = sorted(
        (rank > 0, -offer.weight / (rank + 1), index)
        for index, offer in enumerate(offers)
        for rank in range(len(offer.images))
    )
    shares = Counter(index for *_, index in places[:count])
    return [image for index, share in shares.items() for image in offers[index].images[:share]]


def _grid(images: Sequence[Image.Image], size: int) -> Image.Image:
    if len(images) == 1:
        return images[0]
    columns = math.ceil(math.sqrt(len(images)))
    step = (size + GAP) // columns
    canvas = Image.new("RGB", (size, size), WHITE)
    for place, image in enumerate(images):
        row, column = divmod(place, columns)
        canvas.paste(_shrink(image, max(1, step - GAP)), (column * step, row * step))
    return canvas


def _shrink(image: Image.Image, side: int) -> Image.Image:
    return image.resize(_fit(image.size, side), Image.Resampling.BICUBIC)


def _fit(size: Pair, side: int) -> Pair:
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
