"""TIFFs as labs have them. The pixels that were written are the oracle."""

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageDraw

from icl_eval.slides.reader import open_slide
from icl_eval.slides.views import make_views
from icl_eval.support.errors import CaseError

TILED = {"tile": (128, 128)}
SCALED = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}


def whole(path, reduction=1, **options):
    slide = open_slide(path, **options)
    size = slide.size[0] // reduction, slide.size[1] // reduction
    return np.asarray(slide.read((0, 0), slide.size, size))


def label(width, height):
    image = Image.new("RGB", (width, height), (250, 235, 160))
    ImageDraw.Draw(image).text((5, 5), "SURNAME, Given", fill="navy")
    return np.asarray(image)


def write_all(path, *images, **options):
    with tifffile.TiffWriter(path, **options) as tiff:
        for pixels, settings in images:
            tiff.write(pixels, **{"photometric": "rgb"} | settings)
    return path


@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.parametrize(
    ("name", "size", "of_label", "of_scan"),
    [
        ("a.ome.tif", (200, 150), {"metadata": {"Name": "label"}}, {}),
        ("a.ome.tif", (1400, 1400), {"metadata": {"Name": "a.vsi - macro image"}}, TILED),
        ("a.ome.tif", (200, 150), {"metadata": {"Name": "Series 1"}}, {}),
        ("a.ome.tif", (1300, 1000), TILED, {"metadata": SCALED}),
        ("a.ome.tif", (700, 600), {}, {"metadata": SCALED}),
        ("a.ome.tif", (128, 128), TILED, TILED | {"metadata": SCALED}),
        ("a.ome.tif", (200, 150), {"metadata": SCALED}, {"metadata": SCALED}),
        ("a.ome.tif", (600, 500), {"metadata": {"PhysicalSizeX": 8}}, {"metadata": SCALED}),
        ("a.tif", (128, 128), TILED | {"metadata": None}, TILED | {"metadata": None}),
        ("a.tif", (128, 128), {"subfiletype": 1, "metadata": None}, TILED | {"metadata": None}),
        ("a.tif", (1024, 1024), TILED | {"description": "label 1024x1024", "metadata": None}, {}),
        ("a.tiff", (500, 400), {}, TILED),
    ],
)
def test_only_the_scan_is_read(tmp_path, texture, label_first, name, size, of_label, of_scan):
    images = [(label(*size), of_label), (texture(512), of_scan)]
    path = write_all(tmp_path / name, *(images if label_first else images[::-1]))
    np.testing.assert_array_equal(whole(path), texture(512))
    small = Image.fromarray(texture(512)).resize((128, 128))
    assert np.abs(whole(path, 4).astype(int) - small).max() <= 1


def test_a_file_that_leaves_doubt_is_refused_by_name(tmp_path, texture):
    scaled = TILED | {"metadata": SCALED}
    doubtful = {
        "alike.ome.tif": [(label(400, 300), {}), (texture(448), {})],
        "scenes.ome.tif": [(texture(448), scaled), (texture(300), scaled)],
        "large-and-small.ome.tif": [(texture(448), scaled), (texture(200)[:120], scaled)],
        "square-label.ome.tif": [(label(600, 600), {}), (texture(300), {})],
        "large-label.ome.tif": [(label(900, 800), TILED), (texture(300), {})],
        "alone.ome.tif": [(label(400, 300), {"metadata": {"Name": "Label"}})],
        "pages.tif": [(label(300, 300), {"metadata": None}), (texture(300), {"metadata": None})],
    }
    for name, images in doubtful.items():
        with pytest.raises(CaseError, match=f"{name} (holds|is not one).*(Save|Export)"):
            make_views([write_all(tmp_path / name, *images)], kind="thumbnail")


@pytest.mark.parametrize("layout", [{}, TILED])
def test_planes_are_put_together_as_colour(tmp_path, texture, layout):
    pixels = texture(300)[:200]
    planes, grey = pixels.transpose(2, 0, 1), {"photometric": "minisblack"}
    backwards = {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}}
    coloured = {"axes": "CYX", "Channel": {"Color": [16711935, -16776961, 65535]}}
    for number, (stored, options) in enumerate(
        [
            (planes, grey | {"metadata": {"axes": "CYX"}}),
            (planes[::-1], grey | {"metadata": backwards}),
            (planes[[1, 0, 2]], grey | {"metadata": coloured}),
            (planes, {"planarconfig": "separate"}),
            (np.stack([0 * pixels, pixels, 0 * pixels]), {"metadata": {"axes": "ZYXS"}}),
            (np.stack([0 * planes, planes, 0 * planes], 1), grey | {"metadata": {"axes": "CZYX"}}),
            (np.dstack([pixels, np.full((200, 300), 255, np.uint8)]), {}),
        ]
    ):
        path = write_all(tmp_path / f"{number}.ome.tif", (stored, options | layout))
        np.testing.assert_array_equal(whole(path), pixels, err_msg=str(number))


@pytest.mark.parametrize("names", [["DAPI", "CD8", "PanCK"], ["a", "b"], list("abcde")])
def test_fluorescence_is_refused(tmp_path, names):
    planes = np.zeros((len(names), 64, 64), np.uint16)
    described = {"axes": "CYX", "Channel": {"Name": names}}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=described)
    with pytest.raises(CaseError, match=r"a\.ome\.tif is not one brightfield image"):
        open_slide(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("as_planes", [False, True])
@pytest.mark.parametrize(
    "stated",
    [
        {"PhysicalSizeX": 0.25},
        {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"},
        {"PhysicalSizeX": 0.00025, "PhysicalSizeXUnit": "mm", "PhysicalSizeY": 0.25},
    ],
)
def test_an_ome_pyramid_and_pixel_size_are_used(tmp_path, texture, stated, as_planes):
    levels = [texture(512), texture(256, "sheets"), texture(64, "spindle")]
    stored = [level.transpose(2, 0, 1) if as_planes else level for level in levels]
    options = TILED | ({"photometric": "minisblack"} if as_planes else {})
    described = stated | {"axes": "CYX" if as_planes else "YXS"}
    path = write_all(
        tmp_path / "a.ome.tiff",
        (label(90, 60), {"metadata": {"PhysicalSizeX": 20}}),
        (stored[0], options | {"subifds": 2, "metadata": described}),
        *((level, options | {"subfiletype": 1}) for level in stored[1:]),
    )
    assert open_slide(path).window(224, 0.5) == (448, 448)
    for reduction, level in zip((1, 2, 8), levels, strict=True):
        np.testing.assert_array_equal(whole(path, reduction), level)


def test_a_pyramid_saved_as_separate_images_is_known_by_its_pixel_sizes(tmp_path, texture):
    small = (texture(128, "sheets"), TILED | {"metadata": {"PhysicalSizeX": 1}})
    path = write_all(tmp_path / "a.ome.tif", (texture(512), TILED | {"metadata": SCALED}), small)
    np.testing.assert_array_equal(whole(path, 4), small[0])


@pytest.mark.parametrize("compression", ["jpeg", "lzw", "zlib"])
def test_a_tiled_tiff_reads_as_in_openslide(tmp_path, texture, compression):
    options = TILED | {"compression": compression}
    path = write_all(tmp_path / "a.tif", (texture(400), options), (label(90, 60), {}))
    expected = openslide.OpenSlide(path).read_region((100, 37), 0, (300, 224)).convert("RGB")
    assert open_slide(path).read((100, 37), (300, 224), (300, 224)).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("others", "junk"), [([], b"\xff\xd9"), ([(label(90, 60), {})], None)])
def test_a_damaged_jpeg_tile_is_reported(tmp_path, texture, others, junk):
    path = write_all(tmp_path / "a.tif", (texture(256), TILED | {"compression": "jpeg"}), *others)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        half = tiff.pages[0].databytecounts[1] // 2
        file.seek(tiff.pages[0].dataoffsets[1] + half + 1)
        file.write(junk or bytes(half))
    with pytest.raises(CaseError, match=r"a\.tif cannot be read"):
        whole(path)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_colour_keeps_its_tones(tmp_path, texture, bits):
    deep = (texture(200) / 255 * (2**bits - 1)).round().astype(np.uint16)
    write_all(tmp_path / "flat.tif", (deep, {}))
    write_all(tmp_path / "tiled.ome.tif", (deep, TILED))
    write_all(tmp_path / "float.tif", (deep.astype(np.float32) / (2**bits - 1), TILED))
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep, level=1))
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(deep))
    for path in tmp_path.iterdir():
        rounding = int(path.suffix == ".jp2")
        np.testing.assert_allclose(whole(path).astype(int), texture(200), atol=rounding)


@pytest.mark.parametrize("mode", ["P", "CMYK", "1", "L", "LA", "RGBA", "YCbCr"])
def test_rarer_tiffs_read_as_in_pillow(tmp_path, texture, mode):
    image = Image.fromarray(texture(100)).convert(mode)
    image.save(tmp_path / "a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(
        whole(tmp_path / "a.tif"), Image.open(tmp_path / "a.tif").convert("RGB")
    )


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"resolution": (40_000, 40_000), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (101_600, 101_600), "resolutionunit": "INCH"}, 1.0),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "um"}}, None),
        ({"ome": True, "metadata": SCALED}, None),
        ({}, 0.25),
    ],
)
def test_a_flat_tiff_gives_the_views_of_a_tiled_one(tmp_path, texture, write_slide, options, mpp):
    pixels = texture(1100)
    tiled = write_slide(tmp_path / "tiled.tif", pixels, mpp=0.25, downsamples=(1,))
    tifffile.imwrite(tmp_path / "flat.tif", pixels, **options)
    settings = {"kind": "tiles", "size": 64, "count": 1}
    assert make_views([tmp_path / "flat.tif"], mpp=mpp, **settings) == make_views(
        [tiled], **settings
    )


def test_oblong_pixels_give_a_thumbnail_that_is_true_to_shape(tmp_path, texture):
    described = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    path = write_all(tmp_path / "a.ome.tif", (texture(800)[:400], TILED | {"metadata": described}))
    (view,) = make_views([path], kind="thumbnail", size=256)
    assert Image.open(view).size == (256, 256)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.isyntax", "isyntax2raw"), ("a.vsi", "bioformats2raw"), ("a.czi", "JPEG XR.*QuPath")],
)
def test_unsupported_formats_say_how_to_convert(tmp_path, name, advice):
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(CaseError, match=f"{name} is unsupported.*{advice}"):
        open_slide(tmp_path / name)
