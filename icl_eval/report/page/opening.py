"""What the page and a notebook both open with: the verdict, its arms and the ladder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from icl_eval.metrics.results.comparisons import verdict_metrics
from icl_eval.metrics.results.leaders import tied_for_best
from icl_eval.metrics.results.schema import Scores
from icl_eval.report.attribution import ladder
from icl_eval.report.drawing import Drawing, draw_ladder
from icl_eval.report.meanings import explain_arms
from icl_eval.report.verdict import Verdict, find_verdict

MOST_TIED = 3  # The verdict names no more.


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    verdict: Verdict
    meanings: Mapping[str, str]  # Of every arm, by name.
    best: Sequence[str]  # Those that the summary names: the best on each metric, and the subject.
    named: Sequence[str]  # The others that the verdict speaks of, less the ladder's.
    ladder: Sequence[Drawing]  # For each metric of the verdict; none if it has one rung.

    @classmethod
    def of(cls, scores: Scores) -> Self:
        verdict = find_verdict(scores)
        subject, keys = scores[verdict.subject], verdict_metrics(scores.primary, scores.scales)
        rungs = {row.arm.name for row in ladder(scores, subject).values()}
        drawn = [draw_ladder(scores, subject, key) for key in keys if len(rungs) > 1]
        best = list(dict.fromkeys(name for key in keys for name in _best(scores, key)))
        best += [verdict.subject] * (verdict.subject not in best)
        named = {name for answer in scores.answers for name in (answer.arm, answer.baseline)}
        named |= {each.best_arm for each in verdict.systems}
        named -= {*best, *(rungs if drawn else ())}
        meanings = explain_arms(scores)
        return cls(
            verdict=verdict,
            meanings=meanings,
            best=best,
            named=[name for name in meanings if name in named],
            ladder=drawn,
        )


def _best(scores: Scores, key: str) -> list[str]:
    return [row.arm.name for row in tied_for_best(scores.arms, key, scores.scales)[:MOST_TIED]]
