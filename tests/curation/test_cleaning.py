import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_eval.curation.cleaning import clean_pages


def test_headers_and_footers_go_though_ocr_misreads_them():
    bodies = ["Received fresh.\nIt is firm.", "Sections follow.\nAll embedded.", "Seminoma."]
    names = ["Memorial Cancer Center", "Memorial Cancer Centcr", "Memorial Cancer Center"]
    pages = [
        f"{name}\nSurgical Pathology Report\n{body}\nPrinted by the laboratory Page {n} of 3"
        for n, (name, body) in enumerate(zip(names, bodies, strict=True), start=1)
    ]
    assert clean_pages(pages) == "\n".join(bodies)


def test_a_finding_that_ends_two_pages_stays():
    pages = ["Node one:\nNegative for tumor.", "The other:\nNegative for tumor."]
    assert clean_pages(pages) == "\n".join(pages)


def test_a_header_that_names_the_specimen_stays_once():
    pages = ["Left kidney\nReceived fresh.", "Left kidney\nOncocytoma."]
    assert clean_pages(pages) == "Left kidney\nReceived fresh.\nOncocytoma."


def test_barcodes_go_from_within_a_line():
    assert clean_pages(["Colon. III I1IIIIlII1 II11IIII Adenoma."]) == "Colon. Adenoma."


@pytest.mark.parametrize("text", ["Grade III", "Levels I II III 1 1 1 0 11 10 1", "ER\n+", "0/11"])
def test_numerals_and_signs_are_not_noise(text):
    assert clean_pages([text]) == text


@given(st.lists(st.text("Il1 ab\n.", max_size=60), max_size=5))
def test_cleaning_only_takes_words_away(pages):
    words = iter(" ".join(pages).split())
    assert all(word in words for word in clean_pages(pages).split())
