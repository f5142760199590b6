"""Does to a case's slides all that a run would, short of encoding them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from icl_eval.data.case import Case
from icl_eval.slides.reader import Slide, check_mpp, open_slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.tiling import Tiling, tile_slide
from icl_eval.slides.views import make_views
from icl_eval.support.errors import CaseError, count

SIDE = 400  # Pixels along a picture's longer side.
OUTLINE = (0, 170, 60)  # Green, as no routine stain is.
LEAST_BOX = 8  # Smaller tiles are outlined together, since their own lines would hide the tissue.


@dataclass(frozen=True, slots=True)
class Picture:
    caption: str
    jpeg: bytes | None  # A cohort's pictures would not fit in memory as pixels.


@dataclass(frozen=True, slots=True)
class Inspection:
    id: str
    problem: str  # Empty if the case is usable.
    pictures: list[Picture]  # Its slides, and then its views.


@dataclass(frozen=True, slots=True, kw_only=True)
class Inspector:
    recipe: TileRecipe | None  # None if the features are ready-made.
    mpp: float | None
    view_options: Mapping[str, Any]
    reads_tiles: bool
    draws: bool

    def __post_init__(self) -> None:
        check_mpp(self.mpp)

    def inspect(self, case: Case) -> Inspection:
        listed = dict(case.listed_mpp)
        found = [self._slide(path, listed.get(path)) for path in case.slides]
        pictures = [picture for picture, _ in found]
        if problems := [problem for _, problem in found if problem]:
            return Inspection(case.id, " ".join(problems), pictures)
        try:
            views = make_views(
                case.slides, mpp=self.mpp, listed_mpp=case.listed_mpp, **self.view_options
            )
        except CaseError as error:
            return Inspection(case.id, str(error), pictures)
        for view in views if self.draws else ():
            with Image.open(view) as image:
                pictures.append(Picture("What a model sees", _jpeg(image)))
        return Inspection(case.id, "", pictures)

    def _slide(self, path: Path, listed: float | None) -> tuple[Picture, str]:
        facts, image, problem = [], None, ""
        try:
            slide = open_slide(path, mpp=self.mpp, listed=listed)
            image = _overview(slide) if self.draws else None
            if self.recipe is not None:
                tiling = tile_slide(slide, self.recipe)
                facts = [_scale(slide), count(len(tiling.corners), "tile")]
                if image is not None:
                    _outline(image, tiling)
                for x, y in tiling.corners.tolist() if self.reads_tiles else ():
                    slide.read((x, y), tiling.window, (self.recipe.tile_size,) * 2)
        except CaseError as error:
            problem = str(error)
        jpeg = None if image is None else _jpeg(image)
        return Picture(f"{path.name}\n{', '.join(facts)}", jpeg), problem


def _scale(slide: Slide) -> str:
    if slide.is_plain:
        return "Taken at its own pixels"
    return f"{slide.mpp[0]:.3g} µm a pixel" + (" as you stated" if slide.assumed_mpp else "")


def _overview(slide: Slide) -> Image.Image:
    width, height = (max(1, round(SIDE * side / max(slide.shape))) for side in slide.shape)
    return slide.read((0, 0), slide.size, (width, height))


def _outline(image: Image.Image, tiling: Tiling) -> None:
    scale = image.width / tiling.slide.size[0], image.height / tiling.slide.size[1]
    starts, ends = (
        (tiling.corners * scale).round(),
        ((tiling.corners + tiling.window) * scale).round(),
    )
    area = Image.new("L", image.size)
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        ImageDraw.Draw(area).rectangle((*start, *end), fill=255)
        if end[0] - start[0] >= LEAST_BOX:
            ImageDraw.Draw(image).rectangle((*start, *end), outline=OUTLINE)
    image.paste(OUTLINE, mask=ImageChops.subtract(area.filter(ImageFilter.MaxFilter(3)), area))


def _jpeg(image: Image.Image) -> bytes:
    image.thumbnail((SIDE, SIDE))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=88, subsampling=0)
    return content.getvalue()
