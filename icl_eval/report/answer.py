"""What a run shows, in sentences that claim no more than its tests do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from icl_eval.metrics.names import TITLES
from icl_eval.metrics.results.comparisons import Comparison, Kind
from icl_eval.metrics.results.schema import ArmScores
from icl_eval.metrics.results.scoring import Scores
from icl_eval.metrics.statistics.bootstrap import LEVEL
from icl_eval.report.wording import difference_cells, name_with_mode, visual_mode
from icl_eval.support.errors import some

Tone = Literal["good", "bad", "unsure", "plain"]
SIGNIFICANT = round(1 - LEVEL, 10)
MOST = 0.5  # An audit share past this is flagged.
QUESTIONS: dict[Kind, str] = {
    "k0": "Does it beat k = 0?",
    "model-free": "Does it beat the model-free arms?",
    "random": "Does it beat random examples?",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    question: str
    word: str
    tone: Tone
    reason: str


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    flagged: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    headline: str
    summary: str
    subject: str  # The arm that the verdicts and the audit are about.
    verdicts: tuple[Verdict, ...]
    audit: tuple[Remark, ...]


def find_answer(scores: Scores) -> Answer:
    """The subject is the best arm that has a model behind it, or else the best of all."""
    best = _best(scores.arms, scores.primary)
    systems = [row for row in scores.arms if row.arm.kind != "model-free"]
    subject = _best(systems, scores.primary) if systems else best
    return Answer(
        headline=_headline(scores, best),
        summary=" ".join(_summary(scores, best, subject)),
        subject=subject.arm.name,
        verdicts=tuple(_verdicts(scores, subject)),
        audit=(*_on_outputs(subject), *_on_hospitals(scores, subject)),
    )


def _best(arms: Sequence[ArmScores], key: str) -> ArmScores:
    return max(arms, key=lambda row: row.metrics[key].value)


def _leaders(scores: Scores, key: str) -> list[str]:
    top = _best(scores.arms, key).metrics[key].value
    return [row.arm.name for row in scores.arms if row.metrics[key].value == top]


def _headline(scores: Scores, best: ArmScores) -> str:
    title, leaders = TITLES[scores.primary], _leaders(scores, scores.primary)
    if len(leaders) > 1:
        return f"{len(leaders)} arms tie for the highest {title}: {some(leaders, 3)}"
    aside = ", which uses no model," if best.arm.kind == "model-free" else ""
    return f"{best.arm.name}{aside} has the highest {title}"


def _summary(scores: Scores, best: ArmScores, subject: ArmScores) -> Iterator[str]:
    def score(row: ArmScores) -> str:
        estimate = row.metrics[scores.primary]
        if estimate.low is None or estimate.high is None:
            return f"{estimate.value:.3f}"
        return f"{estimate.value:.3f} (95% interval {estimate.low:.3f} to {estimate.high:.3f})"

    mode = visual_mode(best.arm)
    yield f"The top score is {score(best)}{f', with {mode}' if mode else ''}."
    if subject.arm.kind == "model-free":
        yield "No model ran, so this is what one has to beat: add --model."
    elif subject is not best:
        yield f"The best arm with a model is {name_with_mode(subject.arm)}, at {score(subject)}."
    if scores.primary != "clinical" and "clinical" in best.metrics:
        top = _best(scores.arms, "clinical").metrics["clinical"].value
        leaders = _leaders(scores, "clinical")
        yield f"On clinical, which judges the diagnosis, the top score is {top:.3f},"
        yield f"from {some(leaders, 3)}."


def _verdicts(scores: Scores, subject: ArmScores) -> Iterator[Verdict]:
    arm = subject.arm
    tests = {one.kind: one for one in scores.comparisons if one.arm == arm.name}
    for kind, question in QUESTIONS.items():
        if kind in tests:
            yield _tested(question, tests[kind], scores.primary)
        elif arm.kind == "model" and (untested := _untested(scores, subject, kind)):
            yield Verdict(question, untested[0], "plain", untested[1])


def _tested(question: str, comparison: Comparison, key: str) -> Verdict:
    result = comparison.metrics[key]
    difference, span, p = difference_cells(result)
    reason = f"{difference} {TITLES[key]} against {comparison.baseline}"
    if result.p is None:
        return Verdict(question, "Cannot be tested", "plain", f"{reason}, on one patient.")
    reason += f" (95% interval {span}; Holm's p {p})."
    word: str
    tone: Tone
    if result.p >= SIGNIFICANT:
        word, tone = "No significant difference", "unsure"
        if result.p_uncorrected is not None and result.p_uncorrected < SIGNIFICANT:
            reason += " It is significant only before correcting for the number of comparisons."
    elif result.difference > 0:
        word, tone = "Yes", "good"
    else:
        word, tone = "No, it is worse", "bad"
    if comparison.kind == "random" and tone != "good":
        reason += " No gain can be credited to retrieval."
    return Verdict(question, word, tone, reason)


def _untested(scores: Scores, subject: ArmScores, kind: Kind) -> tuple[str, str] | None:
    arm = subject.arm
    if kind == "k0" and arm.k:
        return "Not tested", "The run has no such arm without examples: add 0 to --k."
    if kind == "k0" and arm.k == 0:
        if any(row.arm.k and row.arm.model == arm.model for row in scores.arms):
            return "It is k = 0", "No arm with examples scored higher."
        return "It is k = 0", "This model ran with no examples."
    if kind == "random" and arm.selector == "random":
        return "Its examples are random", "No gain can be credited to retrieval."
    if kind == "random" and arm.k:
        return "Not tested", "No gain can be credited to retrieval without --select random."
    return None


def _on_outputs(subject: ArmScores) -> Iterator[Remark]:
    audit = subject.audit
    if audit.copied and subject.arm.kind != "model-free":  # Those copy by design.
        share = audit.copied.value
        yield Remark(f"{share:.0%} of its 4-grams are copied from its examples.", share > MOST)
    yield Remark(f"{audit.distinct:.0%} of its predictions are distinct.", audit.distinct < MOST)
    if audit.zero_bleu4:
        share = audit.zero_bleu4.value
        rests = ", so the mean rests on the others" if MOST < share < 1 else ""
        yield Remark(f"{share:.0%} of its cases score 0 on BLEU-4{rests}.", share > MOST)


def _on_hospitals(scores: Scores, subject: ArmScores) -> Iterator[Remark]:
    free = {row.arm.name: row for row in scores.arms if row.arm.kind == "model-free"}
    anywhere, local = free.get("random"), free.get("random-same-hospital")
    if own := subject.audit.same_hospital:
        text = f"{own.value:.0%} of its examples come from the query's hospital"
        chance = anywhere.audit.same_hospital if anywhere and anywhere is not subject else None
        text += f", against {chance.value:.0%} of random ones." if chance else "."
        yield Remark(text, bool(chance and own.low and chance.high and own.low > chance.high))
    elif subject.arm.k or subject.arm.kind == "model-free":
        yield Remark("Hospitals are unknown, so a shared template cannot be ruled out.")
    if anywhere and local:
        near, far = (row.metrics[scores.primary] for row in (local, anywhere))
        apart = near.low is not None and far.high is not None and near.low > far.high
        text = (
            f"A random report from the query's hospital scores {near.value:.3f} "
            f"{TITLES[scores.primary]}, and one from anywhere {far.value:.3f}."
        )
        advice = " The hospital alone earns score: check with --exclude hospital."
        yield Remark(text + advice * apart, apart)
