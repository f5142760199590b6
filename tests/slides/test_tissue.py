import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from icl_eval.slides.reader import open_slide
from icl_eval.slides.tissue import even_sample, tissue_tiles


def tiles_of(path):
    slide = open_slide(path)
    return tissue_tiles(slide, slide.window(224, 0.5), min_tissue=0.25).tolist()


def saved(tmp_path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "a.png", compress_level=0)
    return tmp_path / "a.png"


def test_real_regions_are_all_tissue(real_data):
    for path in (real_data / "regions/images").iterdir():
        assert len(tiles_of(path)) == 16, path


@pytest.mark.parametrize(
    "glass", [(255, 255, 255), (205, 205, 205), (246, 240, 220), (238, 231, 240), (0, 0, 0)]
)
def test_pale_tissue_is_kept_beside_dark_and_glass_is_not(real_data, tmp_path, glass):
    region = np.asarray(Image.open(real_data / "regions/images/TCGA-49-4488-01Z-00-DX1.jpg"))
    pixels = np.clip(np.random.default_rng(0).normal(glass, 3, (448, 896, 3)), 0, 255)
    pixels[:224, 224:448] = region[:224, :224]
    pixels[224:, 672:] = 255 - 0.15 * (255 - region[224:448, :224])
    assert tiles_of(saved(tmp_path, pixels)) == [[224, 0], [672, 224]]


def test_grey_images_have_tissue_and_transparent_pixels_have_none(tmp_path, texture):
    pixels = np.dstack([texture(448), np.zeros((448, 448))])
    pixels[224:, :224, 3] = 255
    assert tiles_of(saved(tmp_path, pixels)) == [[0, 224]]
    grey = np.full((448, 448), 240)
    grey[:224, 224:] = texture(224).mean(axis=2)
    assert tiles_of(saved(tmp_path, grey)) == [[224, 0]]


def test_a_wide_margin_gets_a_tile_inside_the_image(tmp_path, texture):
    assert tiles_of(saved(tmp_path, texture(400)[:300])) == [[0, 0], [176, 0]]


@pytest.mark.parametrize("downsamples", [(1,), (1, 4, 16)])
def test_tiles_lie_where_the_tissue_is(tmp_path, texture, write_slide, downsamples):
    pixels = np.full((1792, 2240, 3), 243, np.uint8)
    pixels[448:1344, 1344:] = texture(896)
    path = write_slide(tmp_path / "a.tif", pixels, mpp=0.25, downsamples=downsamples)
    assert tiles_of(path) == [[1344, 448], [1792, 448], [1344, 896], [1792, 896]]


@given(st.integers(1, 300), st.integers(1, 300))
def test_a_sample_is_distinct_and_spread(total, most):
    picked = even_sample(np.arange(total)[:, None], most).ravel()
    assert len(set(picked)) == min(total, most)
    assert np.diff([-1, *picked, total]).max() <= 2 * -(-total // most)
