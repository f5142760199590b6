"""Where an arm's score comes from: the ladder of controls, its own sources, and its audit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.results.comparisons import COPY_NEAREST, RANDOM
from icl_eval.metrics.results.leaders import ladder_arms
from icl_eval.metrics.results.schema import ArmScores, Effect, Scores
from icl_eval.metrics.statistics.bootstrap import SIGNIFICANT

MOST = 0.5  # An audit share past this is flagged.
RUNGS = {
    RANDOM: "any report",
    "random-same-category": "the same cancer type",
    "random-same-hospital": "the same hospital",
    COPY_NEAREST: "the retrieved one",
    "": "the model",
    "oracle": "the oracle",
}
SOURCES = {
    "examples": "its examples",
    "slide": "the slide itself",
    "patient": "the individual patient",
    "hospital-or-patient": "the hospital or the patient",
    "hospital": "the hospital",
    "category": "the cancer type",
}
UNTYPED = (
    "Cancer types are unknown, so the hospital may only stand for the type. "
    "Add a category column to tell them apart."
)


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    flagged: bool = False


def ladder(scores: Scores, subject: ArmScores) -> dict[str, ArmScores]:
    """By what each rung knows, from nothing to the answer itself."""
    rows = ladder_arms(scores.arms, subject.arm) | ({"": subject} if subject.arm.system else {})
    return {label: rows[method] for method, label in RUNGS.items() if method in rows}


def sources_of(scores: Scores, best: ArmScores, *, beats: Mapping[str, bool]) -> tuple[str, ...]:
    """Keys of SOURCES. `beats` says, of each question tested, if either metric gave a Yes."""
    arm, copied = best.arm, best.audit.copied
    # Templated reports share 4-grams with any example, so copying must also be seen to matter.
    needs_examples = beats.get("k0", beats.get(RANDOM, True))
    # To beat copy-nearest is not enough: so does a mere copier that is given better examples.
    if arm.k and copied and copied.value > MOST and needs_examples and not beats.get("model-free"):
        return ("examples",)
    found = {e.source for e in scores.effects if e.arm == arm.name and _gains(scores, e)}
    saw_slide = arm.visual_mode in ("pixels", "tokens") and beats.get("swapped-slide", not arm.k)
    named = {"slide" if source == "patient" and saw_slide else source for source in found}
    return tuple(source for source in SOURCES if source in named)


def describe_sources(scores: Scores, best: ArmScores, sources: Sequence[str]) -> tuple[str, str]:
    """A few words, and the figures behind them."""
    tested = [each for each in scores.effects if each.arm == best.arm.name]
    gains = (each for each in tested if _gains(scores, each))
    if worth := "; ".join(f"{SOURCES[each.source]} {_sizes(scores, each)}" for each in gains):
        reason = f"What each adds: {worth}."
    elif tested:
        untold = " or ".join(SOURCES[each.source] for each in tested)
        reason = f"On {best.n:,} cases, it gains nothing significant from {untold}."
    else:
        reason = "Other sources could not be tested on these cases."
    if "examples" in sources and best.audit.copied:
        reason = f"It copies {best.audit.copied.value:.0%} of its 4-grams from them. {reason}"
    if "hospital" in sources and not scores.breakdown["category"]:
        reason += f" {UNTYPED}"
    names = [SOURCES[source] for source in sources] or ["nothing that this run can detect"]
    word = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return word.capitalize(), reason


def audit_remarks(scores: Scores, subject: ArmScores) -> Iterator[Remark]:
    audit = subject.audit
    if audit.copied and subject.arm.kind != "model-free":  # Those copy by design.
        share = audit.copied.value
        yield Remark(f"{share:.0%} of its 4-grams are copied from its examples.", share > MOST)
    yield Remark(f"{audit.distinct:.0%} of its predictions are distinct.", audit.distinct < MOST)
    if audit.zero_bleu4:
        share = audit.zero_bleu4.value
        rests = ", so the mean rests on the others" if MOST < share < 1 else ""
        yield Remark(f"{share:.0%} of its cases score 0 on BLEU-4{rests}.", share > MOST)
    if grave := audit.grave_errors:
        yield Remark(f"{grave.value:.0%} of its reports hold a grave error.", grave.value > MOST)
    yield from _on_hospitals(scores, subject)


def _on_hospitals(scores: Scores, subject: ArmScores) -> Iterator[Remark]:
    anywhere = ladder_arms(scores.arms, subject.arm).get(RANDOM)
    if own := subject.audit.same_hospital:
        text = f"{own.value:.0%} of its examples come from the query's hospital"
        chance = anywhere.audit.same_hospital if anywhere and anywhere is not subject else None
        text += f", against {chance.value:.0%} of random ones." if chance else "."
        yield Remark(text, bool(chance and own.low and chance.high and own.low > chance.high))
    elif subject.arm.k or subject.arm.kind == "model-free":
        yield Remark("Hospitals are unknown, so a shared template cannot be ruled out.")
    effects = {e.source: e for e in scores.effects if anywhere and e.arm == anywhere.arm.name}
    if category := effects.get("category"):
        yield Remark(
            f"Having the query's cancer type gives a random report {_sizes(scores, category)}."
        )
    if hospital := effects.get("hospital"):
        text = f"Coming from the query's hospital gives a random report {_sizes(scores, hospital)}"
        text += ", beyond what its cancer type explains." if category else "."
        earns = _gains(scores, hospital)
        advice = " The hospital alone earns score: check with --exclude hospital."
        advice = advice if scores.breakdown["category"] else f" {UNTYPED}"
        yield Remark(text + advice * earns, earns)


def _gains(scores: Scores, effect: Effect) -> bool:
    """On either of two metrics, so each must pass at half the level."""
    return any(
        test.p is not None
        and test.p * len(effect.metrics) < SIGNIFICANT
        and scores.scales[key].sign * test.difference > 0
        for key, test in effect.metrics.items()
    )


def _sizes(scores: Scores, effect: Effect) -> str:
    tests = effect.metrics.items()
    return ", ".join(f"{test.difference:+.3f} {scores.scales[key].title}" for key, test in tests)
