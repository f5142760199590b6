"""Scores for a slide-level task: coverage, and macro precision, recall and F1."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from icl_eval.metrics.labels.reading import label_in_report, require_extractable
from icl_eval.metrics.statistics.bootstrap import Bootstrap, Estimate
from icl_eval.metrics.statistics.totals import Floats, Statistics, f_measure, mean_of, ratio
from icl_eval.support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["LabelScores", "label_in_report", "macro_scores", "require_extractable", "score_labels"]
MEASURES = ("precision", "recall", "f1")


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmLabelScores:
    arm: str
    coverage: Estimate  # The share of cases with an answer.
    all: Mapping[str, Estimate]  # No answer is a miss.
    answered: Mapping[str, Estimate]  # Empty if the arm never answers.


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelScores:
    column: str
    n: int
    patients: int
    left_out: int  # Cases that have no label, or that some arm lacks.
    classes: Mapping[str, int]  # The cases of each. Every average is over these classes.
    arms: tuple[ArmLabelScores, ...]
    warning: str | None = None  # The mark that every table of these scores must carry.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"arms": list(map(asdict, self.arms))}

    def table(self) -> "pd.DataFrame":
        """A row an arm; `f1` is over all cases, and `f1_answered` over those with an answer."""
        import pandas as pd

        rows = []
        for arm in self.arms:
            answered = {f"{name}_answered": each for name, each in arm.answered.items()}
            row: dict[str, Any] = {"arm": arm.arm, "n": self.n}
            for name, each in {"coverage": arm.coverage, **arm.all, **answered}.items():
                row |= {name: each.value, f"{name}_low": each.low, f"{name}_high": each.high}
            rows.append(row)
        frame = pd.DataFrame(rows)
        return frame.assign(warning=self.warning) if self.warning else frame


def score_labels(
    column: str,
    answers: Mapping[str, Mapping[str, str | None]],
    truth: Mapping[str, str],
    patients: Mapping[str, str],
    *,
    seed: int = 0,
) -> LabelScores:
    """Score each arm's answers, by case id, on the labelled cases that all arms have."""
    asked = {id_ for arm in answers.values() for id_ in arm}
    ids = sorted(i for i in asked if i in truth and all(i in arm for arm in answers.values()))
    if not ids:
        raise InputError(f"No query that every arm answered has a '{column}' label. Add labels.")
    labels, owners = [truth[id_] for id_ in ids], [patients[id_] for id_ in ids]
    arms = []
    for name, arm in answers.items():
        given = [arm[id_] for id_ in ids]
        scores = macro_scores(given, labels)
        has_answer = [each is not None for each in given]
        coverage, *over_all = Bootstrap(owners, seed=seed).estimates(
            [mean_of(has_answer), *scores.values()]
        )
        answered = {}
        if (places := np.flatnonzero(has_answer)).size:
            bootstrap = Bootstrap([owners[place] for place in places], seed=seed)
            estimates = bootstrap.estimates([score.take(places) for score in scores.values()])
            answered = dict(zip(MEASURES, estimates, strict=True))
        everything = dict(zip(MEASURES, over_all, strict=True))
        arms.append(ArmLabelScores(arm=name, coverage=coverage, all=everything, answered=answered))
    return LabelScores(
        column=column,
        n=len(ids),
        patients=len(set(owners)),
        left_out=len(asked) - len(ids),
        classes={name: labels.count(name) for name in sorted(set(labels))},
        arms=tuple(arms),
    )


def macro_scores(answers: Sequence[str | None], truth: Sequence[str]) -> dict[str, Statistics]:
    """Averaged over the classes in `truth`. A class that is never the answer has precision 0."""
    numbers = {name: n for n, name in enumerate(sorted({each.casefold() for each in truth}))}
    said, true = (
        np.array([numbers.get((each or "").casefold(), -1) for each in side])[:, None]
        == np.arange(len(numbers))
        for side in (answers, truth)
    )
    rows = np.hstack([said & true, said, true]).astype(np.float64)
    return {name: Statistics(rows, partial(_macro, measure=name)) for name in MEASURES}


def _macro(totals: Floats, measure: str) -> Floats:
    right, said, true = np.split(totals, 3, axis=1)
    precision, recall = ratio(right, said), ratio(right, true)
    values = {"precision": precision, "recall": recall, "f1": f_measure(precision, recall)}
    means: Floats = values[measure].mean(axis=1)
    return means
