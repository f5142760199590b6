"""Synthetic, model-labelled cases by kind: a text and its reading, or two predictions in order."""

import json
from pathlib import Path

import pytest

from icl_eval.metrics.clinical.agreement import clinical_agreement
from icl_eval.metrics.clinical.findings import extract_findings

LINES = Path(__file__).with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


def is_right(case):
    if "text" in case:
        finding = getattr(extract_findings(case["text"]), case["field"])
        return (finding.value if finding else "") == case["expected"]
    better, worse = clinical_agreement([case["better"], case["worse"]], [case["reference"]] * 2)
    return better > worse


@pytest.mark.parametrize("kind", dict.fromkeys(case["kind"] for case in CASES))
def test_every_case_of_a_kind(kind):
    assert [case for case in CASES if case["kind"] == kind and not is_right(case)] == []


def test_any_text_agrees_with_itself():
    keys = ("text", "reference", "better", "worse")
    texts = [case[key] for case in CASES for key in keys if key in case]
    scores = clinical_agreement(texts, texts)
    assert [text for text, score in zip(texts, scores, strict=True) if score != 1] == []
