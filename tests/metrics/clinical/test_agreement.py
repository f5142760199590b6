import csv
import random
import statistics

import pytest

import icl_eval
from icl_eval.metrics.clinical.agreement import clinical_agreement, explain, grave_errors
from icl_eval.support.errors import InputError

REFERENCE = (
    "Breast: invasive ductal carcinoma, grade 2, with necrosis. Margins negative. ER positive."
)
CANCERS = (
    "Invasive lobular carcinoma. Melanoma. Lymphoma. Squamous cell carcinoma. Sarcoma. Seminoma."
)


def score(prediction, reference=REFERENCE):
    return clinical_agreement([prediction], [reference])[0]


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_synonyms_score_as_the_same():
    prediction = (
        "Mastectomy. Moderately differentiated infiltrating duct carcinoma, partly necrotic. "
        "The resection margins are clear. Oestrogen receptor: 90%."
    )
    assert score(prediction) == 1


@pytest.mark.parametrize("prediction", ["", " \n", "The weather is fine.", "浸润性导管癌"])
def test_a_prediction_with_no_finding_scores_nothing(prediction):
    assert score(prediction) == 0


@pytest.mark.parametrize("flipped", ["no invasive ductal carcinoma", "fibroadenoma"])
def test_a_flipped_diagnosis_scores_low_with_every_other_word_right(flipped):
    assert score(REFERENCE.replace("invasive ductal carcinoma", flipped)) < 0.2


def test_cancer_for_a_benign_reference_scores_low():
    assert score("Prostate: adenocarcinoma.", "Prostate: no tumor present.") < 0.35


def test_scores_fall_as_the_diagnosis_gets_worse():
    predictions = [
        REFERENCE,
        REFERENCE.replace("grade 2", "grade 3"),
        "Breast: invasive ductal carcinoma.",
        "Breast: invasive carcinoma.",
        "Breast: invasive lobular carcinoma.",
        "Breast: ductal carcinoma in situ.",
        "Lung: squamous cell carcinoma.",
        "Breast: fibroadenoma.",
        "Skin: psoriasis.",
    ]
    scores = [score(prediction) for prediction in predictions]
    assert scores == sorted(set(scores), reverse=True)


def test_a_hedge_costs_something():
    assert 0.3 < score("Breast: possible ductal carcinoma.") < score("Breast: ductal carcinoma.")


def test_listing_diagnoses_is_worse_than_one_wrong_guess():
    listed = score(f"Breast: invasive ductal carcinoma. {CANCERS}")
    assert listed < score("Breast: invasive lobular carcinoma.")


def test_listing_benign_diagnoses_is_no_better_than_one_wrong_guess():
    reference = "Stomach: chronic gastritis."
    listed = "Stomach: gastritis, hyperplastic polyp, amyloidosis, colitis, hepatitis, psoriasis."
    assert score(listed, reference) <= score("Stomach: amyloidosis.", reference)


@pytest.mark.parametrize(
    "padding",
    [REFERENCE, "Correlate clinically. " * 50, "Fibrosis, hemorrhage, calcification.", CANCERS],
)
def test_padding_gains_nothing(padding):
    prediction = REFERENCE.replace("grade 2", "grade 3")
    padding = prediction if padding == REFERENCE else padding
    assert score(f"{prediction} {padding}") <= score(prediction)


def test_a_reference_with_no_finding_is_reported_and_matches_only_itself():
    reference = "See the scanned form."
    scores = clinical_agreement([reference, "Lorem ipsum.", "", ""], [reference] * 3 + [""])
    assert scores == [1, 0, 0, 0]
    notes = icl_eval.score(["x", "y"], [reference, REFERENCE], metrics="clinical").notes
    assert any("no finding in 1 reference," in note for note in notes)


def test_grave_errors_are_contradictions_and_never_silence():
    predictions = [REFERENCE, "", "Lung: hamartoma.", "Breast: carcinoma. Margins involved."]
    assert grave_errors(predictions, [REFERENCE] * 4) == [
        (),
        (),
        ("wrong organ", "benign against malignant"),
        ("margins",),
    ]


def test_only_the_opposite_side_and_status_are_grave():
    reference = "Left breast: carcinoma. Nodes: 2/9."
    predictions = [
        "Right breast: carcinoma. Nodes: 0/9.",
        "Both breasts: carcinoma. Nodes: 9/9.",
        "Left breast: carcinoma in situ.",
    ]
    assert grave_errors(predictions, [reference] * 3) == [("nodes", "wrong side"), (), ()]


@pytest.mark.parametrize(
    ("right", "wrong"), [("Left", "Right"), ("15 mm", "60 mm"), ("One of", "Twelve of")]
)
def test_a_wrong_side_size_or_count_costs_much(right, wrong):
    reference = "Left breast: lobular carcinoma, 15 mm. One of 12 lymph nodes is positive."
    assert score(reference.replace(right, wrong), reference) < 0.93


@pytest.mark.parametrize("other", ["melanoma", "normal", "pityriasis rosea", "inflammation", ""])
def test_a_diagnosis_outside_the_lexicon_is_not_waved_through(other):
    reference = "Skin: necrobiosis lipoidica."
    assert score("Skin showing necrobiosis lipoidica.", reference) == 1
    assert score(f"Skin: {other}.", reference) < 0.2


def test_unequal_lists_are_refused():
    with pytest.raises(InputError, match="2 predictions for 1 reference"):
        clinical_agreement(["a", "b"], ["a"])


def test_explain_sorts_the_findings_and_points_at_their_words():
    prediction = "Breast: IDC, grade 3. HER2 positive."
    explanation = explain(prediction, REFERENCE)

    assert explanation.score == score(prediction)
    assert {prediction[slice(*c.predicted.span)] for c in explanation.matched} == {"Breast", "IDC"}
    assert {REFERENCE[slice(*c.reference.span)] for c in explanation.missed} == {
        "grade 2",
        "Margins negative",
        "ER positive",
        "necrosis",
    }
    assert {c.field for c in explanation.invented} == {"grade", "her2"}


def test_real_reports_agree_with_themselves_and_their_own_summaries(real_data):
    cases = rows(real_data / "summaries" / "ocr-and-summary.csv")
    reports, summaries = ([case[column] for case in cases] for column in ("ocr", "summary"))

    assert set(clinical_agreement(reports + summaries, reports + summaries)) == {1}
    assert statistics.mean(clinical_agreement(summaries, reports)) > 0.85
    assert statistics.mean(clinical_agreement(summaries[100:] + summaries[:100], reports)) < 0.3


def test_vagueness_guesses_and_strangers_earn_little_on_real_reports(real_data):
    cases = random.Random(0).sample(rows(real_data / "pan-cancer" / "reports.csv"), 300)
    cases.sort(key=lambda case: case["category"])
    reports = [case["report"] for case in cases]
    strangers = reports[1:] + reports[:1]  # Nearly all are of the same cancer.

    def mean(predictions):
        return statistics.mean(clinical_agreement(predictions, reports))

    chance = mean(random.Random(1).sample(reports, len(reports)))
    for vague in ("Carcinoma.", "Adenocarcinoma.", "Malignant neoplasm."):
        assert mean([vague] * len(reports)) < chance + 0.05
    guessed = [f"{text} Grade 2. pT2 pN0. Margins negative." for text in strangers]
    assert mean(guessed) < mean(strangers) < 0.68


def test_scores_follow_the_pathologists_ratings(real_data):
    rated = rows(real_data / "ratings" / "pathologist-ratings.csv")
    for least, floor in ((0, 0.8), (1, 0.8)):
        kept = [row for row in rated if int(row["rating"]) >= least]
        scores = clinical_agreement([r["prediction"] for r in kept], [r["reference"] for r in kept])
        assert statistics.correlation(scores, [int(row["rating"]) for row in kept]) >= floor
