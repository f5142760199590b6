import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from icl_eval.slides import reader
from icl_eval.slides.images import load_image
from icl_eval.slides.reader import open_slide
from icl_eval.slides.tiff import TiffScan
from icl_eval.support.errors import CaseError


@pytest.mark.parametrize(
    ("suffix", "deepen"),
    [
        (".png", lambda grey: grey),
        (".png", lambda grey: grey.astype(np.uint16) * 257),
        (".tif", lambda grey: grey.astype(np.uint16) * 16),
        (".tif", lambda grey: grey.astype(np.float32) / 255),
    ],
)
def test_grey_of_any_depth_keeps_its_tones(tmp_path, texture, suffix, deepen):
    grey = texture(100)[..., 1]
    Image.fromarray(deepen(grey)).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_allclose(np.asarray(load_image(path), int), np.dstack([grey] * 3), atol=1)


def test_16_bit_colour_keeps_its_tones(tmp_path, texture):
    tifffile.imwrite(tmp_path / "a.tif", texture(100).astype(np.uint16) * 257)
    np.testing.assert_array_equal(load_image(tmp_path / "a.tif"), texture(100))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_is_white(tmp_path, mode):
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).convert(mode).save(tmp_path / "a.png")
    assert load_image(tmp_path / "a.png").getcolors() == [(64, (255, 255, 255))]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, texture, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(texture(60)[:40]).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(load_image(tmp_path / name), np.rot90(texture(60)[:40], -1))


def test_an_image_over_the_limit_is_refused(tmp_path):
    Image.new("1", (12_500, 12_500)).save(tmp_path / "a.png")
    with pytest.raises(CaseError, match=r"a\.png is over the limit of 150,000,000 pixels"):
        open_slide(tmp_path / "a.png")


def test_mpp_applies_only_where_none_is_believable(tmp_path, texture, write_slide):
    pixels = texture(300)
    for name, with_mpp in (("plain.tif", (112, 112)), ("plain.png", (224, 224))):
        Image.fromarray(pixels).save(tmp_path / name, dpi=(72, 72))
        assert open_slide(tmp_path / name).window(224, 0.5) == (224, 224)
        assert open_slide(tmp_path / name, mpp=1).window(224, 0.5) == with_mpp
        assert open_slide(tmp_path / name, mpp=1, listed=2).window(224, 0.5) == (56, 56)
    tagged = write_slide(tmp_path / "tagged.tif", pixels, mpp=0.25)
    assert open_slide(tagged, mpp=1, listed=1).window(224, 0.5) == (448, 448)
    for mpp, problem in [(None, "does not state"), (25_400 / 300, "claims 84.67 µm")]:
        path = write_slide(tmp_path / "vague.tif", pixels, mpp=mpp)
        assert open_slide(path, mpp=1).window(224, 0.5) == (112, 112)
        with pytest.raises(CaseError, match=f"vague.tif {problem}.*--mpp"):
            open_slide(path).window(224, 0.5)


def test_a_large_region_is_read_in_bounded_parts(tmp_path, texture, write_slide, monkeypatch):
    pixels = texture(900)[:600]
    path = write_slide(tmp_path / "flat.tif", pixels, downsamples=(1,))
    sizes, read_region = [], TiffScan.region
    monkeypatch.setattr(reader, "LARGEST_READ", 256)
    monkeypatch.setattr(
        TiffScan,
        "region",
        lambda *arguments: sizes.append(arguments[-1]) or read_region(*arguments),
    )

    image = open_slide(path).read((0, 0), (900, 600), (450, 300))

    expected = Image.fromarray(pixels).resize((450, 300))
    assert np.abs(np.asarray(image, int) - expected).mean() < 0.1
    assert np.max(sizes) <= 256
