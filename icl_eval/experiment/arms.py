"""The grid of model arms, and their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from icl_eval.methods.consensus import Decoding
from icl_eval.methods.context import ContextPart
from icl_eval.retrieval.selection import Selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm:
    model: str
    k: int = 0
    selector: Selector | None = None  # None at k = 0, where there is nothing to select.
    prompt: str = "default"
    context: tuple[ContextPart, ...] = ()
    decode: Decoding = "greedy"

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**{**record, "context": tuple(record["context"])})


def grid(
    model: str,
    *,
    ks: Sequence[int],
    selectors: Sequence[Selector],
    prompts: Sequence[str],
    contexts: Sequence[tuple[ContextPart, ...]],
    decodings: Sequence[Decoding],
) -> list[Arm]:
    """The plain arms are always there, since context and decoding are judged against them."""
    greedy: Decoding = "greedy"
    axes = product(prompts, selectors, [greedy, *decodings], [(), *contexts], ks)
    arms = (
        Arm(
            model=model,
            k=k,
            selector=selector if k else None,
            prompt=prompt,
            context=context,
            decode=decode if k > 1 else greedy,  # One candidate leaves nothing to choose.
        )
        for prompt, selector, decode, context, k in axes
    )
    return list(dict.fromkeys(arms))


def name_arms(arms: Sequence[Arm]) -> dict[Arm, str]:
    """MODEL/k3, then whatever else varies among `arms`; in the order of a results table."""
    axes = {
        axis: list(dict.fromkeys(value for arm in arms if (value := getattr(arm, axis))))
        for axis in ("model", "prompt", "selector", "decode", "context")
    }

    def name(arm: Arm) -> str:
        varied = [getattr(arm, axis) for axis in ("selector", "prompt") if len(axes[axis]) > 1]
        added = ["+".join(arm.context), "" if arm.decode == "greedy" else arm.decode]
        return "/".join([arm.model, f"k{arm.k}", *filter(None, varied + added)])

    def order(arm: Arm) -> list[int]:
        values = ((getattr(arm, axis), known) for axis, known in axes.items())
        ranks = (known.index(value) if value in known else 0 for value, known in values)
        *settings, context = ranks
        return [*settings, len(arm.context), context, arm.k]

    return {arm: name(arm) for arm in sorted(arms, key=order)}
