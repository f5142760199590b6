import json

import pytest

from icl_eval.backbones.protocol import Failure, Generation
from icl_eval.curation.api import curate
from icl_eval.prompting.messages import text_of
from icl_eval.support.errors import InputError

REPORT = "Left breast, excision: invasive ductal carcinoma, grade 2. Margins are negative."
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Copier:
    """Answers with the report, and has a context of so many characters."""

    def __init__(self, fingerprint="v1", context=10_000, fail_on=None):
        self.fingerprint, self.context, self.fail_on = fingerprint, context, fail_on
        self.asked = []

    def generate(self, requests):
        for request in reversed(list(requests)):
            report = text_of(request.messages[0]).partition("\n\n")[2]
            self.asked.append(report)
            if len(report) > self.context or report == self.fail_on:
                yield Failure(id=request.id, reason="No.", too_long=len(report) > self.context)
            else:
                yield Generation(id=request.id, text=report)


@pytest.fixture
def texts(write_table):
    return write_table("texts.csv", ("id", "text"), ("a", REPORT))


def test_a_real_model_writes_what_transformers_does(texts, out, cli):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    options = ("--model", SMALL_MODEL, "--max-new-tokens", 12, "--dtype", "float32")
    assert cli("curate", texts, "--out", out, *options, "--device", "cpu").status == 0

    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    question = f"Please summarize the following pathology report:\n\n{REPORT}"
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    model = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype="float32")
    tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    expected = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    assert (out.with_suffix(".curation") / "summary/a.txt").read_text() == expected.strip() != ""


def test_a_long_report_goes_in_parts_and_loses_nothing(write_table, out, rows_of):
    report = " ".join(f"Block {n} is {n + 100} mm wide." for n in range(40))
    table = write_table("texts.csv", ("id", "text"), ("a", report))

    curate(table, out=out, model=Copier(context=200))

    parts = rows_of(out)["a"]["report"].splitlines()
    assert " ".join(parts) == report
    assert all(len(part) <= 200 and part.endswith("wide.") for part in parts)
    curate(table, out=out, model=(again := Copier(context=200)))
    assert again.asked == []


def test_a_context_too_small_for_a_sentence_is_a_failure(texts, out):
    assert "context" in curate(texts, out=out, model=Copier(context=5)).failures[0].reason


def test_a_saved_answer_needs_the_same_model_prompt_and_length(texts, out, tmp_path):
    (own := tmp_path / "own.jinja").write_text("Shorten:\n\n{{ report }}")

    def calls(fingerprint="v1", **options):
        curate(texts, out=out, model=(model := Copier(fingerprint)), **options)
        return len(model.asked)

    assert [calls(), calls()] == [1, 0]
    assert [calls("v2"), calls(prompt=own), calls(max_new_tokens=9)] == [1, 1, 1]
    assert [calls(None), calls(None), calls()] == [1, 1, 0]
    for path in (tmp_path / "reports.curation/answers").iterdir():
        assert json.loads(path.read_text())["text"] == REPORT
        path.write_text("{")
    assert calls() == 1


def test_only_failures_are_asked_again(write_table, out):
    table = write_table("texts.csv", ("id", "text"), ("a", REPORT), ("b", "Skin: nevus."))

    first = curate(table, out=out, model=Copier(fail_on=REPORT))
    second = curate(table, out=out, model=(model := Copier()))

    assert (first.ids, first.failures[0].stage) == (("b",), "summary")
    assert (second.ids, second.rejected, model.asked) == (("a", "b"), (), [REPORT])


def test_a_flawed_summary_goes_to_the_second_table(texts, out, rows_of):
    wrong = REPORT.replace("Left", "Right")

    result = curate(texts, out=out, model=lambda messages: wrong)

    row = rows_of(result.rejected_table)["a"]
    assert (rows_of(out), result.failures) == ({}, ())
    assert (row["stage"], row["summary"]) == ("quality", wrong)
    assert "'Right' for 'Left'" in row["reason"]


@pytest.mark.parametrize(
    "source", ["Summarise.", "{{ nothing }}", "{% if", "{{ report }}{{ assistant }}Summary:"]
)
def test_a_prompt_must_show_the_report_and_end_with_the_user(texts, out, tmp_path, source):
    (tmp_path / "own.jinja").write_text(source)
    with pytest.raises(InputError, match=r"own\.jinja"):
        curate(texts, out=out, model=Copier(), prompt=tmp_path / "own.jinja")
