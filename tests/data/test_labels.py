import json

import pytest

from icl_eval.data.dataset import load_dataset
from icl_eval.data.labels import read_labels
from icl_eval.support.errors import InputError


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def data(write):
    rows = "a,p1,x,Positive,LUAD\nb,p1,x,,\nc,p2,x,positive,LUSC\nd,p3,x,[Not Available],\n"
    return load_dataset(write("r.csv", "id,patient,report,HER2 Status,Cancer Type\n" + rows))


def test_a_column_of_the_reports_is_read_in_any_letter_case_without_its_empty_cells(data):
    assert read_labels(data, "her2_status") == {"a": "Positive", "c": "Positive"}
    assert read_labels(data, "Category") == {"a": "LUAD", "c": "LUSC"}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,er\na,+\nc,-\nd,NA\nz,+", {"a": "+", "c": "-"}),
        ("patient,er\nP1,+\np3,-", {"a": "+", "b": "+", "d": "-"}),
        ("sample_id,patient,er\ns9,p2,+", {"c": "+"}),
        ("id,patient,er\na,p1,+\nb,p1,-", {"a": "+", "b": "-"}),
    ],
)
def test_a_table_is_joined_by_id_or_patient(data, write, table, expected):
    assert read_labels(data, "ER", write("l.csv", table)) == expected


def test_histgen_and_pathtext_have_labels_too(write, tmp_path):
    records = {"train": [{"id": "a", "report": "x", "Grade": 2}, {"id": "b", "report": "x"}]}
    assert read_labels(load_dataset(write("a.json", json.dumps(records))), "grade") == {"a": "2"}

    write("text/TCGA_BRCA/TCGA-A1-0001/annotation", '"x"')
    data, slides = load_dataset(tmp_path / "text"), "slide_id,er\nTCGA-A1-0001-01Z-00-DX1.F,+"
    assert read_labels(data, "category") == {"TCGA-A1-0001": "BRCA"}
    assert read_labels(data, "er", write("l.csv", slides)) == {"TCGA-A1-0001": "+"}
    with pytest.raises(InputError, match="no column 'er'"):
        read_labels(data, "er")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,pr\na,+", r"no column 'er' \(it has: id, pr\)"),
        ("id,er\nz,+", "names none of the cases"),
        ("id,er\na,", "gives no case"),
        ("patient,er\np1,+\np1,-", "row 3 labels a '-', but .*row 2"),
    ],
)
def test_bad_tables_are_named(data, write, table, message):
    with pytest.raises(InputError, match=message):
        read_labels(data, "er", write("l.csv", table))
