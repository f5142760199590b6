"""What an arm is, in a sentence or two, told from its axes; and what a metric measures."""

from collections.abc import Iterator

from icl_eval.data.arm import GREEDY, Arm
from icl_eval.metrics.results.schema import ArmScores, Scores
from icl_eval.support.errors import count

METHODS = {
    "copy-nearest": "copies the report of the most similar slide",
    "copy-aligned": "copies the report that best fits the slide, by a map learnt from other cases",
    "consensus": "copies the most typical report of the 10 most similar slides",
    "constant": "copies the most typical report of all, whatever the slide",
    "random": "copies a random report",
    "random-same-category": "copies a random report of the query's cancer type, "
    "from another hospital where hospitals are known",
    "random-same-hospital": "copies a random report from the query's hospital",
    "oracle": "is shown the true report, and copies the one that matches it best on its run's "
    "primary metric. That is the ceiling of copying",
}
SELECTORS = {
    "nearest": "chosen by the similarity of the slides",
    "aligned": "chosen by how well each report fits the slide",
    "diverse": "chosen to be like the query and unlike each other",
    "random": "drawn at random",
}
ORDERS = {
    "nearest-first": "the nearest first",
    "nearest-last": "the nearest last",
    "shuffled": "shuffled",
}
SIGHT = {
    "pixels": "It sees the slides.",
    "tokens": "It was trained to read the slide's patch features.",
    "none": "It sees no slide.",
}
CONTEXT = {
    "guideline": "a guideline drawn from similar cases",
    "feedback": "corrections to its report on a similar case",
}
DECODINGS = {"consensus": "Of one draft for each example, it keeps the one most like the others."}
TERMS = {  # By the title of a column or a plot.
    "BLEU-4": "Phrases of one to four words shared with the pathologist's report.",
    "METEOR": "Words, stems and synonyms shared with the pathologist's report.",
    "ROUGE-L": "The longest sequence of words shared, in order, with the pathologist's report.",
    "fact_ENT": "The share of the medical terms in the pathologist's report that it has too.",
    "clinical": "How much of the pathologist's diagnosis and findings it states, as read by rules.",
    "p (Holm)": "The p-value, corrected for the number of tests by Holm's method.",
}


def explain_arms(scores: Scores) -> dict[str, str]:
    """By name. The prompt is told only where there are several."""
    several_prompts = len({row.arm.prompt for row in scores.arms} - {None}) > 1
    return {
        row.arm.name: " ".join([*_sentences(row.arm, several_prompts), *_caveats(row, scores.n)])
        for row in scores.arms
    }


def _caveats(row: ArmScores, cases: int) -> Iterator[str]:
    share = row.audit.same_hospital
    if row.arm.method == "random-same-hospital" and share and share.value < 1:  # Version 1 did so.
        yield f"That holds for only {share.value:.0%} of its reports; the rest are from elsewhere."
    if row.n < cases:
        yield f"It is scored on {row.n:,} of the {count(cases, 'case')}."


def _sentences(arm: Arm, several_prompts: bool) -> Iterator[str]:
    if arm.model:
        yield from _of_model(arm)
    elif arm.kind == "imported":
        yield "Another system's reports, read from a file."
    else:
        what = METHODS.get(arm.method or "", f"gets its report from '{arm.method}'")
        yield f"{'A control' if arm.kind == 'control' else 'No model'}: it {what}."
    if arm.prompt and several_prompts:
        yield f"Its prompt is '{arm.prompt}'."
    if arm.pool_size:
        yield f"Its pool is {count(arm.pool_size, 'case')}."
    if arm.features:
        yield f"It searches the features '{arm.features}'."
    if arm.run:
        yield f"It is from the run '{arm.run}'."


def _of_model(arm: Arm) -> Iterator[str]:
    if arm.control:
        yield "A control, in which another patient's slide stands in for the query's."
    given = ["no examples"]
    if arm.k:
        chosen = arm.selector and SELECTORS.get(arm.selector, f"chosen by '{arm.selector}'")
        given = [count(arm.k, "example"), chosen or "", ORDERS.get(arm.order or "", "")]
    yield f"The model with {', '.join(filter(None, given))}."
    if arm.visual_mode:
        yield SIGHT[arm.visual_mode]
    if arm.context:
        notes = (CONTEXT.get(name, f"notes from '{name}'") for name in arm.context)
        yield f"It also gets {' and '.join(notes)}."
    if arm.fields:
        yield f"It is told the query's {', '.join(arm.fields)}."
    if arm.own_instruction:
        yield "Its instruction differs from that of the arms with examples."
    if arm.decode and arm.decode != GREEDY:
        yield DECODINGS.get(arm.decode, f"It decodes with '{arm.decode}'.")
    if arm.temperature:
        yield f"It samples at temperature {arm.temperature:g}."
