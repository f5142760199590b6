"""`check`, `embed` and a run, on folders of slides as labs keep them."""

import io
import struct

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import icl_eval
from icl_eval.slides import contact_sheet, tiling
from icl_eval.slides.inspection import OUTLINE
from icl_eval.slides.views import make_views
from tests.cohorts import write_csv


def mean_colour(tiles):
    return np.asarray(tiles).mean(axis=(1, 2))


mean_colour.fingerprint = "1"


def embed(slides, out, **settings):
    return icl_eval.embed(slides, out=out, encoder=mean_colour, **settings)


def coords(path):
    with h5py.File(path) as file:
        return file["coords"][:].tolist()


def table(folder, *rows):
    return write_csv(folder / "reports.csv", [{"report": "Benign."} | row for row in rows])


@pytest.fixture
def by_folder(tmp_path, texture, write_slide):
    """HISTAI's layout: names repeat, and no scan states its resolution."""
    names = ["case_0/slide_H&E_0", "case_1/slide_H&E_0", "case_1/slide_x40_H&E_0"]
    for name, pattern in zip(names, ("glands", "sheets", "spindle"), strict=True):
        (tmp_path / "slides" / name).parent.mkdir(parents=True, exist_ok=True)
        write_slide(tmp_path / "slides" / f"{name}.tiff", texture(448, pattern), mpp=None)
    return tmp_path / "slides", names


def test_each_slide_gets_its_own_resolution_and_its_cases_folder(by_folder, tmp_path):
    slides, names = by_folder
    both = ";".join(f"D:/HISTAI/{name}.tiff" for name in names[1:])
    rows = [
        {"id": "case_0", "slide": "", "mpp": "0,25"},
        {"id": "case_1", "slide": both, "mpp": "; 0.25"},
    ]
    reports, out = table(tmp_path, *rows), tmp_path / "out"

    files = embed(slides, out, reports=reports, mpp=0.5).files

    assert files == {name: out / f"{name}.h5" for name in names}
    assert [len(coords(file)) for file in files.values()] == [1, 4, 1]
    stored = icl_eval.load_dataset(reports, features=out)
    assert [list(case.features) for case in stored.cases] == [
        [str(files[names[0]])],
        [str(files[name]) for name in names[1:]],
    ]
    data = icl_eval.load_dataset(reports, slides=slides)
    assert list(icl_eval.check(data).unreadable) == ["case_1"]
    index = icl_eval.build_index(
        data, out=tmp_path / "index", encoder=mean_colour, mpp=0.5, view="tiles"
    )
    assert [len(coords(key)) for case in index.pool for key in case.features] == [1, 4, 1]
    expected = make_views(data.cases[0].slides, mpp=0.25, kind="tiles")
    assert [view.name for view in index.views["case_0"]] == [view.name for view in expected]

    rows[0]["mpp"] = "0.5"
    files = embed(slides, out, reports=table(tmp_path, *rows)).files
    assert [len(coords(file)) for file in files.values()] == [4, 4, 1]


def test_features_move_into_folders_once_names_repeat(by_folder, tmp_path):
    slides, names = by_folder
    (slides / "case_1").rename(tmp_path / "later")
    (first,) = embed(slides, tmp_path / "out", mpp=0.5).files.values()
    inode = first.stat().st_ino
    (tmp_path / "later").rename(slides / "case_1")
    files = embed(slides, tmp_path / "out", mpp=0.5).files
    assert sorted((tmp_path / "out").rglob("*.h5")) == sorted(files.values())
    assert files[names[0]].stat().st_ino == inode


@pytest.mark.parametrize("cell", ["40", "20x", "0.5;0.25", "-0.5"])
def test_a_bad_resolution_names_its_row_where_slides_need_it(by_folder, tmp_path, cell):
    reports = table(tmp_path, {"id": "case_0", "mpp": "NA"}, {"id": "case_1", "mpp": cell})
    assert len(icl_eval.load_dataset(reports)) == 2
    with pytest.raises(icl_eval.InputError, match="row 3: 'mpp'"):
        icl_eval.load_dataset(reports, slides=by_folder[0])


def test_a_slides_own_resolution_wins_and_check_says_so(tmp_path, texture, write_slide, cli):
    slide = write_slide(tmp_path / "a.tif", texture(448), mpp=0.25)
    done = cli("check", table(tmp_path, {"id": "a", "mpp": 0.5}), "--slides", slide)
    assert done.status == 0 and "states 0.25 µm a pixel, which is used" in done.err


def test_a_flat_tiff_is_tiled_again_once_its_resolution_is_given(tmp_path, texture):
    tifffile.imwrite(slide := tmp_path / "a.tif", texture(448))
    for mpp, tiles in ((None, 4), (0.25, 1)):
        assert len(coords(embed(slide, tmp_path / "out", mpp=mpp).files["a"])) == tiles


def test_features_from_earlier_rules_stay_only_if_their_tiles_do(tmp_path, texture, monkeypatch):
    (slides := tmp_path / "slides").mkdir()
    inked = texture(672)
    inked[:224] = (30, 120, 80)
    Image.fromarray(inked).save(slides / "inked.png")
    Image.fromarray(texture(672)).save(slides / "clean.png")
    everywhere = np.array([(x, y) for y in (0, 224, 448) for x in (0, 224, 448)])
    with monkeypatch.context() as earlier:
        earlier.setattr("icl_eval.slides.feature_cache.TILING_VERSION", 1)
        earlier.setattr(tiling, "tissue_tiles", lambda *_, **__: everywhere)
        files = embed(slides, tmp_path / "out").files
    for path in files.values():
        with h5py.File(path, "r+") as file:
            del file.attrs["tiling_version"], file.attrs["slide_mpp"]
    clean = files["clean"].read_bytes()

    assert embed(slides, tmp_path / "out").files == files

    assert coords(files["inked"]) == everywhere[3:].tolist()
    assert files["clean"].read_bytes() == clean


def write_mirax(path, pixels, *, at, of):
    """One level of 256-pixel images, which start `at` a column and row `of` many more."""
    (folder := path.with_suffix("")).mkdir()
    path.touch()
    records, data = [], b""
    for row, column in np.ndindex(len(pixels) // 256, len(pixels) // 256):
        Image.fromarray(pixels[row * 256 :, column * 256 :][:256, :256]).save(
            image := io.BytesIO(), "PNG"
        )
        records += [(at[1] + row) * of + at[0] + column, len(data), image.tell(), 0]
        data += image.getvalue()
    (folder / "Data0000.dat").write_bytes(data)
    head = b"01.02" + b"id"
    table, level, page = (len(head) + offset for offset in (8, 12, 20))
    numbers = [table, 0, level, 0, page, len(records) // 4, 0, *records]
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(numbers)}i", *numbers))
    settings = f"""[GENERAL] SLIDE_ID=id IMAGENUMBER_X={of} IMAGENUMBER_Y={of}
        OBJECTIVE_MAGNIFICATION=20 [DATAFILE] FILE_COUNT=1 FILE_0=Data0000.dat
        [HIERARCHICAL] INDEXFILE=Index.dat HIER_COUNT=1 NONHIER_COUNT=0 HIER_0_COUNT=1
        HIER_0_NAME=Slide~zoom~level HIER_0_VAL_0_SECTION=LEVEL
        [LEVEL] IMAGE_CONCAT_FACTOR=0 OVERLAP_X=0 OVERLAP_Y=0 IMAGE_FORMAT=PNG
        MICROMETER_PER_PIXEL_X=0.5 MICROMETER_PER_PIXEL_Y=0.5 IMAGE_FILL_COLOR_BGR=16777215
        DIGITIZER_WIDTH=256 DIGITIZER_HEIGHT=256"""
    (folder / "Slidedat.ini").write_text("\n".join(settings.split()).replace("~", " "))
    return path


def test_a_scan_is_cropped_to_its_bounds_and_keeps_the_files_coordinates(tmp_path, texture):
    slide = write_mirax(tmp_path / "a.mrxs", texture(512), at=(40, 70), of=100)
    (view,) = make_views([slide], kind="thumbnail")
    np.testing.assert_array_equal(Image.open(view), texture(512))
    expected = [[40 * 256 + x, 70 * 256 + y] for y in (0, 224) for x in (0, 224)]
    assert coords(embed(slide, tmp_path / "out").files["a"]) == expected


@pytest.fixture
def mixed(tmp_path, texture, write_slide):
    (slides := tmp_path / "slides").mkdir()
    write_slide(slides / "good.tif", texture(448))
    write_slide(slides / "vague.tif", texture(448, "sheets"), mpp=None)
    write_slide(slides / "blank.tif", np.full((448, 448, 3), 243, np.uint8))
    write_slide(slides / "small.tif", texture(128))
    (slides / "philips.isyntax").write_bytes(bytes(100))
    return slides, table(tmp_path, *({"id": path.stem} for path in sorted(slides.iterdir())))


def test_check_names_the_cases_that_a_run_fails(mixed, tmp_path, texture, write_slide):
    slides, _ = mixed
    holed = write_slide(slides / "holed.tif", texture(1344, "spindle"), downsamples=(1, 2))
    with tifffile.TiffFile(holed) as tiff, holed.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[-2])
        file.write(bytes(100))
    reports = table(tmp_path, *({"id": path.stem} for path in slides.iterdir()))
    data = icl_eval.load_dataset(reports, slides=slides)

    found = icl_eval.check(data, view_size=64).unreadable

    assert set(found) == {"vague", "blank", "small", "philips", "holed"}
    assert found == icl_eval.build_index(data, out=tmp_path / "i", encoder=mean_colour).failures
    assert set(found) - set(icl_eval.check(data, view_size=64, quick=True).unreadable) == {"holed"}


def test_check_says_what_would_stop_a_run(mixed, tmp_path, cli):
    done = cli("check", table(tmp_path, {"id": "good", "split": "train"}), "--slides", mixed[0])
    assert done.status == 1 and "A run would stop" in done.out and "no 'test' cases" in done.out


def test_the_contact_sheet_shows_tiles_views_and_problems(mixed, tmp_path, cli, monkeypatch):
    slides, reports = mixed
    monkeypatch.setattr(contact_sheet, "ROWS", 2)
    done = cli("check", reports, "--slides", slides, "--contact-sheet", tmp_path / "sheet.png")

    assert done.status == 1 and "sheet-2.png" in done.out
    # Four unusable cases fill the first image.
    page, side = Image.open(tmp_path / "sheet-2.png"), contact_sheet.SIDE
    left, top = contact_sheet.MARGIN, contact_sheet.MARGIN + 3 * contact_sheet.LINE + 2
    outlined, shown = (
        np.asarray(page, int)[top : top + side, x : x + side]
        for x in (left, left + contact_sheet.CELL[0])
    )
    assert np.abs(outlined[side // 2] - OUTLINE).mean() < 15 < np.abs(outlined[50] - OUTLINE).mean()
    (view,) = make_views([slides / "good.tif"])
    assert np.abs(shown - Image.open(view).resize((side, side))).mean() < 5

    data = icl_eval.load_dataset(reports, slides=slides)
    icl_eval.check(data, contact_sheet=tmp_path / "sheet.html")
    html = (tmp_path / "sheet.html").read_text(encoding="utf-8")
    assert html.count("<img") == 5 and "4 tiles" in html and "isyntax is unsupported" in html
    with pytest.raises(icl_eval.InputError, match=r"End its name in \.html"):
        icl_eval.check(data, contact_sheet=tmp_path / "sheet.docx")
