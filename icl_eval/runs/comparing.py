"""Scoring and comparing what is already written: runs and prediction files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from icl_eval.data.case import Case
from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import unpredicted_notes
from icl_eval.metrics.api import ScoreOptions
from icl_eval.metrics.results.comparisons import Pairing
from icl_eval.metrics.results.schema import FORMAT_VERSION, Comparison, Scores
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.bootstrap import Difference, holm
from icl_eval.runs.sources import (
    is_run,
    read_source,
    read_together,
    split_source,
    with_shared_cases,
)
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import StrPath

if TYPE_CHECKING:
    import pandas as pd

Sources = StrPath | Sequence[StrPath]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedScores:
    """Each later source minus the first. Holm's family is all of the differences."""

    scores: Scores = field(repr=False)  # Of every arm compared, on the same cases.

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return self.scores.comparisons

    @property
    def metrics(self) -> Mapping[str, Difference]:
        """B minus A."""
        if len(self.comparisons) > 1:
            raise InputError("Several pairs were compared. Read `.comparisons` or `.table()`.")
        return self.comparisons[0].metrics

    @property
    def n(self) -> int:
        return self.scores.n

    def to_dict(self) -> dict[str, Any]:
        scores = self.scores.to_dict()
        shared = ("signature", "n", "patients", "warning", "notes", "arms", "comparisons")
        content = {"format_version": FORMAT_VERSION, **{key: scores[key] for key in shared}}
        if len(self.comparisons) == 1:
            a, b = scores["arms"]
            content |= {"metrics": scores["comparisons"][0]["metrics"], "a": a, "b": b}
        return content

    def table(self) -> "pd.DataFrame":
        """A row for each pair and metric."""
        return self.scores.marked_frame(
            [
                {
                    "metric": key,
                    "a": self.scores[one.baseline].metrics[key].value,
                    "b": self.scores[one.arm].metrics[key].value,
                    **asdict(difference),
                    "arm": one.arm,
                    "baseline": one.baseline,
                }
                for one in self.comparisons
                for key, difference in one.metrics.items()
            ]
        )


def score_file(
    path: Sources, *, references: StrPath | None = None, **options: Unpack[ScoreOptions]
) -> Scores:
    """Score a prediction file or a run, or a list of them in one table.

    `references` is a reports file, joined by id.
    """
    return score_sources(path, references=references, **options)[1]


def score_sources(
    sources: Sources, *, references: StrPath | None = None, **options: Unpack[ScoreOptions]
) -> tuple[list[Prediction], Scores]:
    scorer, cases = Scorer(**options), _cases(references)
    rows = read_together(listed(sources), cases)
    return rows, score_arms(rows, scorer).with_notes(*unpredicted_notes(rows, cases or ()))


def compare(
    a: StrPath,
    b: StrPath,
    *more: StrPath,
    references: StrPath | None = None,
    **options: Unpack[ScoreOptions],
) -> PairedScores:
    """B, and any more, minus A on the same cases.

    Each is a prediction file, 'RUN:ARM' or a run. Whole runs are compared arm by arm.
    """
    scorer, cases, sources = Scorer(**options), _cases(references), listed([a, b, *more])
    if len(scorer.lengths) > 1:
        raise InputError("A comparison takes one --length. Run it once for each.")
    sides = [_arms_of(source, sources[:place], cases) for place, source in enumerate(sources)]
    pairings = []
    for source, side in zip(sources[1:], sides[1:], strict=True):
        if not any(is_run(split_source(each)[0]) for each in (sources[0], source)):
            _require_same_ids(sources[0], sides[0], source, side)  # Only a run can fail a case.
        pairings += _pairings(sources[0], sides[0], source, side)
    used = {name for pairing in pairings for name in (pairing.arm, pairing.baseline)}
    rows = [row for side in sides for own in side.values() for row in own if row.arm in used]
    scores = score_arms(with_shared_cases(rows), scorer, pairings=pairings)
    corrected = iter(holm([test for one in scores.comparisons for test in one.metrics.values()]))
    comparisons = tuple(
        one.model_copy(update={"metrics": {key: next(corrected) for key in one.metrics}})
        for one in scores.comparisons
    )
    return PairedScores(scores=scores.model_copy(update={"comparisons": comparisons}))


def listed(sources: Sources) -> list[str]:
    several = [sources] if isinstance(sources, str | os.PathLike) else sources
    return [os.fspath(source) for source in several]


def _cases(references: StrPath | None) -> Sequence[Case] | None:
    if references is None:
        return None
    from icl_eval.data.reports import read_reports

    return read_reports(Path(references)).cases


def _arms_of(
    source: str, before: Sequence[str], references: Sequence[Case] | None
) -> dict[str, list[Prediction]]:
    """By the arm's own name, its rows under a name that says where they are from."""
    by_arm: dict[str, list[Prediction]] = {}
    for row in read_source(source, references):
        by_arm.setdefault(row.arm, []).append(row)
    label = source + " (again)" * before.count(source)
    for name, rows in by_arm.items():
        arm = replace(
            rows[0].axes, name=label if len(by_arm) == 1 else f"{label}:{name}", run=label
        )
        if len(by_arm) == 1 and arm.kind == "control":  # Asked for by name, it is one side of two.
            arm = replace(arm, kind="imported")
        by_arm[name] = [replace(row, axes=arm) for row in rows]
    return by_arm


def _pairings(
    a: str, a_arms: Mapping[str, list[Prediction]], b: str, b_arms: Mapping[str, list[Prediction]]
) -> list[Pairing]:
    if len(a_arms) == 1:
        (first,) = a_arms.values()
        return [Pairing(rows[0].arm, first[0].arm, "requested") for rows in b_arms.values()]
    theirs = {replace(rows[0].axes, run=None): rows[0].arm for rows in a_arms.values()}
    ours = {replace(rows[0].axes, run=None): rows[0].arm for rows in b_arms.values()}
    if len(b_arms) == 1 or ours.keys().isdisjoint(theirs):
        raise InputError(f"{a} has several arms. Write {a}:ARM with one of: {some(a_arms, 30)}.")
    return [Pairing(name, theirs[arm], "requested") for arm, name in ours.items() if arm in theirs]


def _require_same_ids(
    a: str, a_arms: Mapping[str, list[Prediction]], b: str, b_arms: Mapping[str, list[Prediction]]
) -> None:
    a_ids, b_ids = ({r.id for rows in arms.values() for r in rows} for arms in (a_arms, b_arms))
    if a_ids != b_ids:
        sides = ((a, a_ids - b_ids), (b, b_ids - a_ids))
        extra = "; ".join(f"only {name} has {some(sorted(ids))}" for name, ids in sides if ids)
        raise InputError(f"The ids differ: {extra}. Give both files the same cases.")
