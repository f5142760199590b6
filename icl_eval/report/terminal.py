"""Scores on standard output: the answer first, then what qualifies it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from icl_eval.metrics.names import TITLES
from icl_eval.metrics.results.paired import PairedScores
from icl_eval.metrics.results.schema import Estimates
from icl_eval.metrics.results.scoring import UNKNOWN, Scores
from icl_eval.report.layout import Line, paragraph, printable, table
from icl_eval.report.wording import (
    DIFFERENCE_TITLES,
    audit_columns,
    difference_cells,
    grouped_comparisons,
    interval,
    name_with_mode,
    sample_size,
    split_metrics,
    visual_mode,
)


def print_scores(scores: Scores, *, by: Sequence[str] = ()) -> None:
    """`by` adds breakdowns: 'category', 'hospital' or both."""
    main, rest = split_metrics(scores)
    estimates = {row.arm.name: row.metrics for row in scores.arms}
    sections = [
        _section(
            scores,
            f"Scores on {sample_size(scores.n, scores.patients)}, with 95% intervals",
            table(_titles(main), _arm_lines(scores, estimates, main)),
        )
    ]
    if scores.comparisons:
        sections.append(_comparisons(scores))
    if scores.lengths:
        steps = {f"First {step.length} tokens": step.arms for step in scores.lengths}
        sections.append(_grouped(scores, "By length", steps, main))
    for column in by:
        groups = {
            f"{group.name}: {sample_size(group.n, group.patients)}": group.arms
            for group in scores.breakdown[column]
        }
        sections.append(_grouped(scores, f"By {column}", groups, main))
    if rest:
        lines = _arm_lines(scores, estimates, rest)
        sections.append(_section(scores, "Other metrics", table(_titles(rest), lines)))
    _print([*sections, _audit(scores), _footer(scores)])


def print_comparison(paired: PairedScores) -> None:
    scores = paired.scores
    a, b = scores.arms
    names = [printable(f"{side}: {name_with_mode(row.arm)}") for side, row in (("A", a), ("B", b))]
    lines = [
        Line(
            TITLES[key],
            [*(f"{row.metrics[key].value:.3f}" for row in (a, b)), *difference_cells(result)],
        )
        for key, result in paired.metrics.items()
    ]
    title = f"B minus A on {sample_size(scores.n, scores.patients)}"
    body = chain(names, table(Line("metric", ["A", "B", *DIFFERENCE_TITLES]), lines))
    _print([_section(scores, title, body), _footer(scores)])


def _print(sections: Iterable[Iterable[str]]) -> None:
    print("\n\n".join("\n".join(section) for section in sections))


def _section(scores: Scores, title: str, body: Iterable[str]) -> list[str]:
    return [*paragraph(title), *(paragraph(f"! {scores.warning}") if scores.warning else ()), *body]


def _titles(keys: Sequence[str]) -> Line:
    return Line("arm", [TITLES[key] for key in keys])


def _arm_lines(scores: Scores, arms: Mapping[str, Estimates], keys: Sequence[str]) -> list[Line]:
    """Two lines an arm: its values, then its visual mode and its intervals."""
    lines = []
    for row in scores.arms:
        estimates = [arms[row.arm.name][key] for key in keys]
        mode, intervals = visual_mode(row.arm), list(map(interval, estimates))
        lines.append(Line(row.arm.name, [f"{estimate.value:.3f}" for estimate in estimates]))
        if mode or any(intervals):
            lines.append(Line(f"  {mode}" if mode else "", intervals))
    return lines


def _grouped(
    scores: Scores, title: str, groups: Mapping[str, Mapping[str, Estimates]], keys: Sequence[str]
) -> list[str]:
    if not groups:
        return [f"{title}: {UNKNOWN} for every case. --references can supply it."]
    lines = [
        line
        for heading, arms in groups.items()
        for line in (Line(f"[{heading}]"), *_arm_lines(scores, arms, keys))
    ]
    return _section(scores, title, table(_titles(keys), lines))


def _comparisons(scores: Scores) -> list[str]:
    lines = []
    for heading, members in grouped_comparisons(scores).items():
        lines.append(Line(f"{heading}:"))
        lines += [
            Line(f"  {one.arm}", difference_cells(one.metrics[scores.primary])) for one in members
        ]
    title = f"Paired differences in {TITLES[scores.primary]}"
    return _section(scores, title, table(Line("arm", DIFFERENCE_TITLES), lines))


def _audit(scores: Scores) -> list[str]:
    titles, cells = audit_columns(scores)
    lines = [Line(name, row) for name, row in cells.items()]
    title = "Audit"
    if "hospital" in titles:
        title += ": examples from the query's hospital and category, 4-grams copied from them"
    return _section(scores, title, table(Line("arm", titles), lines))


def _footer(scores: Scores) -> Iterator[str]:
    for note in scores.notes:
        yield from paragraph(f"* {note}", indent="  ")
    yield printable(f"Signature: {scores.signature}")
