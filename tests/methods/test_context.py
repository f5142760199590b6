"""The backbone echoes its prompt, so every marker word that fed a note shows in the prediction."""

import re

import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

import icl_eval
from tests.cohorts import Echo, all_text, model_rows, rows_of, write_cohort

PARTS = ["guideline", "feedback", "guideline,feedback"]


def markers(text):
    return {f"p{number}" for number in re.findall(r"mark(\d+)x", text)}


@pytest.mark.parametrize("exclude", ["patient", "hospital"])
@pytest.mark.parametrize("splits", [None, "leaky"])
@pytest.mark.parametrize("cases", [18, 120])
def test_no_note_derives_from_the_querys_patient(cases, splits, exclude, tmp_path):
    rows = rows_of(cases, slides_a_patient=2)
    if splits:  # Every test patient also has a training slide.
        rows = [row | {"split": "test" if n % 4 == 0 else "train"} for n, row in enumerate(rows)]
    hospital_of = {row["patient"]: row["hospital"] for row in rows}
    options = {"k": [0, 1], "context": PARTS, "exclude": exclude, "metrics": "bleu"}
    result = icl_eval.evaluate(
        write_cohort(tmp_path, rows), model=Echo(), out=tmp_path / "run", **options
    )

    assert len({row.arm for row in model_rows(result)}) == 8
    for row in model_rows(result):
        sources = markers(row.prediction)
        assert bool(sources) == (row.arm != "echo/k0")
        assert row.patient not in sources
        assert exclude == "patient" or row.hospital not in {hospital_of[name] for name in sources}
    assert len(list((tmp_path / "run" / "context" / "guideline").iterdir())) <= 2 * 3


def test_the_guideline_follows_the_neighbours_not_the_querys_category(tmp_path):
    rows = rows_of(20, splits=["test", "train", "train", "train", "train"])
    write_cohort(tmp_path, rows)
    text = (tmp_path / "reports.csv").read_text()
    (tmp_path / "reports.csv").write_text(text.replace("s0,p0,h0,COAD", "s0,p0,h0,LUSC"))
    data = icl_eval.load_dataset(tmp_path / "reports.csv", features=tmp_path / "features.npz")
    result = icl_eval.evaluate(data, model=Echo(), k=0, context="guideline", limit=1)
    row = model_rows(result)[-1]

    assert (row.arm, row.category) == ("echo/k0/guideline", "LUSC")
    assert ("Colon" in row.prediction, "Lung" in row.prediction) == (True, False)


def test_an_edited_note_is_used_and_only_its_prompts_are_asked_again(tmp_path):
    data = write_cohort(tmp_path, cases=20, splits=["test", "train", "train", "train", "train"])
    writer = Echo()
    writer.name = "writer"
    options = {"k": 1, "context": "guideline", "context_model": writer, "out": tmp_path / "run"}
    icl_eval.evaluate(data, model=Echo(), **options)
    (note,) = (tmp_path / "run" / "context" / "guideline").glob("COAD-*.txt")
    note.write_text(note.read_text().splitlines()[0] + "\nAlways state the grade.\n")
    model = Echo()
    icl_eval.evaluate(data, model=model, **options)

    assert len(writer.requests) == 2
    assert 0 < len(model.requests) <= 2
    assert all("Always state the grade." in all_text(r.messages) for r in model.requests)
    assert not any("%%" in all_text(r.messages) for r in model.requests)
    later = icl_eval.evaluate(data, model=Echo(), k=2, out=tmp_path / "run")  # With no writer.
    assert list(later.table().arm[-3:]) == ["echo/k1", "echo/k2", "echo/k1/guideline"]


class Copier(Echo):
    def answer(self, request):
        return icl_eval.Generation(id=request.id, text=request.messages[1]["content"][0]["text"])


def test_consensus_keeps_the_candidate_that_the_other_neighbours_agree_with(real_data):
    folder = real_data / "ctranspath"
    data = icl_eval.load_dataset(folder / "reports.csv", features=folder / "features.npz")
    words = {case.id: case.report.split()[:100] for case in data.cases}
    result = icl_eval.evaluate(
        data, model=Copier(), k=4, decode="consensus", limit=12, metrics="bleu"
    )
    neighbours = {row.id: row.examples for row in result.predictions if row.arm == "consensus"}
    rows = [row for row in result.predictions if row.arm == "echo/k4/consensus"]

    def support(id_, query):
        smoothing = SmoothingFunction().method1
        others = [words[other] for other in neighbours[query] if other != id_]
        return sum(
            sentence_bleu([other], words[id_], smoothing_function=smoothing) for other in others
        )

    assert len(rows) == 12
    for row in rows:
        assert (
            row.prediction.split() == words[max(row.examples, key=lambda id_: support(id_, row.id))]
        )
    assert any(row.prediction.split() != words[row.examples[0]] for row in rows)


@pytest.mark.parametrize("reply", [{"text": " "}, {"text": "Sorry.", "finish": "refusal"}])
def test_a_refused_or_empty_note_fails_its_arm(reply, tmp_path):
    writer = Echo()
    writer.name, writer.answer = "writer", lambda r: icl_eval.Generation(id=r.id, **reply)
    result = icl_eval.evaluate(
        write_cohort(tmp_path), model=Echo(), k=1, context="guideline", context_model=writer
    )

    assert {failure.arm for failure in result.failures} == {"echo/k1/guideline"}
    assert {row.arm for row in model_rows(result)} == {"echo/k1"}
