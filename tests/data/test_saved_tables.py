"""Tables as other programs save them: other encodings, missing values, ids taken for numbers."""

import pandas as pd
import pytest

from icl_eval import InputError, load_dataset
from icl_eval.data.labels import read_labels
from icl_eval.runs.sources import read_predictions


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("encoding", "report"),
    [
        ("cp1251", "Протоковый рак"),
        ("cp1250", "Karcinom plic, středně"),
        ("gbk", "浸润性导管癌"),
        ("shift_jis", "腺癌"),
        ("mac_roman", "Lesión benigna"),
        ("cp1252", "Épaisseur de 5 µm"),
    ],
)
def test_only_unicode_is_read_and_the_rest_is_refused_at_its_row(encoding, report, write):
    text = f'id;report\r\na;"two\r\nlines"\r\nb;{report}\r\n'
    with pytest.raises(InputError, match=r"r\.csv, row 3 is not UTF-8.*iconv"):
        load_dataset(write("r.csv", text.encode(encoding)))
    for unicode in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
        assert load_dataset(write("r.csv", text.encode(unicode))).cases[1].report == report


def test_a_stray_byte_is_named_in_any_format(write, tmp_path):
    stray = b"5 \xb5m"
    pd.DataFrame({"id": ["a", "b"], "report": [b"x", stray]}).to_parquet(tmp_path / "r.parquet")
    files = {
        write("r.csv", "\ufeffid,report\na,≥ 2\nb,".encode() + stray): "row 3",
        write("r.jsonl", b'{"id": "a", "report": "x"}\n{"id": "b", "report": "' + stray): "line 2",
        tmp_path / "r.parquet": "row 2",
    }
    for path, place in files.items():
        with pytest.raises(InputError, match=f"{place} is not UTF-8 .*5 \ufffd"):
            load_dataset(path)


@pytest.mark.parametrize("mark", ["NA", "nan", "#N/A", "<NA>", "None", "NULL", "#NAME?"])
def test_a_missing_value_is_never_a_reference(mark, write):
    with pytest.raises(InputError, match=r"row 3: the report of 'b' .* missing value"):
        load_dataset(write("r.csv", f"id,report\na,x\nb,{mark}\n"))
    with pytest.raises(InputError, match=r"row 3: the reference of 'b' .* missing value"):
        read_predictions(write("p.csv", f"id,prediction,reference\na,x,x\nb,x,{mark}\n"))


def test_na_in_an_optional_column_is_an_empty_cell(write):
    data = load_dataset(write("r.csv", "id,report,split,slide\na,x,test,a.svs\nb,y,NA,NA\n"))
    assert [(c.split, c.slide_names) for c in data.cases] == [("test", ("a.svs",)), (None, ())]


@pytest.mark.parametrize("spelling", ["{}", "{:04}", "{}.0"])
def test_ids_that_pandas_took_for_numbers_find_their_cases(spelling, write, tmp_path):
    one, two, ten = ids = [spelling.format(number) for number in (1, 2, 10)]
    reports = write("r.csv", "id,report\n" + "".join(f"{id_},text {id_}\n" for id_ in ids))
    pd.DataFrame({"train": [1, 2], "test": [10, None]}).to_csv(tmp_path / "s.csv", na_rep="NA")
    pd.DataFrame({"id": [1, 2, 10, None], "er": [1, 0, None, 1]}).to_csv(tmp_path / "l.csv")
    data = load_dataset(reports, splits=tmp_path / "s.csv")
    predictions = read_predictions(write("p.csv", "id,pred\n10.0,x\n"), references=data.cases)

    assert [case.split for case in data.cases] == ["train", "train", "test"]
    assert not [note for note in data.notes if "no report" in note]
    assert read_labels(data, "er", tmp_path / "l.csv") == {one: "1", two: "0"}
    assert [(row.id, row.reference) for row in predictions] == [(ten, f"text {ten}")]


@pytest.mark.parametrize("one", ["1.0", '"1,0"', "1.000000e+00"])
def test_a_label_is_one_class_with_or_without_its_padding(one, write):
    data = load_dataset(write("r.csv", f"id,patient,report,er\na,7,x,{one}\nb,7,y,1\nc,8,z,2.5\n"))
    by_patient = write("l.csv", "sample_id,patient,er\ns1,7.0,0.0\ns2,7.0,0\n")

    assert read_labels(data, "er") == {"a": "1", "b": "1", "c": "2.5"}
    assert read_labels(data, "er", by_patient) == {"a": "0", "b": "0"}


def test_an_empty_split_says_which_of_its_names_have_no_report(write):
    data = load_dataset(
        write("r.csv", "id,report\na,x\n"), splits=write("s.csv", "train,test\na,z")
    )
    with pytest.raises(
        InputError, match=r"no 'test' cases .*s\.csv lists 1 name with no report: z"
    ):
        data.split("test")


def test_ids_that_differ_in_their_zeros_stay_apart(write):
    reports = write("r.csv", "id,patient,report\n007,p,x\n7,q,y\n")
    data = load_dataset(reports, splits=write("s.csv", "train,test\n007,7.0\n"))

    assert [case.split for case in data.cases] == ["train", "test"]
    with pytest.raises(InputError, match=r"'7\.0' could be any of 007, 7"):
        load_dataset(reports, splits=write("s.csv", "train,test\n,7.0\n"))
