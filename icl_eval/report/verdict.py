"""What a run shows, in sentences that claim no more than its tests do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from icl_eval.data.arm import VARIED_AXES
from icl_eval.metrics.results.comparisons import CLINICAL, COPY_NEAREST, RANDOM, verdict_metrics
from icl_eval.metrics.results.leaders import best_of_each_system, ranked, tied_for_best
from icl_eval.metrics.results.schema import Answer, ArmScores, Scores
from icl_eval.metrics.statistics.bootstrap import SIGNIFICANT, Difference
from icl_eval.report.attribution import Remark, audit_remarks, describe_sources, sources_of
from icl_eval.report.phrases import difference_cells, name_with_mode, split_metrics, visual_mode
from icl_eval.support.errors import some

Tone = Literal["good", "bad", "unsure", "plain"]
OFTEN = 0.1  # Past this share of outputs cut short, the token cap may decide a comparison.
QUESTIONS = {
    "k0": "Does it beat k = 0?",
    "model-free": "Does it beat the model-free arms?",
    COPY_NEAREST: "Does it beat copying the nearest report?",
    RANDOM: "Does it beat random examples?",
    "swapped-slide": "Does the right slide beat another patient's?",
    "plain": "Do added notes or decoding help?",
    "selector": "Does the selector matter?",
    "prompt": "Does the prompt matter?",
    "order": "Does the order of the examples matter?",
    "pool_size": "Does the size of the pool matter?",
    "features": "Do the features matter?",
    "temperature": "Does the temperature matter?",
}
SOURCE = "Where does its score come from?"
WORDS: dict[Tone, str] = {
    "good": "Yes",
    "bad": "No, it is worse",
    "unsure": "No significant difference",
    "plain": "Cannot be tested",
}


@dataclass(frozen=True, slots=True)
class Finding:
    question: str
    word: str
    tone: Tone
    brief: str  # The gist of `reason`, for one line of a terminal.
    reason: str
    aside: str = ""  # The part of `reason` about metrics that the verdict does not rest on.


@dataclass(frozen=True, slots=True, kw_only=True)
class SystemVerdict:
    system: str  # A model, or another system; where none ran, the best model-free arm.
    best_arm: str
    findings: tuple[Finding, ...]
    # Of category, hospital, patient (what is the query's own), slide and examples.
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    headline: str
    summary: str
    systems: tuple[SystemVerdict, ...]  # The best first.
    audit: tuple[Remark, ...]  # Of the best system's best arm.

    @property
    def subject(self) -> str:
        return self.systems[0].best_arm

    def __str__(self) -> str:
        lines = [f"{self.headline}. {self.summary}"]
        for each in self.systems:
            lines += [each.system, *(f"  {f.question} {f.word}. {f.reason}" for f in each.findings)]
        return "\n".join(lines)


def find_verdict(scores: Scores) -> Verdict:
    leaders = best_of_each_system(scores.arms, scores.primary, scores.scales)
    best = ranked(scores.arms, scores.primary, scores.scales)[0]
    return Verdict(
        headline=_headline(scores, best),
        summary=" ".join(_summary(scores, best, leaders[0])),
        systems=tuple(_about(scores, row) for row in leaders),
        audit=tuple(audit_remarks(scores, leaders[0])),
    )


def _headline(scores: Scores, best: ArmScores) -> str:
    scale = scores.scales[scores.primary]
    tied = tied_for_best(scores.arms, scores.primary, scores.scales)
    top = f"the {'highest' if scale.higher_is_better else 'lowest'} {scale.title}"
    if len(tied) > 1:
        return f"{len(tied)} arms tie for {top}: {some((row.arm.name for row in tied), 3)}"
    aside = ", which uses no model," if best.arm.kind == "model-free" else ""
    return f"{best.arm.name}{aside} has {top}"


def _summary(scores: Scores, best: ArmScores, subject: ArmScores) -> Iterator[str]:
    def score(row: ArmScores) -> str:
        estimate = row.metrics[scores.primary]
        if estimate.low is None or estimate.high is None:
            return f"{estimate.value:.3f}"
        return f"{estimate.value:.3f} (95% interval {estimate.low:.3f} to {estimate.high:.3f})"

    mode = visual_mode(best.arm)
    bleu = "On BLEU-4, which counts the phrases shared with the pathologist's report, the"
    yield bleu if scores.primary == "bleu4" else "The"
    yield f"top score is {score(best)}{f', with {mode}' if mode else ''}."
    if subject.arm.kind == "model-free":
        yield "No model ran, so this is what one has to beat: add --model."
    elif subject is not best:
        yield f"The best arm with a model is {name_with_mode(subject.arm)}, at {score(subject)}."
    if scores.primary != CLINICAL and CLINICAL in scores.scales:
        tied = tied_for_best(scores.arms, CLINICAL, scores.scales)
        top = tied[0].metrics[CLINICAL].value
        yield f"On clinical, which judges the diagnosis, the top score is {top:.3f},"
        yield "from" if len(tied) == 1 else "a tie between"
        yield f"{some((row.arm.name for row in tied), 3)}."


def _about(scores: Scores, best: ArmScores) -> SystemVerdict:
    system = best.arm.system
    answers = {(a.question, a.metric): a for a in scores.answers if a.system == system}
    keys, findings = verdict_metrics(scores.primary, scores.scales), []
    for kind, question in QUESTIONS.items():
        if found := [answers[kind, key] for key in keys if (kind, key) in answers]:
            findings.append(_tested(scores, question, found))
        elif best.arm.kind == "model" and (untested := _untested(scores, best, kind)):
            findings.append(Finding(question, untested[0], "plain", untested[1], untested[1]))
    won = {kind for (kind, _), answer in answers.items() if _tone(scores, answer) == "good"}
    sources = sources_of(scores, best, beats={kind: kind in won for kind, _ in answers})
    if sources or any(effect.arm == best.arm.name for effect in scores.effects):
        word, reason = describe_sources(scores, best, sources)
        findings.append(Finding(SOURCE, word, "plain", reason, reason))
    return SystemVerdict(
        system=system or best.arm.name,
        best_arm=best.arm.name,
        findings=tuple(findings),
        sources=sources,
    )


def _tone(scores: Scores, answer: Answer) -> Tone:
    test = answer.test
    if not test.is_significant:
        return "plain" if test.p is None else "unsure"
    is_better = scores.scales[answer.metric].sign * test.difference > 0
    return "good" if is_better or answer.question in VARIED_AXES else "bad"


def _tested(scores: Scores, question: str, answers: Sequence[Answer]) -> Finding:
    first, tones = answers[0], [_tone(scores, answer) for answer in answers]
    titles = [scores.scales[answer.metric].title for answer in answers]
    word, tone = WORDS[tones[0]], tones[0]
    if len(set(tones)) > 1:
        word = f"{word} on {titles[0]}; on {titles[1]}, {WORDS[tones[1]].lower()}"
        tone = "unsure"
    caveats = list(_caveats(scores, first, tones[0]))
    if first.question in VARIED_AXES:
        clear = (a for a, tone in zip(answers, tones, strict=True) if tone == "good")
        winners = {scores.scales[a.metric].title: _ahead(scores, a) for a in clear}
        if len(set(winners.values())) > 1:
            tone = "unsure"
            caveats += [f"On {title}, {name} is ahead." for title, name in winners.items()]
        else:
            caveats += [f"Ahead: {name}." for name in set(winners.values())]
    gists = [f"{_gist(a.test)} {title}" for a, title in zip(answers, titles, strict=True)]
    reasons = [_reason(a, title) for a, title in zip(answers, titles, strict=True)]
    if first.question == RANDOM and "good" not in tones:
        reasons.append("No gain can be credited to retrieval.")
    picked = f", best of {first.tried}" if first.tried > 1 else ""
    if first.held_out is not None and tones[0] == "good":
        picked += f" ({first.held_out:+.3f} if chosen on other patients)"
    brief = " ".join([f"{', '.join(gists)}{picked}.", *caveats])
    others = some(_other_gains(scores, first)) if tones[0] != "good" else ""
    aside = others and f"Among the other metrics, the gain is significant on {others}."
    reason = " ".join(filter(None, [*reasons, *caveats, aside]))
    return Finding(question, word, tone, brief, reason, aside)


def _other_gains(scores: Scores, answer: Answer) -> Iterator[str]:
    """The titles of the other main metrics on which the same question gets a Yes."""
    if answer.question == "model-free":  # Its rival need not be the best on those metrics.
        return
    family = [
        one.metrics
        for one in scores.comparisons
        if one.kind == answer.question and scores[one.arm].arm.system == answer.system
    ]
    judged = verdict_metrics(scores.primary, scores.scales)
    for key in (key for key in split_metrics(scores)[0] if key not in judged):
        tried = (
            answer.model_copy(update={"metric": key, "test": tests[key]})
            for tests in family
            if key in tests
        )
        if any(_tone(scores, each) == "good" for each in tried):
            yield scores.scales[key].title


def _gist(test: Difference) -> str:
    difference, _, p = difference_cells(test)
    return difference if test.p is None else f"{difference} (p {p})"


def _reason(answer: Answer, title: str) -> str:
    test = answer.test
    difference, span, p = difference_cells(test)
    text = f"{answer.arm} has {difference} {title} against {answer.baseline}"
    if test.p is None:
        return f"{text}, which rests on one case."
    text += f" (95% interval {span}; Holm's p {p})."
    if not test.is_significant and (test.p_uncorrected or 1) < SIGNIFICANT:
        text += " It is significant only before correcting for the number of comparisons."
    if answer.held_out is not None:
        text += (
            f" That is the best of {answer.tried}; chosen on other patients, the gain is "
            f"{answer.held_out:+.3f}."
        )
    return text


def _caveats(scores: Scores, answer: Answer, tone: Tone) -> Iterator[str]:
    own, other = scores[answer.arm], scores[answer.baseline]
    if answer.question == "k0" and other.arm.own_instruction:
        yield "k = 0 was given another instruction."
    capped = own.audit.capped_early / (own.n * own.repeats)
    if other.arm.kind == "model-free" and tone != "good" and capped > OFTEN:
        yield f"The token cap ended {capped:.0%} of its reports early, which lowers its score."
    for one in scores.comparisons:
        if (one.arm, one.baseline) == (answer.arm, answer.baseline) and one.changed is not None:
            yield (
                f"At k = {own.arm.k}, swapping the slide changes {one.changed:.0%} of its "
                f"reports, and {one.changed_words:.0%} of their words."
            )


def _ahead(scores: Scores, answer: Answer) -> str:
    """The value of the axis that wins this comparison."""
    is_arm = scores.scales[answer.metric].sign * answer.test.difference > 0
    value = getattr(scores[answer.arm if is_arm else answer.baseline].arm, answer.question)
    unset = "the whole pool" if answer.question == "pool_size" else "the selector's own order"
    return unset if value is None else VARIED_AXES[answer.question].format(value)


def _untested(scores: Scores, best: ArmScores, kind: str) -> tuple[str, str] | None:
    arms = [row.arm for row in scores.arms if row.arm.system == best.arm.system]
    if kind == "model-free" and any(row.arm.kind == "model-free" for row in scores.arms):
        return (
            "Not tested",
            "Its rival was a control. `icl-eval score` tests it against a fair one.",
        )
    if kind == "k0" and not any(arm.k for arm in arms):
        return "It is k = 0", "The table has no arm of this model with examples."
    if kind == "k0":
        return "Not tested", "Add 0 to --k."
    if kind == RANDOM and any(arm.k and arm.selector != RANDOM for arm in arms):
        return "Not tested", "No gain can be credited to retrieval without --select nearest,random."
    if kind == RANDOM and any(arm.k for arm in arms):
        return "Its examples are random", "No gain can be credited to retrieval."
    return None
