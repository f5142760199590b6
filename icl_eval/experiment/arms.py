"""The grid of model arms, and their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from icl_eval.retrieval.selection import Selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm:
    model: str
    k: int
    selector: Selector | None  # None at k = 0, where there is nothing to select.
    prompt: str


def grid(
    models: Sequence[str], ks: Sequence[int], selectors: Sequence[Selector], prompts: Sequence[str]
) -> list[Arm]:
    arms = (
        Arm(model=model, k=k, selector=selector if k else None, prompt=prompt)
        for model, prompt, selector, k in product(models, prompts, selectors, ks)
    )
    return list(dict.fromkeys(arms))


def name_arms(arms: Sequence[Arm]) -> dict[Arm, str]:
    """MODEL/k3, then whatever else varies among `arms`; in the order of a results table."""
    axes = {
        axis: list(dict.fromkeys(value for arm in arms if (value := getattr(arm, axis))))
        for axis in ("model", "prompt", "selector")
    }

    def name(arm: Arm) -> str:
        varied = [getattr(arm, axis) for axis in ("selector", "prompt") if len(axes[axis]) > 1]
        return "/".join([arm.model, f"k{arm.k}", *filter(None, varied)])

    def order(arm: Arm) -> list[int]:
        ranks = ([None, *values].index(getattr(arm, axis)) for axis, values in axes.items())
        return [*ranks, arm.k]

    return {arm: name(arm) for arm in sorted(arms, key=order)}
