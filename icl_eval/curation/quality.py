"""Decides whether a summary can stand in for its source."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from icl_eval.curation.claims import compare_findings
from icl_eval.curation.numbers import absent_numbers
from icl_eval.curation.word_changes import WordChanges
from icl_eval.support.errors import some

# The limits of the default filter, chosen on the development half of the benchmark.
_NEW_WORDS = 0.55
_ABSENT_FINDINGS = 4
_ABSENT_SUMS = 2
_REVERSAL = 1.1
_WRONG_PART = 0.55
_DOUBTED = 1.1
_REPEATED_SHARE = 0.35
_STRONGEST = 2.0  # No one signal may swamp a classifier fitted on few pairs.
_PHRASE_WORDS = 4
_REFUSAL = re.compile(
    r"\b(?:I(?: am|['\u2019]m) (?:sorry|unable|not able|afraid)|I apologi[sz]e|as an AI|"
    r"I (?:can ?not|can['\u2019]t|won['\u2019]t|do not have|don['\u2019]t (?:have|see))|"
    r"please (?:provide|share|paste)|unable to (?:summari[sz]e|assist|help))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Signal:
    strength: float  # 0 is no sign of a flaw. At 1 the default filter rejects.
    reason: str
    is_hint: bool = False  # Easily misread, so hints also count together.


@dataclass(frozen=True, slots=True, kw_only=True)
class Classifier:
    weights: tuple[float, ...]  # One for each of `measure`'s signals.
    bias: float

    def flaws(self, signals: Sequence[Signal]) -> list[str]:
        pulls = [w * signal.strength for w, signal in zip(self.weights, signals, strict=True)]
        if sum(pulls) + self.bias <= 0:
            return []
        blamed = [s for s, pull in zip(signals, pulls, strict=True) if pull > max(pulls) / 2 > 0]
        return ["The fitted filter rejects it.", *(signal.reason for signal in blamed)]


def check_summary(source: str, summary: str, *, classifier: Classifier | None = None) -> list[str]:
    """The reasons to reject the summary; none if it passes."""
    if reason := unusable(summary):
        return [reason]
    signals = measure(source, summary)
    if classifier:
        return classifier.flaws(signals)
    hints = math.hypot(*(signal.strength for signal in signals if signal.is_hint))
    reasons = (
        signal.reason
        for signal in signals
        if signal.strength >= 1 or (signal.is_hint and hints >= 1 and signal.strength >= hints / 3)
    )
    return list(dict.fromkeys(reasons))


def unusable(summary: str, finish: str = "stop") -> str:
    """Why this is no summary at all, if it is not. No classifier overrules it."""
    if finish == "refusal" or _REFUSAL.search(summary):
        return "The model refused."
    if not any(map(str.isalpha, summary)):
        return "The summary is empty."
    if finish == "length":
        return "The summary was cut off. Raise --max-new-tokens."
    return ""


def measure(source: str, summary: str) -> list[Signal]:
    found, changes = compare_findings(source, summary), WordChanges(source, summary)
    numbers, sums = absent_numbers(source, summary)
    rivals = changes.rival_words()
    reversal, turned = changes.reversal()
    misplaced, part = changes.wrong_part()
    new_share, new = changes.new_words()
    # A report that repeats itself, part after part, may be summarised the same way.
    repeated = max(0, _repeated_share(summary) - _repeated_share(source) / 2)
    hints = (
        (len(found.doubted) / _DOUBTED, f"Findings contradict the source: {some(found.doubted)}."),
        (reversal / _REVERSAL, f"The source says the opposite about '{turned}'."),
        (misplaced / _WRONG_PART, f"The source has another side or type for '{part}'."),
    )
    plain = (
        (len(found.contradicted), f"Findings contradict the source: {some(found.contradicted)}."),
        (len(rivals), f"Words contradict the source: {some(rivals)}."),
        (
            len(numbers) + len(sums) / _ABSENT_SUMS,
            f"Numbers are not in the source: {some([*numbers, *sums])}.",
        ),
        (
            max(len(found.invented), len(found.absent) / _ABSENT_FINDINGS),
            f"Findings are not in the source: {some(found.invented or found.absent)}.",
        ),
        (
            new_share / _NEW_WORDS,
            f"{new_share:.0%} of its terms are not in the source: {some(new)}.",
        ),
        (repeated / _REPEATED_SHARE, "The summary repeats itself."),
    )
    return [
        Signal(min(strength, _STRONGEST), reason, is_hint=group is hints)
        for group in (plain, hints)
        for strength, reason in group
    ]


def _repeated_share(text: str) -> float:
    words = re.findall(r"\w+", text.lower())
    phrases = list(zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False))
    return 1 - len(set(phrases)) / len(phrases) if phrases else 0
