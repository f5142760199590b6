import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_eval.backbones.protocol import Generation
from icl_eval.backbones.thoughts import apart_from_thoughts

WORKING, REPORT = "Glands.\nOr are they?", "Colon: adenocarcinoma.\n\nMargins <1 mm, nodes >2."


def parts(text, **fields):
    result = apart_from_thoughts(Generation(id="a", text=text, **fields))
    return result.thoughts, result.text


@pytest.mark.parametrize(
    "form",
    [
        "<think>{}</think>{}",
        " \n<think>\n{}\n</think>\n\n{}\n",
        "{}\n</think>\n\n{}",
        "<think>{}</think>\n<answer>{}</answer>",
        "<think>{}</think><answer>\n{}",
        "<think>{}<answer>{}</answer>",
        "{}</think><answer>{}</answer>",
        "{} <answer>{}</answer>",
        "<think>{}</think><response>{}</response>",
        "<seed:think>{}</seed:think>{}",
        "◁think▷{}◁/think▷{}",
        "[THINK]{}[/THINK]{}",
        "<unused94>thought\n{}<unused95>{}",
        "<|channel>thought\n{}<channel|>{}",
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
        "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n{}\n[END FINAL RESPONSE]",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "{1}\n<think>{0}</think>",
        "<answer>{1}</answer>\n{0}",
    ],
)
def test_working_is_moved_out_of_the_report(form):
    assert parts(form.format(WORKING, REPORT)) == (WORKING, REPORT)


@pytest.mark.parametrize("form", ["<think>\n\n</think>\n\n{}", "<answer>{}</answer>"])
def test_empty_working_is_none(form):
    assert parts(form.format(REPORT)) == (None, REPORT)


def test_working_cut_off_by_the_token_cap_leaves_no_report():
    working = "It goes between <answer> and </answer>, so"
    assert parts(f"<think>{working}", finish="length") == (working, "")


def test_working_that_a_server_set_apart_is_kept():
    assert parts(f"<think>Then.</think>{REPORT}", thoughts="First.") == ("First.\n\nThen.", REPORT)


@pytest.mark.parametrize(
    "report",
    [
        " I think the answer is carcinoma. Thinking: response to therapy is poor.\n",
        "The jar is labelled <think> in ink.",
        "The form has <think> and </think>, and an <answer>box</answer> left blank.",
        "",
    ],
)
def test_a_report_that_mentions_a_marker_stays_whole(report):
    assert parts(report) == (None, report)


PIECES = ["<think>", "</think>", "<answer>", "</answer>", "[THINK]", "[/THINK]", "\n", " ", "x"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_word_is_lost_and_a_second_pass_changes_nothing(text):
    once = apart_from_thoughts(Generation(id="a", text=text))

    assert apart_from_thoughts(once) == once
    assert f"{once.thoughts}{once.text}".count("x") == text.count("x")
