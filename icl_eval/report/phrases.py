"""How arms, scores and tests are put into words, alike in the terminal, the page and exports."""

from collections.abc import Callable

from icl_eval.data.arm import Arm
from icl_eval.metrics.results.schema import Scores
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate
from icl_eval.support.errors import count

FEW_METRICS = 5  # So many fit in 80 columns.
NOT_APPLICABLE = "-"


def split_metrics(scores: Scores) -> tuple[list[str], list[str]]:
    """The keys of the metrics to show first, and of the rest."""
    few = len(scores.scales) <= FEW_METRICS
    main = [k for k, scale in scores.scales.items() if few or scale.headline or k == scores.primary]
    return main, [key for key in scores.scales if key not in main]


def visual_mode(arm: Arm) -> str:
    if arm.has_no_input:
        return "visual none, no input"
    return f"visual {arm.visual_mode}" if arm.visual_mode else ""


def name_with_mode(arm: Arm) -> str:
    return f"{arm.name} ({visual_mode(arm)})" if visual_mode(arm) else arm.name


def short_names(scores: Scores) -> Callable[[str], str]:
    """Drops each model's owner from a text, as in Lab/Model, unless two would then be alike."""
    models = sorted({row.arm.model or "" for row in scores.arms} - {""}, key=len, reverse=True)
    short = {model: model.rpartition("/")[2] for model in models}

    def shorten(text: str) -> str:
        for model in models:
            text = text.replace(model, short[model])
        return text

    return shorten if len(set(short.values())) == len(models) else str


def sample_size(cases: int, patients: int) -> str:
    return f"{count(cases, 'case')} of {count(patients, 'patient')}"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    ends = (f"{end:.3f}".removeprefix("0") for end in (estimate.low, estimate.high))
    return (" to " if estimate.low < 0 else "-").join(ends)


def difference_cells(result: Difference) -> list[str]:
    if result.low is None or result.high is None or result.p is None:
        return [f"{result.difference:+.3f}", NOT_APPLICABLE, NOT_APPLICABLE]
    p = "<0.001" if result.p < 0.001 else f"{result.p:.3f}"
    return [f"{result.difference:+.3f}", f"{result.low:+.3f} to {result.high:+.3f}", p]
