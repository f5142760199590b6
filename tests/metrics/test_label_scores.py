import json

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from icl_eval.data.dataset import load_dataset
from icl_eval.data.labels import read_labels
from icl_eval.methods.vote import majority
from icl_eval.metrics.clinical.lexicon import load_lexicon
from icl_eval.metrics.labels.reading import TCGA_STUDIES
from icl_eval.metrics.labels.scores import label_in_report, require_extractable, score_labels
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.report.terminal import print_scores
from icl_eval.support.errors import InputError

LUNG, STATUS = ("LUAD", "LUSC"), ("Positive", "Negative")


@pytest.mark.parametrize(
    ("text", "column", "classes", "expected"),
    [
        ("Breast: invasive lobular carcinoma.", "subtype", ("IDC", "ILC"), "ILC"),
        ("Breast: infiltrating duct carcinoma.", "category", ("ductal", "lobular"), "ductal"),
        ("Breast: ductal carcinoma in situ.", "subtype", ("IDC", "ILC"), None),
        ("ER is positive. HER2 is negative.", "HER2 status", STATUS, "Negative"),
        ("ER is positive.", "her2", STATUS, None),
        ("HER2 is equivocal. Margins negative.", "her2", STATUS, None),
        ("ER is positive.", "er", ("0", "1"), "1"),
        ("Carcinoma, grade 3.", "grade", ("G2", "G3"), "G3"),
        ("Carcinoma, pT2a pN0.", "pt", ("T1", "T2"), "T2"),
        ("Lung: squamous cell carcinoma. No adenocarcinoma.", "category", LUNG, "LUSC"),
        ("Acinar adenocarcinoma.", "subtype", ("TCGA-LUAD", "TCGA-LUSC"), "TCGA-LUAD"),
        ("Lung: non-small cell carcinoma.", "category", LUNG, None),
        ("Colon: adenocarcinoma.", "category", LUNG, None),
        ("Adenocarcinoma.", "category", ("LUAD", "COAD"), None),
        ("Pancreas: no tumor.", "category", ("PAAD", "ESCA"), None),
        ("Slides read by a resident.", "category", ("READ", "COAD"), None),
        ("Kidney: carcinoma.", "organ", ("Kidney", "Lung"), "Kidney"),
        ("The pattern is Luminal-A, not basal.", "pam50", ("luminal a", "basal"), "luminal a"),
        ("Margins negative. MSI: positive.", "msi", STATUS, "Positive"),
        ("Margins negative.", "msi", STATUS, None),
        ("positive", "her2", STATUS, "Positive"),
    ],
)
def test_the_class_that_a_report_states(text, column, classes, expected):
    assert label_in_report(text, column, classes) == expected


def test_the_studies_use_the_lexicons_names():
    concepts = load_lexicon().concepts
    for organs, types in TCGA_STUDIES.values():
        assert set(organs.split("; ")) <= {"", *concepts["organ"]}
        assert set(types.split("; ")) <= {"", *concepts["type"]}


@pytest.mark.parametrize(
    ("file", "column"),
    [("lung-hif/reports.csv", "category"), ("breast/labelled-reports.csv", "subtype")],
)
def test_true_reports_mostly_state_their_registry_label(real_data, file, column):
    data = load_dataset(real_data / file)
    truth = read_labels(data, column)
    cases = [case for case in data.cases if case.id in truth][:100]
    right = [label_in_report(c.report, column, {*truth.values()}) == truth[c.id] for c in cases]
    assert np.mean(right) > 0.85


def test_only_codes_under_an_unknown_column_cannot_be_extracted():
    require_extractable("her2", ("0", "1"))
    require_extractable("pam50", ("basal", "luminal"))
    with pytest.raises(InputError, match="'cluster' of 0, 1"):
        require_extractable("cluster", ("0", "1"))


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = {str(n): str(rng.choice(list("abc"), p=[0.6, 0.3, 0.1])) for n in range(50)}
    given = {
        i: label if rng.random() < 0.5 else rng.choice([*"abz", None]) for i, label in truth.items()
    }
    (arm,) = score_labels("x", {"arm": given}, truth, {i: i for i in truth}, seed=0).arms
    answered = [i for i in truth if given[i]]

    assert arm.coverage.value == len(answered) / 50
    for ours, ids in ((arm.all, truth), (arm.answered, answered)):
        sides = [truth[i] for i in ids], [given[i] or "none" for i in ids]
        expected = precision_recall_fscore_support(
            *sides, labels=sorted({*truth.values()}), average="macro", zero_division=0
        )
        assert [each.value for each in ours.values()] == pytest.approx(expected[:3])
        assert all(each.low <= each.value <= each.high for each in ours.values())


def test_a_patients_other_slides_do_not_narrow_an_interval():
    def f1(slides):
        patients = {f"{n}/{slide}": n for n in range(30) for slide in range(slides)}
        truth = {i: "ab"[n % 2] for i, n in patients.items()}
        given = {i: "ab"[(n + (n % 5 == 0)) % 2] for i, n in patients.items()}
        (arm,) = score_labels("x", {"arm": given}, truth, patients, seed=0).arms
        return arm.all["f1"].low, arm.all["f1"].high

    assert f1(4) == pytest.approx(f1(1))


def test_arms_are_scored_on_shared_cases_and_a_silent_one_is_shown(arm, capsys):
    truth = {"1": "a", "2": "b\x1b[2J", "3": "a"}
    arms = {"right": truth | {"4": "a"}, "silent": {"1": None, "2": None, "4": None}}
    scores = score_labels("x", arms, truth, {i: i for i in "1234"}, seed=0)
    print_scores(score_arms(arm("right", exclude="self"), Scorer(metrics="bleu4")), scores)
    out = capsys.readouterr().out

    assert (scores.n, scores.left_out) == (2, 2)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["arms"][1]["answered"] == {}
    assert scores.table()["f1"].tolist() == [1, 0]
    assert "! --exclude self" in out.partition("Label 'x'")[2]
    assert "\x1b" not in out


def test_a_tied_vote_goes_to_the_nearest():
    assert majority(["a", "b", "b"]) == "b"
    assert majority([None, None, "b", "a", "a", "b"]) == "b"
    assert majority([None]) is None
