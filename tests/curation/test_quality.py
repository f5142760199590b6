import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.curation_quality import read_part, rejection_counts
from icl_eval.curation.api import curate
from icl_eval.curation.classifier import fit_classifier
from icl_eval.curation.quality import check_summary, unusable
from icl_eval.support.errors import InputError

SOURCE = """Left breast, mastectomy: invasive ductal carcinoma, grade II, 23 mm.
Necrosis is present.
Skin ulceration: not identified.
Margins are negative.
Twelve lymph nodes, negative for tumor.
ER positive. HER2 negative. Stage pT2 N0."""
SUMMARY = (
    "The left breast has a 2.3 cm invasive ductal carcinoma, grade 2, with necrosis. There is no "
    "skin ulceration. Margins are negative, and 12 lymph nodes are negative. It is ER positive and "
    "HER2 negative, stage pT2 N0."
)


def test_other_spellings_of_the_same_facts_pass():
    assert check_summary(SOURCE, SUMMARY) == []


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("left", "right", "right"),
        ("2.3 cm", "4.1 cm", "4.1 cm"),
        ("2.3 cm", "2.3 mm", "2.3 mm"),
        ("2.3 cm", "23 cm", "23 cm"),
        ("ductal", "lobular", "lobular"),
        ("grade 2", "grade 3", "grade 3"),
        ("Margins are negative", "Margins are positive", "margins"),
        ("HER2 negative", "HER2 positive", "her2"),
        ("is no skin", "is evidence of skin", "ulceration"),
        ("with necrosis", "without necrosis", "necrosis"),
        ("N0", "N1", "pN1"),
        ("nodes are negative", "nodes are positive", "nodes"),
        ("with necrosis", "with necrosis and perineural invasion", "perineural invasion"),
        ("ER positive", "ER positive, p53 positive", "p53"),
    ],
)
def test_one_changed_fact_is_named(old, new, named):
    assert named in " ".join(check_summary(SOURCE, SUMMARY.replace(old, new)))


@pytest.mark.parametrize(
    ("source", "summary", "is_kept"),
    [
        ("Prostate: adenocarcinoma, Gleason 3+4.", "Prostate adenocarcinoma, Gleason 7.", True),
        ("Colon: poorly differentiated carcinoma.", "Colon carcinoma, grade 3.", True),
        ("Lower lip: single ulcer.", "The report highlights an ulcer of the lower lip.", True),
        ("Benign hilar node. Hilar fat.", "The hilar node and fat are benign.", True),
        ("Carcinoma, with no. Coagulative necrosis.", "Carcinoma, no necrosis.", True),
        ("Brain: glioblastoma.", "Brain glioblastoma, grade 4.", True),
        ("Brain: glioblastoma.", "Brain glioblastoma, grade 1.", False),
        ("Node: lymphoma. Skin: benign.", "The node has benign lymphoma.", False),
        ("Sarcoma, positive for. Desmin and SMA.", "Sarcoma, negative for desmin and SMA.", False),
    ],
)
def test_rewording_is_told_from_change(source, summary, is_kept):
    assert (check_summary(source, summary) == []) == is_kept


@pytest.mark.parametrize(
    ("summary", "word"),
    [
        (" ... ", "empty"),
        ("I'm sorry, but I can't help with medical records.", "refused"),
        ("Invasive ductal carcinoma. " * 6, "repeats"),
        ("carcinoma " * 12, "repeats"),
        ("The weather stayed warm throughout the harvest.", "not in the source"),
    ],
)
def test_what_is_no_summary_is_rejected(summary, word):
    assert word in " ".join(check_summary(SOURCE, summary))


def test_a_summary_that_hit_the_cap_is_rejected():
    assert "cut off" in unusable(SUMMARY, "length")


@given(st.text(), st.text())
def test_any_text_gets_reasons_or_passes(source, summary):
    assert all(reason.endswith(".") for reason in check_summary(source, summary))


def test_rates_on_summaries_corrupted_by_program(real_data):
    """On the development half, so that no change is steered by the held-out one."""
    counts = rejection_counts(read_part(real_data / "summaries/ocr-and-summary.csv", "development"))
    rates = {name: rejected / total for name, (rejected, total) in counts.items()}
    assert rates["swapped"] >= 0.9
    assert rates["flipped"] >= 0.8
    assert rates["untouched"] <= 0.1


def test_labels_change_what_is_rejected(write_table, out):
    """This lab accepts a size that the text lacks, and not a changed side."""
    sized = [SUMMARY.replace("2.3", size) for size in ("4.1", "5.2", "6.3", "7.4")]
    sided = SUMMARY.replace("left", "right")
    pairs = [*((SOURCE, text, "good") for text in sized[:3]), *[(SOURCE, sided, "BAD")] * 3]
    labels = write_table("labels.csv", ("text", "summary", "label"), *pairs)
    texts = write_table("texts.csv", ("id", "text"), ("a", SOURCE))

    assert curate(texts, out=out, model=lambda _: sized[3]).ids == ()
    assert curate(texts, out=out, model=lambda _: sized[3], labels=labels).ids == ("a",)
    assert curate(texts, out=out, model=lambda _: sided, labels=labels).ids == ()
    assert curate(texts, out=out, model=lambda _: "", labels=labels).ids == ()


@pytest.mark.parametrize(("label", "message"), [("maybe", "row 2"), ("good", "at least 3")])
def test_unusable_labels_are_refused(write_table, label, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(write_table("l.csv", ("text", "summary", "label"), ("a", "b", label)))
