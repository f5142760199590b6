"""The arms that a verdict is about. A control is never among the winners."""

from collections.abc import Iterable, Mapping, Sequence

from icl_eval.data.arm import Arm
from icl_eval.metrics.base import Scale
from icl_eval.metrics.results.schema import ArmScores


def ranked(arms: Iterable[ArmScores], key: str, scales: Mapping[str, Scale]) -> list[ArmScores]:
    """The arms that may win, best first."""
    rivals = [row for row in arms if key in row.metrics]
    rivals = [row for row in rivals if row.arm.kind != "control"] or rivals
    return sorted(rivals, key=lambda row: -scales[key].sign * row.metrics[key].value)


def tied_for_best(
    arms: Iterable[ArmScores], key: str, scales: Mapping[str, Scale]
) -> list[ArmScores]:
    rows = ranked(arms, key, scales)
    return [row for row in rows if row.metrics[key].value == rows[0].metrics[key].value]


def best_of_each_system(
    arms: Sequence[ArmScores], key: str, scales: Mapping[str, Scale]
) -> list[ArmScores]:
    """Best first. Where no model ran, the best model-free arm alone."""
    everyone = ranked(arms, key, scales)
    best: dict[str, ArmScores] = {}
    for row in everyone:
        if row.arm.system:
            best.setdefault(row.arm.system, row)
    return list(best.values()) or everyone[:1]


def ladder_arms(arms: Sequence[ArmScores], subject: Arm) -> dict[str, ArmScores]:
    """By method, the baseline or control whose pool and features are most like the subject's."""

    def distance(row: ArmScores) -> tuple[bool, bool, bool, int]:
        arm = row.arm
        return (
            arm.run != subject.run,
            arm.pool_size != subject.pool_size,
            arm.features not in (None, subject.features),
            -(arm.pool_size or 0),
        )

    found: dict[str, ArmScores] = {}
    for row in sorted(arms, key=distance):
        if row.arm.method and row.arm.kind != "imported":
            found.setdefault(row.arm.method, row)
    return found
