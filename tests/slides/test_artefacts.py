"""What is drawn on a slide besides tissue gives no tiles, and tissue of any stain does."""

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter
from scipy.spatial import Voronoi

from icl_eval.slides.reader import open_slide
from icl_eval.slides.tissue import tissue_tiles
from icl_eval.slides.views import make_views
from icl_eval.support.errors import CaseError

GLASS, TILE = 243, 224
SIDE = 8 * TILE
MIDDLE = slice(3 * TILE, 5 * TILE)
MIDDLE_TILES = [[x, y] for y in (3 * TILE, 4 * TILE) for x in (3 * TILE, 4 * TILE)]
# Light absorbed in red, green and blue (Ruifrok and Johnston, 2001).
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


@pytest.fixture(scope="module")
def skin(real_data):
    slide = openslide.OpenSlide(real_data / "slides/cmu-1-small-region.svs")
    return np.asarray(slide.read_region((950, 2000), 0, (2 * TILE, 2 * TILE)).convert("RGB"))


def on_glass(tissue):
    pixels = np.full((SIDE, SIDE, 3), GLASS, np.uint8)
    pixels[MIDDLE, MIDDLE] = tissue
    return Image.fromarray(pixels)


@pytest.fixture
def scanned(tmp_path):
    """As a scanner saves it. JPEG matters, since it puts fringes along every edge."""

    def scan(image):
        with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
            for downsample in (1, 4):
                tiff.write(
                    np.asarray(image.reduce(downsample)),
                    tile=(256, 256),
                    compression="jpeg",
                    compressionargs={"level": 80},
                    resolution=(20_000 / downsample,) * 2,
                    resolutionunit="CENTIMETER",
                    subfiletype=int(downsample > 1),
                    metadata=None,
                )
        return path

    return scan


def tiles_of(path):
    slide = open_slide(path)
    return tissue_tiles(slide, slide.window(TILE, 0.5), min_tissue=0.25).tolist()


def with_ring(image, colour, *, width, opacity):
    ring = Image.new("L", (SIDE // 4, SIDE // 4))
    ImageDraw.Draw(ring).ellipse((10, 10, 438, 438), outline=int(255 * opacity), width=width // 4)
    streaks = np.random.default_rng(0).integers(215, 256, (30, 30), dtype=np.uint8)
    mask = np.asarray(ring) * (np.asarray(Image.fromarray(streaks).resize(ring.size)) / 255)
    image.paste(colour, mask=Image.fromarray(mask.astype(np.uint8)).resize(image.size))
    return image


@pytest.mark.parametrize(
    ("colour", "width", "opacity"),
    [
        ((30, 120, 80), 360, 1),
        ((30, 60, 170), 360, 0.6),
        ((40, 40, 60), 360, 0.8),
        ((200, 35, 45), 100, 0.9),
        ((110, 40, 150), 360, 1),
    ],
)
def test_pen_gives_no_tiles(skin, scanned, colour, width, opacity):
    marked = with_ring(on_glass(skin), colour, width=width, opacity=opacity)
    assert tiles_of(scanned(marked)) == MIDDLE_TILES


def test_views_show_the_tissue_inside_a_ring_and_a_ring_alone_fails(skin, scanned):
    settings = {"kind": "tiles", "size": 64}
    clean = make_views([scanned(on_glass(skin))], **settings)
    marked = with_ring(on_glass(skin), (30, 120, 80), width=360, opacity=1)
    assert make_views([scanned(marked)], **settings) == clean
    with pytest.raises(CaseError, match="shows no tissue"):
        make_views([scanned(with_ring(on_glass(GLASS), (30, 120, 80), width=360, opacity=1))])


@pytest.mark.parametrize("colour", [(110, 110, 110), (120, 125, 140), (140, 132, 120)])
def test_a_coverslips_edge_and_dust_give_no_tiles(skin, scanned, colour):
    image = on_glass(skin)
    draw = ImageDraw.Draw(image)
    for offset, width in ((90, 14), (150, 5), (1600, 70)):
        draw.line((offset, 0, offset + 40, SIDE), fill=colour, width=width)
    for x, y, size in np.random.default_rng(0).integers((0, 0, 4), (SIDE, 400, 40), (40, 3)):
        draw.ellipse((x, y, x + size, y + size), fill=colour)
    assert tiles_of(scanned(image.filter(ImageFilter.BoxBlur(2)))) == MIDDLE_TILES


@pytest.mark.parametrize("tint", [(238, 232, 195), (205, 218, 240), (240, 224, 238)])
def test_tinted_glass_is_background(skin, scanned, tint):
    tinted = on_glass(skin).point([min(255, v * t // GLASS) for t in tint for v in range(256)])
    tinted.paste("white", (0, 0, SIDE, 2 * TILE + 40))  # Where the scanner did not go.
    assert tiles_of(scanned(tinted)) == MIDDLE_TILES


@pytest.mark.parametrize(
    ("nuclei", "stroma"),
    [
        (0.08 * np.array(HAEMATOXYLIN), 0.08 * np.array(EOSIN)),  # Faded.
        (0.5 * np.array(HAEMATOXYLIN), DAB),
        (2 * np.array(DAB), 2 * np.array(DAB)),
        ((0.26, 0.22, 0.09), (0.04, 0.04, 0.03)),  # A counterstain alone.
        (EOSIN, (1.0, 0.6, 0.18)),  # A trichrome, as blue as a pen.
        ((0.6, 0.6, 0.6), (0.4, 0.4, 0.4)),  # A grey scan.
    ],
)
def test_tissue_is_kept_in_any_stain(skin, scanned, nuclei, stroma):
    density = np.log(256 / (skin + 1.0))
    amounts = (density @ np.linalg.inv([HAEMATOXYLIN, EOSIN, DAB])).clip(0)[..., :2]
    restained = GLASS * np.exp(-amounts @ np.array([nuclei, stroma]))
    assert tiles_of(scanned(on_glass(restained.round()))) == MIDDLE_TILES


@pytest.mark.parametrize("colour", [(225, 170, 205), (185, 190, 215)])
def test_fat_is_kept(scanned, colour):
    grid = np.mgrid[-300:800:110, -300:800:110].reshape(2, -1).T
    cells = Voronoi(grid + np.random.default_rng(0).uniform(-35, 35, grid.shape))
    fat = Image.new("RGB", (2 * TILE, 2 * TILE), (GLASS,) * 3)
    for ends in (ends for ends in cells.ridge_vertices if min(ends) >= 0):
        ImageDraw.Draw(fat).line(cells.vertices[ends].ravel().tolist(), fill=colour, width=3)
    assert tiles_of(scanned(on_glass(fat))) == MIDDLE_TILES


def test_faded_tissue_that_fills_an_image_is_not_taken_for_tinted_glass(skin, tmp_path):
    faded = GLASS - 0.1 * (GLASS - np.tile(skin, (2, 2, 1)).astype(float))
    Image.fromarray(faded.astype(np.uint8)).save(tmp_path / "a.bmp")
    assert len(tiles_of(tmp_path / "a.bmp")) == 16


def test_a_small_faint_biopsy_in_a_large_plain_image_is_found(skin, tmp_path):
    pixels = np.full((3000, 3000, 3), GLASS, np.uint8)
    pixels[1130:1330, 2030:2230] = GLASS - 0.15 * (GLASS - skin[:200, :200].astype(float))
    Image.fromarray(pixels).save(path := tmp_path / "a.bmp")
    assert tiles_of(path) == [[2016, 1120]]
    (view,) = make_views([path])
    assert (np.asarray(Image.open(view))[..., 1] < GLASS - 3).mean() > 0.4


def test_smooth_pink_is_tissue_and_so_is_purple_where_nothing_is_in_focus(skin, scanned):
    colloid = on_glass(skin)
    colloid.paste((230, 150, 195), (0, 0, TILE, TILE))
    assert tiles_of(scanned(colloid)) == [[0, 0], *MIDDLE_TILES]
    assert tiles_of(scanned(on_glass((150, 90, 165)))) == MIDDLE_TILES
