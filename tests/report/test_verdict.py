from icl_eval.metrics.statistics.bootstrap import Difference
from icl_eval.report.plots import plan_plot
from icl_eval.report.verdict import find_verdict


def findings(scores):
    return find_verdict(scores).systems[0].findings


def words(scores):
    return [each.word for each in findings(scores) if each.question.startswith("Does it beat")]


def test_a_gain_is_not_credited_to_retrieval_without_random_examples(study):
    scores = study.add_sweep().score()
    answer = find_verdict(scores)
    assert answer.headline == "m/k3 has the highest BLEU-4"
    assert words(scores) == ["Yes", "Yes", "Not tested"]
    assert "No gain can be credited to retrieval" in findings(scores)[2].reason


def test_beating_random_examples_is_a_yes(study):
    study.add_sweep().add("m/k3/random", k=3, step=1, selector="random")
    assert words(study.score()) == ["Yes", "Yes", "Yes"]


def test_a_model_that_loses_to_copying_is_said_to(study):
    scores = study.add("copy-nearest").add("m/k1", k=1, step=1).score()
    answer = find_verdict(scores)
    assert answer.headline.startswith("copy-nearest, which uses no model,")
    assert answer.subject == "m/k1"
    assert words(scores) == ["Not tested", "No, it is worse", "No, it is worse", "Not tested"]
    assert any(r.flagged and "100% of its 4-grams are copied" in r.text for r in answer.audit)


def test_a_copier_that_is_given_better_examples_still_owes_its_score_to_them(study):
    study.add("copy-nearest", step=1).add("copy-aligned").add("m/k0", k=0, text="Tissue.")
    scores = study.add("m/k1", k=1, selector="aligned").score()
    assert words(scores)[1:3] == ["No significant difference", "Yes"]
    assert find_verdict(scores).systems[0].sources == ("examples",)
    assert "a tie between copy-aligned, m/k1" in find_verdict(scores).summary


def test_copying_is_named_where_no_other_source_can_be_tested(study):
    scores = study.add_sweep().add("copy-nearest").score().model_copy(update={"effects": ()})
    assert findings(scores)[-1].word == "Its examples"
    assert findings(scores)[-1].reason.endswith("could not be tested on these cases.")


def test_a_tie_names_no_winner(study):
    scores = study.add("copy-nearest").add("m/k1", k=1).score()
    assert find_verdict(scores).headline.startswith("2 arms tie")
    assert words(scores)[1] == "No significant difference"


def test_a_difference_that_holm_removes_is_not_a_win(study):
    scores = study.add_sweep().score()
    weak = {"test": Difference(0.02, 0.001, 0.039, p=0.2, p_uncorrected=0.04)}
    answers = tuple(one.model_copy(update=weak) for one in scores.answers)
    verdict = findings(scores.model_copy(update={"answers": answers}))[0]
    assert verdict.word == "No significant difference"
    assert "only before correcting" in verdict.reason


def test_winning_with_random_examples_or_none_is_no_win_for_retrieval(study):
    study.add("m/k1/nearest", k=1, step=1).add("m/k1/random", k=1, selector="random")
    assert words(study.score())[-1] == "No, it is worse"
    assert words(study.add("m/k0", k=0, step=0).score())[0] == "No, it is worse"


def test_the_verdict_says_where_the_two_metrics_disagree(study):
    scores = study.add_sweep().score()
    level = {"test": Difference(0, -0.1, 0.1, p=1, p_uncorrected=1)}
    answers = (a.model_copy(update=level) if a.metric == "clinical" else a for a in scores.answers)
    said = words(scores.model_copy(update={"answers": tuple(answers)}))[0]
    assert said == "Yes on BLEU-4; on clinical, no significant difference"


def test_the_value_that_wins_along_an_axis_is_named(study):
    study.add("m/k2/a", k=2, step=1, order="nearest-first").add("m/k2/b", k=2, order="nearest-last")
    (finding,) = (each for each in findings(study.score()) if "order" in each.question)
    assert (finding.word, finding.brief.endswith("Ahead: nearest-last.")) == ("Yes", True)


def test_a_model_free_run_makes_no_claim_about_models(study):
    scores = study.add("copy-nearest").add("random", step=1).score()
    assert "No model ran" in find_verdict(scores).summary
    assert not words(scores)


def test_arms_that_differ_only_in_k_share_a_curve(study):
    study.add("random", step=1).add("m/k0", k=0, text="Tissue.")
    for k in (1, 3):
        study.add(f"m/k{k}/nearest", k=k).add(f"m/k{k}/random", k=k, step=1, selector="random")
    study.add("m/k1/nearest/guideline+feedback", k=1, context=("guideline", "feedback")).add(
        "n/k0", k=0, visual_mode="tokens"
    )
    plot = plan_plot(study.score(), "k")
    assert {curve.label: list(curve.points) for curve in plot.curves} == {
        "m/nearest (visual pixels)": [0, 1, 3],
        "m/random (visual pixels)": [0, 1, 3],
        "m/nearest/guideline+feedback (visual pixels)": [1],
        "n (visual tokens)": [0],
    }
    assert [level.label for level in plot.levels] == ["random"]
