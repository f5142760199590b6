import shutil
import subprocess
import sys

import pytest

from icl_eval.data.slide_files import SlideFile, find_slides, slide_stamp
from icl_eval.support.errors import InputError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_names_keep_their_dots_and_companions_are_not_slides(tmp_path):
    slides = ["A.1f-22.SVS", "b.ome.tiff", "m.mrxs", "v 1.vms", "v 10.jpg", "deep/er/A.1f-22.png"]
    others = ["notes.txt", "._b.svs", "m/Data0.dat", "m/label.jpg", "v 1.jpg", "v 1(0,1).jpg"]
    touch(tmp_path, *slides, *others, "v 1_macro.jpg", "v 1_map2.jpg")

    found = find_slides(tmp_path)

    assert [slide.name for slide in found] == ["A.1f-22", "b", "m", "v 1", "v 10", "A.1f-22"]
    assert [slide.path for slide in found] == [tmp_path / name for name in slides]
    assert find_slides(found[1].path) == [found[1]]
    with pytest.raises(InputError, match="nowhere does not exist"):
        find_slides(tmp_path / "nowhere")


def test_a_dicom_series_is_one_slide(real_data, tmp_path):
    folder = tmp_path / "case.7"
    folder.mkdir()
    for file in (real_data / "slides/dicom").iterdir():
        shutil.copyfile(file, folder / file.name)
    first, stems = folder / "boxes_0.dcm", ("boxes_0", "boxes_1")
    assert find_slides(tmp_path) == [SlideFile("case.7", first, stems)]

    touch(folder, "other.svs", "broken.dcm")
    assert {(slide.name, slide.aliases) for slide in find_slides(tmp_path)} == {
        ("other", ()),
        ("broken", ()),
        ("boxes_0", stems),
    }


@pytest.mark.parametrize(
    ("slide", "part"), [("m.mrxs", "m/Data0.dat"), ("v.vms", "v(0,1).jpg"), ("a.dcm", "b.dcm")]
)
def test_the_stamp_covers_every_file_of_a_slide(tmp_path, slide, part):
    touch(tmp_path, slide, part)
    before = slide_stamp(tmp_path / slide)
    (tmp_path / part).write_bytes(b"rescanned")
    assert slide_stamp(tmp_path / slide) != before


def test_listing_needs_no_openslide(tmp_path):
    touch(tmp_path, "a.svs")
    code = (
        "import sys, pathlib; from icl_eval.data.slide_files import find_slides;"
        "assert find_slides(pathlib.Path(sys.argv[1])) and 'openslide' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
