"""A run's tables as text in cells, ready for HTML, Markdown or LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.labels.scores import MEASURES, LabelScores
from icl_eval.metrics.names import TITLES
from icl_eval.metrics.results.comparisons import MEANINGS
from icl_eval.metrics.results.schema import Estimates
from icl_eval.metrics.results.scoring import Scores
from icl_eval.metrics.statistics.bootstrap import Estimate
from icl_eval.report.answer import SIGNIFICANT
from icl_eval.report.wording import (
    DIFFERENCE_TITLES,
    NOT_APPLICABLE,
    audit_columns,
    difference_cells,
    interval,
    sample_size,
    visual_mode,
)
from icl_eval.support.errors import count, some

AUDIT_KEY = {
    "hospital": "examples from the query's hospital",
    "category": "examples of the query's category",
    "copied": "4-grams found in the examples",
    "distinct": "predictions that differ",
    "BLEU-4=0": "cases that score 0",
    "capped": "outputs ended by the token cap",
}
BOLD = "95% intervals; the highest score is in bold."


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    detail: str = ""  # Shown smaller: an interval, a visual mode or a count.
    strong: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Table:
    caption: str
    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    warning: str | None
    labels: int = 1  # How many columns at the left hold names rather than numbers.


@dataclass(frozen=True, slots=True)
class Part:
    """One row of a breakdown: a category, a hospital or a length."""

    label: Cell
    arms: Mapping[str, Estimates]


def breakdowns(scores: Scores) -> dict[str, list[Part]]:
    """By 'category', 'hospital' and 'length'; empty where the run has none."""
    parts = {
        by: [Part(Cell(g.name, sample_size(g.n, g.patients)), g.arms) for g in groups]
        for by, groups in scores.breakdown.items()
    }
    steps = [Part(Cell(f"First {step.length} tokens"), step.arms) for step in scores.lengths]
    return parts | {"length": steps}


def scores_table(scores: Scores, keys: Sequence[str]) -> Table:
    return Table(
        caption=f"Scores on {sample_size(scores.n, scores.patients)}, with {BOLD}",
        columns=_titles("arm", *(TITLES[key] for key in keys)),
        rows=list(_arm_rows(scores, {row.arm.name: row.metrics for row in scores.arms}, keys)),
        warning=scores.warning,
    )


def comparisons_table(scores: Scores, key: str) -> Table:
    arms = _arm_cells(scores)
    rows = []
    for one in scores.comparisons:
        result = one.metrics[key]
        holds = result.p is not None and result.p < SIGNIFICANT
        numbers = (Cell(text, strong=holds) for text in difference_cells(result))
        rows.append([arms[one.arm], Cell(one.baseline, MEANINGS[one.kind]), *numbers])
    chosen = f" The best model-free arm is the best on {TITLES[scores.primary]}."
    return Table(
        caption=f"Paired differences in {TITLES[key]}, arm minus baseline. Bold: p below "
        f"{SIGNIFICANT} after Holm's correction. The intervals are not corrected."
        + (chosen if key != scores.primary else ""),
        columns=_titles("arm", "baseline", *DIFFERENCE_TITLES),
        rows=rows,
        warning=scores.warning,
        labels=2,
    )


def audit_table(scores: Scores) -> Table:
    titles, cells = audit_columns(scores)
    key = "; ".join(f"{title}: {AUDIT_KEY[title]}" for title in titles if title in AUDIT_KEY)
    return Table(
        caption=f"Audit of each arm ({key}).",
        columns=_titles("arm", *titles),
        rows=[[arm, *map(Cell, cells[name])] for name, arm in _arm_cells(scores).items()],
        warning=scores.warning,
    )


def labels_table(scores: Scores, labels: LabelScores) -> Table:
    arms, rows = _arm_cells(scores), []
    for one in labels.arms:
        estimates = [one.coverage, *(one.all[name] for name in MEASURES), one.answered.get("f1")]
        cells = (_estimate(each) if each else Cell(NOT_APPLICABLE) for each in estimates)
        rows.append([arms.get(one.arm, Cell(one.arm)), *cells])
    classes = some((f"{name} {cases}" for name, cases in labels.classes.items()), 8)
    left_out = (
        f" Left out, having no label or missing from an arm: {count(labels.left_out, 'case')}."
    )
    return Table(
        caption=f"Label '{labels.column}' on {sample_size(labels.n, labels.patients)} ({classes}): "
        "macro averages with 95% intervals. No answer counts as a miss, except in the last column."
        + (left_out if labels.left_out else ""),
        columns=_titles("arm", "coverage", "precision", "recall", "F1", "F1, answered cases"),
        rows=rows,
        warning=scores.warning,
    )


def long_breakdown(scores: Scores, by: str, parts: Sequence[Part], keys: Sequence[str]) -> Table:
    """A row for each part and arm."""
    return Table(
        caption=f"Scores by {by}, with {BOLD}",
        columns=_titles(by, "arm", *(TITLES[key] for key in keys)),
        rows=[[part.label, *row] for part in parts for row in _arm_rows(scores, part.arms, keys)],
        warning=scores.warning,
        labels=2,
    )


def wide_breakdown(scores: Scores, by: str, parts: Sequence[Part], key: str) -> Table:
    """One metric, with a row for each part and a column for each arm."""
    arms = _arm_cells(scores)
    return Table(
        caption=f"{TITLES[key]} by {by}, with {BOLD}",
        columns=[Cell(by), *arms.values()],
        rows=[[part.label, *_ranked([part.arms[arm][key] for arm in arms])] for part in parts],
        warning=scores.warning,
    )


def _titles(*titles: str) -> list[Cell]:
    return list(map(Cell, titles))


def _arm_cells(scores: Scores) -> dict[str, Cell]:
    arms = (row.arm for row in scores.arms)
    return {arm.name: Cell(arm.name, visual_mode(arm) or arm.kind) for arm in arms}


def _arm_rows(
    scores: Scores, estimates: Mapping[str, Estimates], keys: Sequence[str]
) -> Iterator[Sequence[Cell]]:
    arms = _arm_cells(scores)
    columns = (_ranked([estimates[name][key] for name in arms]) for key in keys)
    return zip(arms.values(), *columns, strict=True)


def _ranked(estimates: Sequence[Estimate]) -> list[Cell]:
    values = [estimate.value for estimate in estimates]
    top = max(values) if max(values) > min(values) else None
    return [_estimate(one, strong=one.value == top) for one in estimates]


def _estimate(estimate: Estimate, *, strong: bool = False) -> Cell:
    return Cell(f"{estimate.value:.3f}", interval(estimate), strong)
