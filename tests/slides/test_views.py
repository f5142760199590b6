import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFilter

from icl_eval.slides import tissue, views
from icl_eval.slides.representative import representative
from icl_eval.slides.tiff import TiffScan
from icl_eval.slides.views import make_views
from icl_eval.support.errors import CaseError, InputError


def pixels(path):
    with Image.open(path) as image:
        assert (image.format, image.mode) == ("PNG", "RGB")
        return np.asarray(image)


def test_a_small_image_is_used_whole(real_data):
    path = real_data / "regions/images/TCGA-49-4488-01Z-00-DX1.jpg"
    (view,) = make_views([path])
    np.testing.assert_array_equal(pixels(view), Image.open(path).resize((512, 512)))
    assert len(set(make_views([path], kind="tiles", count=6))) == 6


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [("mosaic", [(300, 300)]), ("thumbnail", [(300, 224)]), ("tiles", [(300, 300)] * 4)],
)
def test_each_kind_of_view_shows_a_real_slide(real_data, kind, shapes):
    made = make_views([real_data / "slides/cmu-1-small-region.svs"], kind=kind, size=300)
    assert [pixels(view).shape[:2] for view in made] == shapes
    least_tissue = 0.2 if kind == "thumbnail" else 0.7
    assert all((pixels(view).min(axis=2) < 220).mean() > least_tissue for view in made)


def test_tiles_avoid_pen_blur_and_blank(tmp_path, texture, write_slide):
    common, rare = texture(512, "sheets"), texture(512, "glands")
    blurred = np.asarray(Image.fromarray(rare).filter(ImageFilter.GaussianBlur(5)))
    inked, holed = rare.copy(), rare.copy()
    inked[200:300] = (30, 120, 90)
    holed[:, :200] = 244
    fields = [blurred] * 5 + [inked] * 5 + [holed] * 5 + [rare] * 2 + [common] * 3
    grid = np.vstack([np.hstack(fields[row::4]) for row in range(4)])

    made = make_views([write_slide(tmp_path / "a.tif", grid)], kind="tiles", count=2)

    shown = [pixels(view) for view in made]
    assert all(np.array_equal(tile, common) or np.array_equal(tile, rare) for tile in shown)


def test_the_largest_cluster_comes_first(texture):
    patterns = ["glands", "spindle", "sheets", "spindle", "sheets", "spindle"] * 3
    rng = np.random.default_rng(0)
    tiles = [
        Image.fromarray(np.roll(texture(448, pattern), rng.integers(448), axis=0))
        for pattern in patterns
    ]
    assert [patterns[index] for index in representative(tiles, 1)] == ["spindle"]


def test_every_slide_of_a_case_is_shown_whatever_their_order(drawn):
    slides = list(drawn.values())
    together = make_views(slides, kind="tiles", count=3)
    assert all(set(together) & set(make_views([s], kind="tiles", count=3)) for s in slides)
    assert make_views(slides) == make_views(slides[::-1]) != make_views(slides[:2])
    assert len(make_views(slides, kind="thumbnail")) == 1


def test_views_are_named_by_their_pixels_and_never_stale(drawn, tmp_path, monkeypatch):
    copy = shutil.copy(drawn["glands"], tmp_path / "copy.tiff")
    with ThreadPoolExecutor(4) as pool:
        (made,) = set(pool.map(make_views, [[copy], [drawn["glands"]]] * 2))
    original = pixels(made[0])
    with monkeypatch.context() as patch:
        patch.delattr(views, "open_slide")
        assert make_views([copy]) == made

    os.truncate(made[0], 5000)
    np.testing.assert_array_equal(pixels(make_views([copy])[0]), original)
    shutil.copy(drawn["sheets"], copy)
    assert make_views([copy]) == make_views([drawn["sheets"]]) != made


def test_a_slide_with_no_pyramid_is_only_sampled(tmp_path, texture, write_slide, monkeypatch):
    path = write_slide(tmp_path / "flat.tif", texture(3072, "sheets"), downsamples=(1,))
    areas, read_region = [], TiffScan.region
    monkeypatch.setattr(tissue, "SURVEY_BLOCKS", 1)
    monkeypatch.setattr(views, "CANDIDATES", 4)
    monkeypatch.setattr(
        TiffScan,
        "region",
        lambda *arguments: areas.append(np.prod(arguments[-1])) or read_region(*arguments),
    )
    make_views([path])
    assert sum(areas) < 3072**2 / 2


@pytest.mark.parametrize("kind", ["mosaic", "thumbnail", "tiles"])
def test_blank_and_missing_slides_fail_their_case(tmp_path, write_slide, kind):
    white = np.full((1200, 1200, 3), 250, np.uint8)
    Image.fromarray(white).save(tmp_path / "white.png")
    for path in (tmp_path / "white.png", write_slide(tmp_path / "white.tif", white)):
        with pytest.raises(CaseError, match=f"{path.name} shows no tissue"):
            make_views([path], kind=kind)
    with pytest.raises(CaseError, match=r"gone.svs cannot be read"):
        make_views([tmp_path / "gone.svs"], kind=kind)
    with pytest.raises(InputError, match="size from 32"):
        make_views([path], kind=kind, size=0)


def test_views_need_no_torch(drawn):
    code = (
        "import sys, pathlib; from icl_eval.slides.views import make_views;"
        "make_views([pathlib.Path(sys.argv[1])]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, drawn["glands"]], check=True)
