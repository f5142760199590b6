import shutil

import pytest

from icl_eval.metrics.clinical.agreement import clinical_signature
from icl_eval.metrics.clinical.entities import load_entity_extractor
from icl_eval.metrics.clinical.findings import extract_findings
from icl_eval.metrics.clinical.lexicon import SHIPPED, Lexicon
from icl_eval.support.errors import InputError


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "terms")


def append(path, line):
    """Returns the new line's number."""
    lines = [*path.read_text().splitlines(), line]
    path.write_text("\n".join(lines))
    return len(lines)


def test_an_added_row_is_read_and_changes_both_signatures(folder, monkeypatch):
    text = "Chordoid tumour of the notochord."
    before = clinical_signature(), load_entity_extractor(None).signature
    assert extract_findings(text).histological_type is None

    append(folder / "types.csv", "chordoma,sarcoma,,bone,,,chordoid (tumor|neoplasm)")
    monkeypatch.setenv("ICL_EVAL_LEXICON", str(folder))

    stated = [finding.value for finding in extract_findings(text).stated().values()]
    assert stated == ["bone", "chordoma", "malignant"]
    assert clinical_signature() != before[0]
    assert load_entity_extractor(None).signature != before[1]


def test_saving_from_a_spreadsheet_keeps_the_version(folder):
    for path in folder.iterdir():
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Lexicon(folder).version == Lexicon(SHIPPED).version


@pytest.mark.parametrize(
    ("file", "line", "problem"),
    [
        ("types.csv", "chordoma,sarcomma,,,,,", "'sarcomma' is not a name in types.csv"),
        ("types.csv", "chordoma,sarcoma,,notochord,,,", "'notochord' is not a name in organs.csv"),
        ("types.csv", "chordoma,,nasty,,,,", "a parent or a behaviour"),
        ("types.csv", "chordoma,sarcoma,,,sarcoma,,", "needs an organ"),
        ("types.csv", "chordoma,sarcoma,,,,,hepatoma", "already means 'hepatocellular carcinoma'"),
        ("markers.csv", "CD4,(cd 4", "brackets"),
        ("markers.csv", "CD4,[t4]", "no words"),
        ("markers.csv", "CD4," + "(a|b|c) " * 20, "over 5000 phrases"),
        ("markers.csv", "ER,", "repeated"),
        ("markers.csv", "CD4,t4,leu 3", "has 3 cells"),
        ("layers.csv", "capsule,deep,,", "Write a number"),
        ("cues.csv", "doubts,perhaps", "is no cue"),
        ("spellings.csv", "chordoma,,many", "Write 1, 2 or nothing"),
    ],
)
def test_a_bad_row_is_refused_by_file_and_line(folder, file, line, problem):
    number = append(folder / file, line)
    with pytest.raises(InputError, match=rf"{file}, row {number}\b.*{problem}"):
        Lexicon(folder)


def test_a_row_that_the_code_needs_cannot_be_deleted(folder):
    (folder / "markers.csv").write_text("name,terms\nER,\nPR,\n")
    with pytest.raises(InputError, match=r"markers\.csv needs a row for HER2"):
        Lexicon(folder)
