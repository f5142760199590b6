"""Which cases are one slide, one patient or one hospital. All is synthetic but `real_data`."""

import csv
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import icl_eval
from icl_eval.data.identity.files import originals
from icl_eval.data.identity.patients import infer_patients
from icl_eval.data.identity.sketches import Sketches
from icl_eval.data.identity.slides import SKETCHES_FILE
from icl_eval.data.reports import read_reports
from icl_eval.support.locks import claim_folder
from tests.bags import finding_bags, shuffle_features
from tests.cohorts import Echo, write_cohort, write_csv

LONG = " ".join(f"word{n}" for n in range(40))
CHINESE = (
    "左肺上叶切除标本见浸润性腺癌以腺泡型为主肿瘤最大径三厘米"
    "未侵犯脏层胸膜支气管切缘未见癌送检淋巴结均未见转移"
)
THAI = "ผลการตรวจชิ้นเนื้อเต้านมด้านซ้ายพบมะเร็งชนิดลุกลามขนาดสองเซนติเมตร" * 3


def patients(reports, stated=None, ids=None):
    ids = ids or [f"case{n}" for n in range(len(reports))]
    return len(set(infer_patients(ids, reports, stated or [""] * len(reports))))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["17", "17.0", "0017"], 1),
        (["17", "170", "1.7", "17.5"], 4),
        (["1-11", "11-1", "111"], 3),
        (["TCGA-AA-0001", "tcga.aa.0001.01Z", "TCGA_AA_0001_01A", "BRCA/TCGA-AA-0001.svs"], 1),
        (["TCGA-OV-0001", r"TCGA_OV_TCGA-04-1234", r"D:\TCGA_OV\x_TCGA-04-1234-01"], 2),
    ],
)
def test_spellings_of_a_patient(names, expected):
    assert patients([f"Report {n}" for n in range(len(names))], names) == expected


def test_a_similar_name_needs_the_same_report():
    assert patients(["Benign.", "Benign."], ["P-017", "p17"]) == 1
    assert patients(["Benign.", "Malignant."], ["P-017", "p17"]) == 2
    assert patients(["Benign.", "Benign."], ids=["a", "a.svs"]) == 1
    assert patients(["Benign.", "Benign."], ids=["2021/1.svs", "2022/1.svs"]) == 2


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (LONG, f"Final: {LONG}", 1),
        (LONG, LONG.replace("word20", "new word20"), 1),
        (LONG, f"Copy {LONG.upper()}, signed.", 1),
        (CHINESE, CHINESE, 1),
        (CHINESE, f"{CHINESE}。复核", 1),
        (THAI, THAI, 1),
        (f"Left {LONG}", f"Right {LONG}", 2),
        (CHINESE, CHINESE.replace("左", "右"), 2),
        ("Benign prostatic tissue.", "Benign prostatic tissue.", 2),
        ("慢性浅表性胃炎伴轻度肠上皮化生", "慢性浅表性胃炎伴轻度肠上皮化生", 2),
    ],
)
def test_a_long_report_ties_unknown_patients_only(a, b, expected):
    assert patients([a, b]) == patients([a, b], ["p", ""]) == expected
    assert patients([a, b], ["p", "q"]) == 2


def test_hospitals_named_two_ways(tmp_path):
    named = {
        "a": "Site AA",
        "TCGA-AA-0001": "",
        "TCGA-BB-0001": "Mayo",
        "TCGA-BB-0002": "",
        "b": "mayo",
        "c": "St. Mary's",
        "d": "St Marys",
        "e": "3",
        "f": "3.0",
        "TCGA-CC-0001": "",
        "g": "",
    }
    rows = [{"id": id_, "hospital": name, "report": id_} for id_, name in named.items()]
    read = read_reports(write_csv(tmp_path / "reports.csv", rows))

    expected = [*["Site AA"] * 2, *["Mayo"] * 3, *["St. Mary's"] * 2, "3", "3", "CC", None]
    assert [case.hospital for case in read.cases] == expected
    assert "St Marys = St. Mary's" in read.notes[-1]


def copies(vectors):
    return {(a, b) for a, b in Sketches.of(list(vectors), range(len(vectors))).copies() if a < b}


@pytest.mark.parametrize(("slides", "width"), [(1, 16), (2, 16), (5, 4), (40, 3), (200, 384)])
def test_a_float16_copy_is_the_same_slide(slides, width):
    vectors = np.random.default_rng(0).normal(size=(slides, width))
    vectors = np.column_stack([vectors, np.full(slides, 0.1), np.zeros(slides)])
    assert copies([*vectors, vectors[0].astype(np.float16)]) == {(0, slides)}


def test_different_slides_with_similar_vectors_stay_apart():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(30, 64))
    for vectors in (
        [*base, *(base + 0.01 * rng.normal(size=base.shape))],
        1000 + 0.01 * base,
        rng.normal(size=(600, 2)),
        rng.normal(size=(3000, 2)) @ base[:2],
        [*base, *(base + 0.003 * rng.normal(size=base.shape))],
        rng.integers(5, size=(200, 3)),
        np.eye(3)[rng.integers(3, size=30)],
        [*base, np.zeros(64), np.zeros(64)],
    ):
        assert copies(vectors) == set()


@pytest.mark.parametrize(
    ("folder", "features"),
    [("pan-cancer", "means.npz"), ("ctranspath", "features.npz"), ("lung-hif", "features.csv")],
)
def test_no_real_patients_are_merged(real_data, folder, features):
    reports = real_data / folder / "reports.csv"
    data = icl_eval.check(icl_eval.load_dataset(reports, features=reports.with_name(features))).data

    assert len({case.patient for case in data.cases}) == len(data)
    assert patients([case.report for case in data.cases]) == len(data)  # Without their barcodes.


def test_copies_of_large_files_are_told_from_files_of_the_same_size(tmp_path):
    content = np.random.default_rng(0).bytes(5_000_000)
    files = {"a": content, "b": content, "c": content[:700_000] + bytes(50_000) + content[750_000:]}
    for name, data in (files | {"empty": b"", "blank": b""}).items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "link").symlink_to(tmp_path / "c")

    found = {a.name: b.name for a, b in originals(tmp_path.iterdir()).items() if a != b}
    assert found == {"b": "a", "link": "c"}


RESPELT = {
    "float": lambda n: (str(n), f"{n}.0"),
    "zeros": lambda n: (f"{n:04}", str(n)),
    "dots": lambda n: (f"TCGA-AA-{n:04}", f"TCGA.AA.{n:04}.01Z"),
    "folder": lambda n: (f"TCGA_AA_{n:04}", f"BRCA/TCGA-AA-{n:04}-01A"),
}
COPIED = ("named twice", "link", "bytes", "float16", "shuffled", "one of two")


def disguised(folder, tricks, rng):
    """Two cases for each trick, `a3` and `b3`, which are one patient's."""
    (folder / "bags").mkdir()
    rows = []
    for n, trick in enumerate(tricks):
        bag, other = rng.normal(size=(2, 5, 12))
        first, second = (folder / "bags" / f"{side}{n}.npy" for side in "ab")
        np.save(first, bag)
        if trick == "link":
            second.symlink_to(first)
        elif trick in ("bytes", "one of two"):
            shutil.copy(first, second)
            np.save(folder / "bags" / f"c{n}.npy", other)
        else:
            forms = {"float16": bag.astype(np.float16), "shuffled": bag[::-1]}
            np.save(second, forms.get(trick, bag + 0.1 * other))
        slide = {"named twice": f"a{n}", "one of two": f"c{n};b{n}"}.get(trick, f"b{n}")
        one, two = RESPELT[trick](n) if trick in RESPELT else (f"p{n}", f"q{n}")
        rows += [
            {"id": f"a{n}", "patient": one, "slide": f"a{n}", "report": "Benign tissue."},
            {"id": f"b{n}", "patient": two, "slide": slide, "report": "Benign tissue, again."},
        ]
    return write_csv(folder / "reports.csv", [rows[n] for n in rng.permutation(len(rows))])


@settings(max_examples=8)
@given(
    extra=st.lists(st.sampled_from([*RESPELT, *COPIED]), max_size=3),
    exclude=st.sampled_from(["patient", "self"]),
    splits=st.sampled_from([None, "50,0,50"]),
    seed=st.integers(0, 99),
)
def test_no_leak_under_respelt_ids_and_copied_slides(
    tmp_path_factory, extra, exclude, splits, seed
):
    folder, tricks = tmp_path_factory.mktemp("data"), [*RESPELT, *COPIED, *extra]
    reports = disguised(folder, tricks, np.random.default_rng(seed))
    data = icl_eval.load_dataset(reports, features=folder / "bags", splits=splits, seed=seed)
    rows = icl_eval.evaluate(
        data, model=Echo(), k=3, select=["nearest", "random"], exclude=exclude, metrics="bleu"
    ).predictions

    for row in rows:
        if exclude == "patient" or tricks[int(row.id[1:])] in COPIED:
            assert row.id[1:] not in {example[1:] for example in row.examples}
    # Each pair is resampled as one patient, lies in one split, and is tied to no other pair.
    whose = {(row.id[1:], row.patient) for row in rows}
    assert len(whose) == len(dict(whose)) == len({patient for _, patient in whose})
    assert len({row.id for row in rows}) == 2 * len(whose)
    assert splits or len(whose) == len(tricks)


def test_check_names_a_copied_slide(tmp_path):
    write_cohort(tmp_path, images=True)
    shutil.copy(tmp_path / "slides" / "s1.png", tmp_path / "slides" / "s7.png")
    data = icl_eval.load_dataset(tmp_path / "reports.csv", slides=tmp_path / "slides")

    text = str(icl_eval.check(data))
    assert "Patients: 11\n" in text
    assert "another's slide: 1 (s7 = s1)" in text


def test_a_slide_saved_in_another_format_is_told_once_embedded(tmp_path):
    write_cohort(tmp_path, images=True, cases=3)
    Image.open(tmp_path / "slides" / "s0.png").save(tmp_path / "slides" / "s2.bmp")
    (tmp_path / "slides" / "s2.png").unlink()
    data = icl_eval.load_dataset(tmp_path / "reports.csv", slides=tmp_path / "slides")

    rows = icl_eval.evaluate(data, exclude="self", metrics="bleu").predictions
    nearest = {row.id: (row.patient, *row.examples) for row in rows if row.arm == "copy-nearest"}
    assert nearest["s0"] == nearest["s2"] == ("p0", "s1")

    icl_eval.embed(tmp_path / "slides", out=tmp_path / "features")
    table = [{"id": f"s{n}", "report": "Benign.", "split": "train"} for n in (0, 1)]
    training = icl_eval.load_dataset(
        write_csv(tmp_path / "t.csv", table), features=tmp_path / "features"
    )
    model = icl_eval.train(
        "cnn-rnn", training, out=tmp_path / "model", epochs=1, min_count=1
    ).folder
    table[0] |= {"id": "s2", "split": "test"}
    renamed = icl_eval.load_dataset(
        write_csv(tmp_path / "t.csv", table), slides=tmp_path / "slides"
    )
    with pytest.raises(icl_eval.InputError, match="trained on 1 query patient"):
        icl_eval.evaluate(renamed, model=model)


def test_generate_bars_the_patient_of_one_slide_among_several(tmp_path):
    reports = disguised(tmp_path, ["one of two", "zeros", "dots"], np.random.default_rng(0))
    data = icl_eval.load_dataset(reports, features=tmp_path / "bags")
    icl_eval.build_index(data, out=tmp_path / "index")
    np.save(tmp_path / "new.npy", np.load(tmp_path / "bags" / "c0.npy").astype(np.float16))

    report = icl_eval.generate(
        tmp_path / "new.npy", index=tmp_path / "index", model=Echo(), patient="1.0"
    )
    assert {example.case.id for example in report.examples} == {"a2", "b2"}


def test_two_index_commands_cannot_share_a_folder(tmp_path):
    data = write_cohort(tmp_path / "data")
    with claim_folder(tmp_path / "index"), pytest.raises(icl_eval.InputError, match="Another run"):
        icl_eval.build_index(data, out=tmp_path / "index")


def test_training_keeps_a_slide_on_one_side(tmp_path):
    from icl_eval.models.checkpoint import Checkpoint

    reports = disguised(tmp_path, COPIED * 2, np.random.default_rng(0))
    data = icl_eval.load_dataset(reports, features=tmp_path / "bags")
    trained = icl_eval.train("cnn-rnn", data, out=tmp_path / "model", epochs=1)

    splits = Checkpoint.open(trained.folder).splits_of(data.cases)
    assert set(splits) == {"train", "val", "test"}
    assert len({(c.id[1:], split) for c, split in zip(data.cases, splits, strict=True)}) == 12


def test_a_checkpoint_knows_its_slides_under_other_ids(tmp_path):
    data = finding_bags(tmp_path, cases=(6, 2, 2))
    model = icl_eval.train("abmil", data, out=tmp_path / "model", label="subtype", epochs=1).folder
    with data.sources.reports.open() as file:
        rows = [{"report": r["report"], "subtype": r["subtype"]} for r in csv.DictReader(file)]
    (tmp_path / "copies").mkdir()
    for n in range(10):
        bag = np.load(tmp_path / "features" / f"slide{n}.npy")
        np.save(tmp_path / "copies" / f"x{n}.npy", bag.astype(np.float16))

    def scored(name, features, **options):
        table = [row | {"id": name.format(n)} for n, row in enumerate(rows)]
        reports = write_csv(tmp_path / "renamed.csv", table)
        data = icl_eval.load_dataset(reports, features=tmp_path / features, **options)
        return {row.id for row in icl_eval.evaluate(data, model=model, metrics="bleu").predictions}

    assert scored("x{}", "copies") == {"x8", "x9"}
    with pytest.raises(icl_eval.InputError, match=r"trained on \d query patient"):
        scored("x{}", "copies", splits="20,0,80")
    (tmp_path / "shuffled").mkdir()
    shuffle_features(tmp_path / "features", tmp_path / "shuffled")
    assert scored("slide{}", "shuffled") == {"slide8", "slide9"}  # A control, and no leak.
    (model / SKETCHES_FILE).unlink()  # As the first release wrote it: only names can tell.
    assert scored("slide{}.svs", "features") == {"slide8.svs", "slide9.svs"}
