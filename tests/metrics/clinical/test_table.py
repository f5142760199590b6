import json

import pandas as pd
import pytest

from icl_eval.metrics.clinical.table import extract
from icl_eval.metrics.labels.reading import label_in_report
from icl_eval.support.errors import InputError

TEXTS = {"007": "Invasive lobular carcinoma. HER2 3+.", "b": "Nothing to see."}


def test_texts_become_strings_with_empty_cells():
    table = extract(TEXTS)

    assert list(table.columns[:5]) == ["id", "subtype", "her2", "er", "pr"]
    assert table.iloc[0, :5].tolist() == ["007", "ILC", "positive", "", ""]
    assert set(table.iloc[1, 1:]) == {""}
    assert extract(list(TEXTS.values()))["id"].tolist() == ["0", "1"]
    assert extract(pd.Series(TEXTS)).equals(table)
    assert list(extract([]).columns) == list(table.columns)


def test_spans_give_the_offsets_and_the_words():
    row = extract(TEXTS, spans=True).iloc[0]
    assert (row["her2_span"], row["her2_text"], row["er_span"]) == ("28:35", "HER2 3+", "")


def test_reports_files_read_as_the_texts_do(tmp_path):
    records = [{"id": name, "report": text} for name, text in TEXTS.items()]
    pd.DataFrame(records).to_csv(tmp_path / "reports.csv", index=False)
    (tmp_path / "annotation.json").write_text(json.dumps({"test": records}))

    assert extract(tmp_path / "reports.csv").equals(extract(TEXTS))
    assert extract(str(tmp_path / "annotation.json")).equals(extract(TEXTS))


def test_predictions_keep_their_arm_and_may_be_empty(tmp_path):
    path = tmp_path / "predictions.jsonl"
    lines = [
        {"arm": arm, "id": "a", "prediction": text, "reference": "ILC"}
        for arm, text in (("m/k0", ""), ("m/k1", "IDC"))
    ]
    path.write_text("\n".join(map(json.dumps, lines)))

    table = extract(path)[["arm", "id", "subtype"]]
    assert table.to_numpy().tolist() == [["m/k0", "a", ""], ["m/k1", "a", "IDC"]]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("id,prediction\na,IDC\na,ILC\n", "row 3: the id 'a' is also at"),
        ("id,prediction\n,IDC\n", "row 2: 'id' is empty"),
        ("id,prediction\n", "holds no predictions"),
        ("id,words\na,IDC\n", "no header row"),
    ],
)
def test_bad_files_are_refused(tmp_path, content, problem):
    (tmp_path / "texts.csv").write_text(content)
    with pytest.raises(InputError, match=problem):
        extract(tmp_path / "texts.csv")


def test_a_missing_text_is_refused_by_name():
    with pytest.raises(InputError, match="'b' is float"):
        extract({"a": "IDC", "b": float("nan")})


def test_the_columns_for_side_size_and_spread():
    text = (
        "Right colon: adenocarcinoma, 3.5 cm, invading the subserosa. "
        "Two of 17 nodes are positive. Metastases are present in the liver. pT3 pN1b pM1a."
    )
    expected = {"side": "right", "size_mm": "35", "nodes_positive": "2", "nodes_examined": "17"}
    expected |= {"pm": "pM1a", "depth": "subserosa", "metastatic": "yes"}
    assert extract([text]).iloc[0][list(expected)].to_dict() == expected


def test_real_reports_match_their_tcga_forms(real_data):
    path = real_data / "tcga-labels" / "labelled-reports.csv"
    forms = pd.read_csv(path, dtype=str, keep_default_na=False)[::4].reset_index()
    found = extract(list(forms["report"]))
    for field, column in (("side", "laterality"), ("nodes_positive", "nodes_positive")):
        labelled = forms[column] != ""
        given = labelled & (found[field] != "")
        assert given.sum() / labelled.sum() >= 0.8
        assert (found[field] == forms[column])[given].mean() >= 0.8


def test_real_breast_reports_match_their_tcga_labels(real_data):
    path = real_data / "breast" / "labelled-reports.csv"
    labels, found = pd.read_csv(path, keep_default_na=False), extract(path)
    for field, answered, right in (("subtype", 0.85, 0.95), ("her2", 0.25, 0.85), ("er", 0.3, 0.9)):
        labelled = labels[field] != ""
        given = labelled & (found[field] != "")
        assert given.sum() / labelled.sum() >= answered
        assert (found[field] == labels[field])[given].mean() >= right


@pytest.mark.parametrize(
    ("column", "classes", "expected"),
    [
        ("laterality", ["Left", "Right"], "Left"),
        ("metastatic", ["primary", "metastasis"], "metastasis"),
        ("depth", ["submucosa", "serosa"], "submucosa"),
        ("depth", ["superficial", "deep"], "superficial"),
    ],
)
def test_a_task_can_ask_for_side_metastasis_or_depth(column, classes, expected):
    text = "Left colon: metastatic melanoma, superficial, invading the submucosa. Right ovary."
    assert label_in_report(text, column, classes) == expected
