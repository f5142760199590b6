import json

import pytest

from icl_eval.data.case import Case
from icl_eval.runs.sources import read_predictions
from icl_eval.support.errors import InputError

RUN_LINE = {"arm": "a", "id": "1", "prediction": "x", "reference": "y", "patient": "p"} | {
    "kind": "model-free",
    "examples": ["2"],
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_predictions(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ours.csv", "id,prediction,reference\n007,NA,truth\n"),
        ("ours.csv", "Case ID,Generated Reports,Ground Truths\n007,NA,truth\n"),
        ("ours.tsv", "id\treport\tprediction\n007\ttruth\tNA\n"),
        ("ours.json", '{"007": {"pred": "NA", "target": "truth"}}'),
        ("ours.json", '[{"id": "007", "prediction": "NA", "reference": "truth"}]'),
        ("ours.jsonl", '{"id": "007", "prediction": "NA", "reference": "truth"}\n'),
    ],
)
def test_every_form_gives_the_same_row(read, name, text):
    [row] = read(name, text)
    assert (row.arm, row.id, row.prediction, row.reference) == ("ours", "007", "NA", "truth")


def test_patients_come_from_the_column_the_barcode_the_report_or_the_id(read):
    long = "word " * 31
    lines = ["a,x,r,Ann", "TCGA-AB-1234-01Z,x,r,", f"c,x,{long},", f"d,x,{long},", "e,x,r,"]

    rows = read("p.csv", "\n".join(["id,prediction,reference,patient", *lines]))

    assert [row.patient for row in rows] == ["Ann", "TCGA-AB-1234", "c", "c", "e"]
    assert [row.hospital for row in rows] == [None, "AB", None, None, None]


def test_references_are_joined_by_id(read):
    cases = [
        Case(id=id, report=f"truth {id}", patient="p", category="lung", split=split)
        for id, split in (("a", "test"), ("b", "test"), ("c", "test"), ("d", "train"))
    ]

    rows = read("p.csv", "id,report\nb,text b\na,text a\n", references=cases)

    assert [(row.prediction, row.reference) for row in rows] == [
        ("text b", "truth b"),
        ("text a", "truth a"),
    ]
    assert (rows[0].patient, rows[0].category) == ("p", "lung")
    with pytest.raises(InputError, match="lack 1 id: z"):
        read("p.json", '{"a": "text", "z": "text"}', references=cases)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "id,prediction,reference\na,x,y\nb,x,y\na,z,y\n", "duplicate ids: a"),
        ("p.json", '{"a": {"pred": "x"}, "a": {"pred": "y"}}', "'a' appears twice"),
        ("p.csv", "id,prediction\na,x\n", "--references"),
        ("p.csv", "id,prediction,reference\na,x,\n", "row 2: the reference of 'a' is empty"),
        ("p.csv", "id,prediction,reference\n,x,y\n", "row 2: the id is empty"),
        ("p.csv", "id,prediction,reference\n", "no predictions"),
        ("p.json", '{"a": {"target": "y"}}', "'a' has no prediction"),
        ("p.json", '{"a": {"pred": ["x"], "target": "y"}}', "not text"),
        ("p.jsonl", json.dumps(RUN_LINE) + "\n{broken\n", "line 2"),
        (
            "p.jsonl",
            json.dumps(RUN_LINE | {"prediction": None}) + "\n",
            "prediction: Input should be a valid string",
        ),
    ],
)
def test_bad_files_are_refused_by_name(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)
