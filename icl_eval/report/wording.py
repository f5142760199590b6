"""How arms, scores and tests are put into words, alike in the terminal, the page and exports."""

from icl_eval.metrics.results.cases import Arm
from icl_eval.metrics.results.comparisons import MEANINGS, Comparison
from icl_eval.metrics.results.schema import ArmScores
from icl_eval.metrics.results.scoring import UNKNOWN, Scores
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate
from icl_eval.support.errors import count

HEADLINE = ("bleu4", "meteor", "rouge_l", "fact_ent", "clinical")  # These fit in 80 columns.
DIFFERENCE_TITLES = ("difference", "95% interval", "p (Holm)")
NOT_APPLICABLE = "-"


def split_metrics(scores: Scores) -> tuple[list[str], list[str]]:
    """The keys of the metrics to show first, and of the rest."""
    keys = list(scores.arms[0].metrics)
    few = len(keys) <= len(HEADLINE)
    main = [key for key in keys if few or key in (*HEADLINE, scores.primary)]
    return main, [key for key in keys if key not in main]


def grouped_comparisons(scores: Scores) -> dict[str, list[Comparison]]:
    """Under a heading that names the baseline and what it stands for."""
    arms = {row.arm.name: row.arm for row in scores.arms}
    groups: dict[str, list[Comparison]] = {}
    for comparison in scores.comparisons:
        baseline = name_with_mode(arms[comparison.baseline])
        heading = f"Against {baseline}, {MEANINGS[comparison.kind]}"
        groups.setdefault(heading, []).append(comparison)
    return groups


def audit_columns(scores: Scores) -> tuple[list[str], dict[str, list[str]]]:
    """The titles that apply to any arm, and each arm's cells under them."""
    cells = {row.arm.name: _audit_cells(row) for row in scores.arms}
    rows = list(cells.values())
    titles = [title for title in rows[0] if any(row[title] != NOT_APPLICABLE for row in rows)]
    return titles, {name: [row[title] for title in titles] for name, row in cells.items()}


def visual_mode(arm: Arm) -> str:
    if arm.has_no_input:
        return "visual none, no input"
    return f"visual {arm.visual_mode}" if arm.visual_mode else ""


def name_with_mode(arm: Arm) -> str:
    return f"{arm.name} ({visual_mode(arm)})" if visual_mode(arm) else arm.name


def sample_size(cases: int, patients: int) -> str:
    return f"{count(cases, 'case')} of {count(patients, 'patient')}"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return "-".join(f"{end:.3f}".removeprefix("0") for end in (estimate.low, estimate.high))


def difference_cells(result: Difference) -> list[str]:
    if result.low is None or result.high is None or result.p is None:
        return [f"{result.difference:+.3f}", NOT_APPLICABLE, NOT_APPLICABLE]
    p = "<0.001" if result.p < 0.001 else f"{result.p:.3f}"
    return [f"{result.difference:+.3f}", f"{result.low:+.3f} to {result.high:+.3f}", p]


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
