import csv

import pytest

from icl_eval.curation.api import curate
from icl_eval.data.dataset import load_dataset
from icl_eval.data.splits import patients_across_splits
from icl_eval.support.errors import InputError


@pytest.fixture
def slides(tmp_path):
    def make(*names):
        for name in names:
            (path := tmp_path / "slides" / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return tmp_path / "slides"

    return make


@pytest.fixture
def pdfs(tmp_path, write_pdf):
    def make(*names):
        for name in names:
            write_pdf(tmp_path / "pdfs" / f"{name}.pdf", f"Report of {name}")
        return tmp_path / "pdfs"

    return make


def paired(out, folder):
    """Each slide's report, as `run` would pair them."""
    cases = load_dataset(out, slides=folder).cases
    return {s.relative_to(folder).as_posix(): c.report[10:] for c in cases for s in c.slides}


def test_tcga_reports_go_to_their_patients_diagnostic_slides(pdfs, slides, out):
    diagnostic = ["TCGA-AA-0001-01Z-00-DX1.A.svs", "x/TCGA-AA-0001-01Z-00-DX2.B.svs"]
    others = ["TCGA-AA-0001-01A-01-TS1.C.svs", "TCGA-AA-0001-11Z-00-DX1.D.svs"]
    folder = slides(*diagnostic, *others, "TCGA-AA-0003-01Z-00-DX1.E.svs")
    reports = pdfs("tcga-aa-0001.F00", "TCGA-AA-0002")

    result = curate(reports, out=out, slides=folder)

    assert paired(out, folder) == dict.fromkeys(diagnostic, "tcga-aa-0001.F00")
    left = {"TCGA-AA-0002.pdf", "TCGA-AA-0003-01Z-00-DX1.E.svs", *others}
    assert ({r.source for r in result.rejected}, result.failures) == (left, ())
    curate(reports, out=out, slides=folder, all_slides=True)
    assert set(paired(out, folder)) == {*diagnostic, *others}


def test_two_reports_for_one_slide_are_not_guessed_between(pdfs, slides, out, write_table):
    folder = slides(slide := "TCGA-AA-0001-01Z-00-DX1.svs")
    reports = pdfs("TCGA-AA-0001.a", "TCGA-AA-0001.b")

    result = curate(reports, out=out, slides=folder)
    assert ["Several reports" in r.reason for r in result.rejected] == [True] * 3

    mapping = write_table("map.csv", ("pdf", "slide"), ("TCGA-AA-0001.b.pdf", slide))
    curate(reports, out=out, slides=folder, mapping=mapping)
    assert paired(out, folder) == {slide: "TCGA-AA-0001.b"}


def test_each_form_of_mapping(pdfs, slides, out, write_table):
    folder = slides("s1.svs", "s2.svs", "s3.svs", "Cy/1.svs", "Di/1.svs", "e.svs")
    mapping = write_table(
        "map.csv",
        ("PDF", "Patient ID", "Slide"),
        *[("a.pdf", "Al", "s1"), ("a.pdf", "Al", "s2.svs"), ("b", "Bo", ""), ("", "bo", "s3")],
        *[("c", "Cy", ""), ("d", "Di", "")],
    )

    curate(pdfs(*"abcde"), out=out, slides=folder, mapping=mapping)

    expected = {"s1.svs": "a", "s2.svs": "a", "s3.svs": "b", "Cy/1.svs": "c", "Di/1.svs": "d"}
    assert paired(out, folder) == expected | {"e.svs": "e"}


def test_a_missing_slide_does_not_take_its_namesake(pdfs, slides, out, write_table):
    folder = slides("2022/1.svs")
    mapping = write_table("map.csv", ("pdf", "slide"), ("a", "2021/1.svs"), ("b", "2022/1.svs"))

    result = curate(pdfs("a", "b"), out=out, slides=folder, mapping=mapping)

    assert list(paired(out, folder).values()) == ["b"]
    assert [rejection.id for rejection in result.rejected] == ["a"]


def test_splits_keep_a_patient_together_and_follow_the_seed(pdfs, slides, out):
    patients = [f"TCGA-AA-{n:04}" for n in range(10)]
    folder = slides(*(f"{name}-01Z-00-DX{n}.svs" for name in patients for n in (1, 2)))
    reports = pdfs(*patients)

    def draw(seed):
        curate(reports, out=out, slides=folder, splits="70,10,20", seed=seed)
        return load_dataset(out).cases

    cases = draw(1)
    assert not patients_across_splits(cases)
    assert [sum(c.split == name for c in cases) for name in ("train", "val", "test")] == [14, 2, 4]
    assert draw(1) == cases != draw(2)


def test_namesakes_in_different_folders_stay_apart(pdfs, out):
    assert len(set(curate(pdfs("a/report", "b/report"), out=out).ids)) == 2


def test_no_cell_is_a_formula_and_run_reads_the_same(write_table, slides, out):
    texts = {"=a": "- Colon: adenoma.", "b": "=== Skin: nevus.", "c": "-2 cm polyp", "../d": "=A1"}
    table = write_table("texts.csv", ("id", "text"), *texts.items())

    result = curate(table, out=out)

    with out.open(newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    cases = load_dataset(out, slides=slides("=a.png")).cases
    assert [case.report for case in cases] == list(texts.values())
    assert [slide.name for slide in cases[0].slides] == ["=a.png"]
    assert len(list((result.stages / "clean").iterdir())) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": "70,20"}, "three shares"),
        ({"ocr": "never"}, "auto or always"),
        ({"prompt": "pathtext"}, "--model"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_bad_options_are_refused_before_any_work(pdfs, out, options, message):
    with pytest.raises(InputError, match=message):
        curate(pdfs("a"), out=out, **options)
    assert not out.with_suffix(".curation").exists()


def test_bad_input_exits_with_2_and_overwrites_nothing(cli, pdfs, slides, out, write_table):
    own = write_table("own.csv", ("id", "report"), ("a", "Mine."))
    twice = write_table("twice.csv", ("id", "text"), ("a", "One."), ("a", "Two."))
    for message, *arguments in [
        ("not a table from curate", pdfs("a"), "--out", own),
        ("also an input", own, "--out", own),
        ("holds no PDFs", slides("b.svs"), "--out", out),
        ("No report matches", pdfs(), "--out", out, "--slides", slides()),
        ("row 3", twice, "--out", out),
    ]:
        outcome = cli("curate", *arguments)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert "Mine." in own.read_text()
    assert not out.exists()
