import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_eval import InputError
from icl_eval.data.reports import read_reports
from icl_eval.data.splits import patients_across_splits
from icl_eval.support.spreadsheet import write_csv

ROWS = [
    ("007", 'Café; 5 µm, "quoted"\nsecond line', "train"),
    ("7", "Na 140", "val"),
    ("1e3", "- a dash first", "test"),
    ("NA", "None seen", "test"),
]
FRAME = pd.DataFrame(ROWS, columns=["id", "report", "split"])


def read(path, **options):
    return [(case.id, case.report, case.split) for case in read_reports(path, **options).cases]


def written(tmp_path, text, name="reports.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("r.csv", lambda path: FRAME.to_csv(path)),
        ("r.tsv", lambda path: FRAME.to_csv(path, sep="\t", index=False)),
        (
            "r.CSV",
            lambda path: FRAME.to_csv(path, sep=";", lineterminator="\r\n"),
        ),
        ("r.csv", lambda path: FRAME.to_csv(path, encoding="utf-8-sig", index=False)),
        ("r.txt", lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16", index=False)),
        ("r.xlsx", lambda path: FRAME.to_excel(path, startrow=3, startcol=1, index=False)),
        ("r.parquet", lambda path: FRAME.to_parquet(path)),
        ("r.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("r.json", lambda path: FRAME.to_json(path, orient="records")),
    ],
)
def test_every_format_gives_the_same_cases(name, write, tmp_path):
    write(tmp_path / name)
    assert read(tmp_path / name) == ROWS


@settings(max_examples=80)
@given(
    reports=st.lists(
        st.text("ab ,;|\t\"'\nµé#", min_size=1).filter(str.strip), min_size=1, max_size=4
    ),
    separator=st.sampled_from(",;\t|"),
    title=st.sampled_from(["", "Reports, 2024\n\n", "sep=;\n"]),
)
def test_any_text_survives_any_separator(reports, separator, title, tmp_path_factory):
    text = io.StringIO()
    rows = [(f"c{n}", report.strip()) for n, report in enumerate(reports)]
    csv.writer(text, delimiter=separator).writerows([("Slide ID", "TEXT"), ("", ""), *rows])
    path = written(tmp_path_factory.mktemp("table"), title + text.getvalue())

    assert read(path) == [(*row, None) for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,report\na,x\nb,\n", r"row 3: the report of 'b' is empty"),
        ("id,report\na,x\n,y\n", r"row 3: 'id' is empty"),
        ("id,report\na,x\na,y\n", r"row 3: the id 'a' is also at .*row 2"),
        ("id,report\na,one, two\n", r"row 2 has 3 cells"),
        ("id,report,\na,one, two\n", r"row 2 has 3 cells"),
        ('id,report\na,"open\nb,x\n', r"row 2: broken quoting"),
        ("id,report,split\na,x,holdout\n", r"row 2: 'holdout' is not a split"),
        ("id,diagnosis\na,x\n", r"no header row with 'id' and 'report' .*id, diagnosis"),
        ("id,report,Report\na,x,y\n", "two columns called 'report'"),
        ("id,report\n", "holds no reports"),
        ("", "is empty"),
        ("id,report\na," + "x" * 200_001, "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_tables_name_the_row_and_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_reports(written(tmp_path, text))


def test_patients_and_hospitals(tmp_path):
    long = "word " * 31
    text = (
        "slide_id,case_id,caption,split\n"
        "tcga-a7-a13e-01z-00-dx1.AB,,x,Train\nTCGA-A7-A13E-01A,,y,valid\n"
        f"a,P1,x,Testing\nb,p1,y,test\nc,,{long},test\nd,,{long.upper()},test\ne,,x,test\n"
    )
    reports = read_reports(written(tmp_path, text))

    assert [c.patient for c in reports.cases] == [*["TCGA-A7-A13E"] * 2, "P1", "P1", "c", "c", "e"]
    assert [c.hospital for c in reports.cases[1:3]] == ["A7", None]
    assert [c.split for c in reports.cases[:3]] == ["train", "val", "test"]
    assert "unknown for 3 cases" in reports.notes[0]


def test_drawn_splits_keep_patients_whole_whatever_the_row_order(tmp_path):
    lines = [f"s{n},x,p{n // 3}\n" for n in range(300)]
    forward = written(tmp_path, "id,report,patient\n" + "".join(lines))
    backward = written(tmp_path, "id,report,patient\n" + "".join(lines[::-1]), "b.csv")
    cases = read_reports(forward, splits="70,10,20").cases

    assert pd.Series([c.split for c in cases]).value_counts().tolist() == [210, 60, 30]
    assert not patients_across_splits(cases)
    assert sorted(read(forward, splits="70,10,20")) == sorted(
        read(backward, splits=(0.7, 0.1, 0.2))
    )
    assert read(forward, splits="70,10,20") != read(forward, splits="70,10,20", seed=1)
    with pytest.raises(InputError, match="add up to 100"):
        read(forward, splits="70,10,10")


def test_histgen_goes_by_the_top_level_key(real_data):
    path = real_data / "histgen" / "annotation.json"
    records = json.loads(path.read_text())

    assert read(path) == [
        (r["id"], r["report"].strip(), key) for key, own in records.items() for r in own
    ]


def test_pathtext_with_its_published_split(real_data, tmp_path):
    splits = real_data / "pathtext" / "splits_0.csv"
    for patient in {name[:12] for name in pd.read_csv(splits, index_col=0).stack().dropna()}:
        (folder := tmp_path / "PathText" / "TCGA_BRCA" / patient).mkdir(parents=True)
        (folder / "annotation").write_text(json.dumps(f"Report of {patient}"))
    cases = read_reports(tmp_path / "PathText", splits=splits).cases
    shared = {pair: len(patients) for pair, patients in patients_across_splits(cases).items()}

    assert pd.Series([c.split for c in cases]).value_counts().to_dict() == {
        "train": 805,
        "test": 98,
        "val": 97,
    }
    assert shared == {("train", "val"): 10, ("train", "test"): 12, ("val", "test"): 1}
    assert {case.category for case in cases} == {"BRCA"}
    assert len({case.id for case in cases}) == len(cases)


@given(text=st.text("abc 1%≥≤\u2212μµé°“”", min_size=1).filter(str.strip))
def test_short_utf8_is_never_taken_for_another_encoding(text, tmp_path_factory):
    path = written(tmp_path_factory.mktemp("table"), f"id,report\na,{text}\n")
    assert read(path) == [("a", text.strip(), None)]


def test_a_partly_filled_patient_column_still_ties_a_patients_cases(tmp_path):
    long = "word " * 31
    text = (
        "ID,PatientID,Splits,Hospital,Report\nTCGA-AA-0000-01Z,p0,train,NA,x\n"
        f"TCGA-AA-0000-01A,N/A,test,,y\nb,,test,NA,{long}\nc,p1,train,,{long}\nd,NA,test,,x\n"
    )
    cases = read_reports(written(tmp_path, text)).cases

    assert [case.patient for case in cases] == ["p0", "p0", "p1", "p1", "d"]
    assert [(case.hospital, case.split) for case in cases[1:3]] == [("AA", "test"), (None, "test")]


def test_excels_carriage_returns_and_parquets_bytes_are_text(tmp_path):
    pd.DataFrame({"id": ["a"], "report": ["one_x000D_\ntwo"]}).to_excel(tmp_path / "r.xlsx")
    pd.DataFrame({"id": ["a"], "report": [b"one\ntwo"]}).to_parquet(tmp_path / "r.parquet")

    assert read(tmp_path / "r.xlsx") == read(tmp_path / "r.parquet") == [("a", "one\ntwo", None)]


def test_a_report_guarded_against_spreadsheets_reads_back_whole(tmp_path):
    write_csv(pd.DataFrame({"id": ["a"], "report": ["-2 cm, 'quoted'"]}), tmp_path / "r.csv")
    assert read(tmp_path / "r.csv") == [("a", "-2 cm, 'quoted'", None)]
