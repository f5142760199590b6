"""A run's tables as text in cells, ready for a terminal, HTML, Markdown or LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from icl_eval.metrics.labels.scores import MEASURES, LabelScores
from icl_eval.metrics.results.comparisons import BEST_ON_CLINICAL, CLINICAL, MEANINGS
from icl_eval.metrics.results.schema import ArmScores, Estimates, Scores
from icl_eval.metrics.results.scoring import UNKNOWN
from icl_eval.metrics.statistics.bootstrap import SIGNIFICANT, Estimate
from icl_eval.report.attribution import ladder
from icl_eval.report.phrases import (
    NOT_APPLICABLE,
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
DIFFERENCE_TITLES = ("difference", "95% interval", "p (Holm)")
GRAVE = "grave"
BOLD = "95% intervals; the best score is in bold, controls aside."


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
class Subset:
    """One row of a breakdown: a category, a hospital or a length."""

    label: Cell
    arms: Mapping[str, Estimates]


def breakdowns(scores: Scores) -> dict[str, list[Subset]]:
    """By 'category', 'hospital' and 'length'; empty where the run has none."""
    parts = {
        by: [Subset(Cell(g.name, sample_size(g.n, g.patients)), g.arms) for g in groups]
        for by, groups in scores.breakdown.items()
    }
    steps = [Subset(Cell(f"First {step.length} tokens"), step.arms) for step in scores.lengths]
    return parts | {"length": steps}


def scores_table(scores: Scores, keys: Sequence[str]) -> Table:
    """With the share of grave errors beside `clinical`."""
    rows = list(_arm_rows(scores, {row.arm.name: row.metrics for row in scores.arms}, keys))
    titles = ["arm", *(scores.scales[key].title for key in keys)]
    shares = [row.audit.grave_errors for row in scores.arms]
    if CLINICAL in keys and any(shares):
        titles.append(GRAVE)
        cells = (Cell(f"{share.value:.0%}" if share else NOT_APPLICABLE) for share in shares)
        rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    return Table(
        caption=f"Scores on {sample_size(scores.n, scores.patients)}, with {BOLD}"
        + " Grave: reports with a grave error, such as the wrong organ." * (GRAVE in titles),
        columns=_titles(*titles),
        rows=rows,
        warning=scores.warning,
    )


def ladder_table(scores: Scores, subject: ArmScores, keys: Sequence[str]) -> Table:
    arms = _arm_cells(scores)
    return Table(
        caption="Where the score comes from: reports that know more and more about the query, "
        "with 95% intervals. A control is scored on the cases that have one.",
        columns=_titles("the report is", "arm", *(scores.scales[key].title for key in keys)),
        rows=[
            [Cell(label), arms[row.arm.name], *(_estimate(row.metrics.get(key)) for key in keys)]
            for label, row in ladder(scores, subject).items()
        ],
        warning=scores.warning,
        labels=2,
    )


def retrieval_table(scores: Scores) -> Table:
    def share(value: float | None) -> str:
        return NOT_APPLICABLE if value is None else f"{value:.3f}"

    rows = []
    for one in scores.retrieval:
        size = f"pool{one.pool_size}" if one.pool_size else None
        name = "/".join(filter(None, [one.selector, size, one.features]))
        cells = [_estimate(one.category), Cell(share(one.category_chance))]
        cells += [_estimate(one.hospital), Cell(share(one.hospital_chance))]
        rows.append([Cell(name), Cell(str(one.k)), *cells])
    return Table(
        caption="Retrieval by itself: the share of the k examples that have the query's category "
        "and its hospital (precision at k), with 95% intervals, beside chance.",
        columns=_titles("selector", "k", "category", "chance", "hospital", "chance"),
        rows=rows,
        warning=scores.warning,
    )


def comparisons_table(scores: Scores, key: str) -> Table:
    arms = _arm_cells(scores)
    rows = []
    for one in scores.comparisons:
        if key in one.metrics and (one.kind != BEST_ON_CLINICAL or key == CLINICAL):
            result = one.metrics[key]
            numbers = (
                Cell(text, strong=result.is_significant) for text in difference_cells(result)
            )
            rows.append([arms[one.arm], Cell(one.baseline, MEANINGS[one.kind]), *numbers])
    chosen = f" The best model-free arm is the best on {scores.scales[scores.primary].title}."
    return Table(
        caption=f"Paired differences in {scores.scales[key].title}, arm minus baseline. Bold: p "
        f"below {SIGNIFICANT} after Holm's correction within one question about one model. The "
        "intervals are not corrected." + (chosen if key != scores.primary else ""),
        columns=_titles("arm", "baseline", *DIFFERENCE_TITLES),
        rows=rows,
        warning=scores.warning,
        labels=2,
    )


def paired_table(scores: Scores) -> Table:
    """Every metric of the pairs that were asked for."""
    rows = []
    for one in scores.comparisons:
        for key, result in one.metrics.items():
            values = (f"{scores[name].metrics[key].value:.3f}" for name in (one.baseline, one.arm))
            cells = (*values, *difference_cells(result))
            several = [Cell(one.arm, f"A: {one.baseline}")] if len(scores.comparisons) > 1 else []
            rows.append([*several, Cell(scores.scales[key].title), *map(Cell, cells)])
    titles = _titles(*["B"] * (len(scores.comparisons) > 1), "metric", "A", "B", *DIFFERENCE_TITLES)
    return Table(
        caption=f"B minus A on {sample_size(scores.n, scores.patients)}.",
        columns=titles,
        rows=rows,
        warning=scores.warning,
        labels=len(titles) - 5,
    )


def audit_table(scores: Scores) -> Table:
    cells = {row.arm.name: _audit_cells(row) for row in scores.arms}
    rows = list(cells.values())
    titles = [title for title in rows[0] if any(row[title] != NOT_APPLICABLE for row in rows)]
    key = "; ".join(f"{title}: {AUDIT_KEY[title]}" for title in titles if title in AUDIT_KEY)
    return Table(
        caption=f"Audit of each arm ({key}).",
        columns=_titles("arm", *titles),
        rows=[
            [arm, *(Cell(cells[name][title]) for title in titles)]
            for name, arm in _arm_cells(scores).items()
        ],
        warning=scores.warning,
    )


def labels_table(scores: Scores, labels: LabelScores) -> Table:
    arms, rows = _arm_cells(scores), []
    for one in labels.arms:
        estimates = [one.coverage, *(one.all[name] for name in MEASURES), one.answered.get("f1")]
        rows.append([arms.get(one.arm, Cell(one.arm)), *map(_estimate, estimates)])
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


def long_breakdown(scores: Scores, by: str, parts: Sequence[Subset], keys: Sequence[str]) -> Table:
    """A row for each subset and arm."""
    return Table(
        caption=f"Scores by {by}, with {BOLD}",
        columns=_titles(by, "arm", *(scores.scales[key].title for key in keys)),
        rows=[[part.label, *row] for part in parts for row in _arm_rows(scores, part.arms, keys)],
        warning=scores.warning,
        labels=2,
    )


def wide_breakdown(scores: Scores, by: str, parts: Sequence[Subset], key: str) -> Table:
    """One metric, with a row for each subset and a column for each arm."""
    return Table(
        caption=f"{scores.scales[key].title} by {by}, with {BOLD}",
        columns=[Cell(by), *_arm_cells(scores).values()],
        rows=[[part.label, *_ranked(scores, part.arms, key)] for part in parts],
        warning=scores.warning,
    )


def _titles(*titles: str) -> list[Cell]:
    return list(map(Cell, titles))


def _arm_cells(scores: Scores) -> dict[str, Cell]:
    def detail(row: ArmScores) -> str:
        arm = row.arm
        parts = [
            arm.kind if arm.kind != "model" else "",
            visual_mode(arm),
            count(row.n, "case") if row.n != scores.n else "",
            f"{row.repeats} draws" if row.repeats > 1 else "",
        ]
        return ", ".join(filter(None, parts))

    return {row.arm.name: Cell(row.arm.name, detail(row)) for row in scores.arms}


def _arm_rows(
    scores: Scores, estimates: Mapping[str, Estimates], keys: Sequence[str]
) -> Iterator[Sequence[Cell]]:
    columns = (_ranked(scores, estimates, key) for key in keys)
    return zip(_arm_cells(scores).values(), *columns, strict=True)


def _ranked(scores: Scores, estimates: Mapping[str, Estimates], key: str) -> list[Cell]:
    sign = scores.scales[key].sign
    own = [(row.arm.kind != "control", estimates[row.arm.name].get(key)) for row in scores.arms]
    values = [sign * estimate.value for may_win, estimate in own if may_win and estimate]
    top = max(values) if len(set(values)) > 1 else None
    return [
        _estimate(one, strong=bool(may_win and one and sign * one.value == top))
        for may_win, one in own
    ]


def _estimate(estimate: Estimate | None, *, strong: bool = False) -> Cell:
    if estimate is None:
        return Cell(NOT_APPLICABLE)
    return Cell(f"{estimate.value:.3f}", interval(estimate), strong)


def _audit_cells(row: ArmScores) -> dict[str, str]:
    def share(estimate: Estimate | None, otherwise: str = NOT_APPLICABLE) -> str:
        return f"{estimate.value:.0%}" if estimate else otherwise

    audit, arm = row.audit, row.arm
    has_examples = bool(arm.k) or (arm.kind != "imported" and not arm.model)
    missing = UNKNOWN if has_examples else NOT_APPLICABLE
    return {
        "hospital": share(audit.same_hospital, missing),
        "category": share(audit.same_category, missing),
        "copied": share(audit.copied),
        "distinct": f"{audit.distinct:.0%}",
        "BLEU-4=0": share(audit.zero_bleu4),
        "empty": str(audit.empty),
        "capped": str(audit.capped) if arm.model else NOT_APPLICABLE,
        "refused": str(audit.refusals or NOT_APPLICABLE),
    }
