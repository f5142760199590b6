"""Which files a case gets. Matching opens none, so each holds only its own name."""

import pytest

import icl_eval
from tests.cohorts import write_csv

PATIENT = "TCGA-AA-0001"
SLIDE = f"{PATIENT}-01Z-00-DX1"


@pytest.fixture
def load(tmp_path):
    def load(files, *rows):
        for name in files:
            (tmp_path / "slides" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "slides" / name).write_text(name)
        table = write_csv(tmp_path / "reports.csv", [row | {"report": "Benign."} for row in rows])
        return icl_eval.load_dataset(table, slides=tmp_path / "slides")

    return load


def matched(data):
    root = data.sources.slides
    return [[path.relative_to(root).as_posix() for path in case.slides] for case in data.cases]


@pytest.mark.parametrize("scan", [".svs", ".ome.tif", ".png"])
def test_pictures_beside_a_slide_are_not_slides_and_check_lists_them(load, scan):
    beside = [
        *(f"{SLIDE}{end}" for end in ("_label.jpg", "_mask.png", "-Macro.tif", ".svs_thumb.png")),
        *(f"{SLIDE}_tissue_mask_2.tiff", f"label_{SLIDE}.jpg", f"masks/{SLIDE}.png"),
    ]
    data = load([SLIDE + scan, *beside], {"id": PATIENT})
    assert matched(data) == [[SLIDE + scan]]
    (line,) = [line for line in str(icl_eval.check(data)).split("\n") if "Not slides" in line]
    assert all(name in line for name in beside)


def test_an_image_of_unknown_kind_among_scans_is_read_only_if_named(load):
    files = [f"{SLIDE}.svs", f"{SLIDE}_etiquette.tif", f"{PATIENT}_form.jpg"]
    assert matched(load(files, {"id": PATIENT})) == [files[:1]]
    assert matched(load(files, {"id": "a", "slide": ";".join(files)})) == [files]


def test_a_label_is_refused_even_if_named(load, tmp_path, cli):
    data = load(
        ["a.svs", "b_label.png"], {"id": "a", "slide": "a"}, {"id": "b", "slide": "b_label"}
    )
    assert "b_label.png is named as a slide's label" in data.missing_file(data.cases[1])
    done = cli("embed", tmp_path / "slides/b_label.png", "--out", tmp_path / "out")
    assert done.status == 2 and "b_label.png is named as a slide's label" in done.err


def test_words_that_only_resemble_those_are_slides(load):
    files = [
        "macrophages.png",
        "unmasked.tif",
        "label_0/c.png",
        "macro met.svs",
        "s1.tif",
        "s1_2.tif",
    ]
    assert len(load(files, {"id": "other"}).unmatched_files) == len(files)


def test_an_ome_tiff_answers_to_each_form_of_its_name(load, tmp_path):
    cells = ["S1", "S1.ome", "S1.ome.tif", "x/S1.OME.TIF", tmp_path / "slides/x/S1.ome.tif"]
    for cell in cells:
        assert matched(load(["x/S1.ome.tif"], {"id": "a", "slide": cell})) == [["x/S1.ome.tif"]]


def test_a_folder_is_a_case(load):
    first = ["case_1/slide_H&E_0.tiff", "case_1/slide_x40_H&E_0.tiff"]
    files = [*first, "case_1/label.jpg", "case_1/IMG_01.jpg", "b/case_10/slide_H&E_0.tiff"]
    ids = ["case_1", "cohort/case_10", "case_2", "slides"]
    assert matched(load(files, *({"id": id_} for id_ in ids))) == [first, files[-1:], [], []]
    assert matched(load(files, {"id": "a", "slide": "case_1/"})) == [first]
    with pytest.raises(icl_eval.InputError, match="'case_1' could be any of the folders"):
        load(["b/case_1/a.svs"], {"id": "case_1"})


def test_a_folder_of_other_cases_slides_is_no_case(load):
    assert matched(load(["7/8.svs", "7/9.svs"], {"id": "7"}, {"id": "8"})) == [[], ["7/8.svs"]]


def test_an_unsupported_slide_is_named_until_it_is_converted(load):
    files = ["a.vsi", "_a_/stack1/frame_t.tif"]
    assert "a.vsi is unsupported" in icl_eval.check(load(files, {"id": "a"})).unreadable["a"]
    assert matched(load(["a.ome.tif"], {"id": "a"})) == [["a.ome.tif"]]
