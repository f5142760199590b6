"""Which arms of a run are compared with which, and the paired tests between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from icl_eval.metrics.results.cases import Arm
from icl_eval.metrics.statistics.bootstrap import Bootstrap, Difference, holm
from icl_eval.metrics.statistics.totals import Statistics

Kind = Literal["k0", "model-free", "random", "plain", "system", "requested"]
MEANINGS: Mapping[Kind, str] = {
    "k0": "no examples",
    "model-free": "the best model-free arm",
    "random": "random examples: the effect of retrieval",
    "plain": "the same without added context or decoding",
    "system": "another system",
    "requested": "as requested",
}


class Pairing(NamedTuple):
    arm: str
    baseline: str
    kind: Kind


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """`arm` minus `baseline`."""

    arm: str
    baseline: str
    kind: Kind
    metrics: Mapping[str, Difference]


def plan_comparisons(arms: Sequence[Arm], primary_scores: Mapping[str, float]) -> list[Pairing]:
    model_free = [arm for arm in arms if arm.kind == "model-free"]
    best = max(model_free, key=lambda arm: primary_scores[arm.name], default=None)
    systems = [arm for arm in arms if arm.kind == "model"]
    systems += [arm for arm in arms if arm.kind == "imported"]
    pairings: list[Pairing] = []
    for place, arm in enumerate(systems):
        pairings += _controls(arm, systems)
        if best:
            pairings.append(Pairing(arm.name, best.name, "model-free"))
        pairings += [
            Pairing(arm.name, other.name, "system")
            for other in systems[:place]
            if arm.kind == "imported"
            or (other.model != arm.model and _setting(other) == _setting(arm))
        ]
    return sorted(pairings, key=lambda pairing: list(MEANINGS).index(pairing.kind))


def run_comparisons(
    pairings: Sequence[Pairing],
    statistics: Mapping[str, Mapping[str, Statistics]],
    keys: Sequence[str],
    bootstrap: Bootstrap,
) -> tuple[Comparison, ...]:
    """Holm's family is all of the comparisons on one metric."""
    tests = bootstrap.differences(
        [
            (statistics[pairing.baseline][key], statistics[pairing.arm][key])
            for pairing in pairings
            for key in keys
        ]
    )
    corrected = {key: holm(tests[place :: len(keys)]) for place, key in enumerate(keys)}
    return tuple(
        Comparison(**pairing._asdict(), metrics={key: corrected[key][place] for key in keys})
        for place, pairing in enumerate(pairings)
    )


def _controls(arm: Arm, arms: Sequence[Arm]) -> Iterator[Pairing]:
    """The arms of the same model that lack one thing that `arm` has."""
    if arm.kind != "model":
        return
    siblings = {_setting(other): other.name for other in arms if other.model == arm.model}
    own = _setting(arm)
    wanted: dict[Kind, list[_Setting]] = {
        # Some context exists only beside examples, so k = 0 may have none.
        "k0": [own._replace(k=0, selector=None, extras=extras) for extras in (own.extras, ())],
        "random": [own._replace(selector="random")],
        "plain": [own._replace(extras=())],
    }
    for kind, settings in wanted.items():
        control = next((siblings[setting] for setting in settings if setting in siblings), None)
        if control is not None and control != arm.name:
            yield Pairing(arm.name, control, kind)


class _Setting(NamedTuple):
    k: int | None
    selector: str | None
    prompt: str | None
    extras: tuple[str, ...]


def _setting(arm: Arm) -> _Setting:
    return _Setting(arm.k, arm.selector if arm.k else None, arm.prompt, arm.extras)
