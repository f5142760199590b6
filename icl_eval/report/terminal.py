"""Scores on standard output: the answer first, then what qualifies it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from icl_eval.metrics.arms import Arm
from icl_eval.metrics.comparisons import MEANINGS, Comparison
from icl_eval.metrics.names import TITLES
from icl_eval.metrics.paired import PairedScores
from icl_eval.metrics.results import ArmScores, Estimates
from icl_eval.metrics.scores import UNKNOWN, Scores
from icl_eval.metrics.uncertainty import Difference, Estimate
from icl_eval.report.layout import Line, paragraph, printable, table
from icl_eval.support.errors import count

HEADLINE = ("bleu4", "meteor", "rouge_l", "fact_ent", "clinical")  # These fit in 80 columns.
DIFFERENCE_TITLES = ("difference", "95% interval", "p (Holm)")
NOT_APPLICABLE = "-"


def print_scores(scores: Scores, *, by: Sequence[str] = ()) -> None:
    """`by` adds breakdowns: 'category', 'hospital' or both."""
    keys = list(scores.arms[0].metrics)
    main = keys if len(keys) <= len(HEADLINE) else [key for key in keys if key in HEADLINE]
    rest = [key for key in keys if key not in main]
    estimates = {row.arm.name: row.metrics for row in scores.arms}
    sections = [
        _section(
            scores,
            f"Scores on {_size(scores.n, scores.patients)}, with 95% intervals",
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
            f"{group.name}: {_size(group.n, group.patients)}": group.arms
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
    names = [printable(f"{side}: {_name(row.arm)}") for side, row in (("A", a), ("B", b))]
    lines = [
        Line(TITLES[key], [*(f"{row.metrics[key].value:.3f}" for row in (a, b)), *_test(result)])
        for key, result in paired.metrics.items()
    ]
    title = f"B minus A on {_size(scores.n, scores.patients)}"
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
        mode, intervals = _mode(row.arm), list(map(_interval, estimates))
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
    arms = {row.arm.name: row.arm for row in scores.arms}
    groups: dict[str, list[Comparison]] = {}
    for comparison in scores.comparisons:
        heading = f"Against {_name(arms[comparison.baseline])}, {MEANINGS[comparison.kind]}:"
        groups.setdefault(heading, []).append(comparison)
    lines = []
    for heading, members in groups.items():
        lines.append(Line(heading))
        lines += [Line(f"  {one.arm}", _test(one.metrics[scores.primary])) for one in members]
    title = f"Paired differences in {TITLES[scores.primary]}"
    return _section(scores, title, table(Line("arm", DIFFERENCE_TITLES), lines))


def _audit(scores: Scores) -> list[str]:
    cells = [_audit_cells(row) for row in scores.arms]
    titles = [title for title in cells[0] if any(row[title] != NOT_APPLICABLE for row in cells)]
    lines = [
        Line(row.arm.name, [row_cells[title] for title in titles])
        for row, row_cells in zip(scores.arms, cells, strict=True)
    ]
    title = "Audit"
    if "hospital" in titles:
        title += ": examples from the query's hospital and category, 4-grams copied from them"
    return _section(scores, title, table(Line("arm", titles), lines))


def _audit_cells(row: ArmScores) -> dict[str, str]:
    def share(estimate: Estimate | None, otherwise: str = NOT_APPLICABLE) -> str:
        return f"{estimate.value:.0%}" if estimate else otherwise

    audit = row.audit
    has_examples = row.arm.kind == "model-free" or bool(row.arm.k)
    missing = UNKNOWN if has_examples else NOT_APPLICABLE
    return {
        "hospital": share(audit.same_hospital, missing),
        "category": share(audit.same_category, missing),
        "copied": share(audit.copied),
        "distinct": f"{audit.distinct:.0%}",
        "BLEU-4=0": share(audit.zero_bleu4),
        "empty": str(audit.empty),
        "capped": str(audit.capped) if row.arm.kind == "model" else NOT_APPLICABLE,
        "refused": str(audit.refusals or NOT_APPLICABLE),
    }


def _footer(scores: Scores) -> Iterator[str]:
    for note in scores.notes:
        yield from paragraph(f"* {note}", indent="  ")
    yield printable(f"Signature: {scores.signature}")


def _mode(arm: Arm) -> str:
    if arm.has_no_input:
        return "visual none, no input"
    return f"visual {arm.visual_mode}" if arm.visual_mode else ""


def _name(arm: Arm) -> str:
    return f"{arm.name} ({_mode(arm)})" if _mode(arm) else arm.name


def _size(cases: int, patients: int) -> str:
    return f"{count(cases, 'case')} of {count(patients, 'patient')}"


def _interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return "-".join(f"{end:.3f}".removeprefix("0") for end in (estimate.low, estimate.high))


def _test(result: Difference) -> list[str]:
    if result.low is None or result.high is None or result.p is None:
        return [f"{result.difference:+.3f}", NOT_APPLICABLE, NOT_APPLICABLE]
    p = "<0.001" if result.p < 0.001 else f"{result.p:.3f}"
    return [f"{result.difference:+.3f}", f"{result.low:+.3f} to {result.high:+.3f}", p]
