"""Seeded divisions of the cases that do not depend on the order of the rows."""

from collections import defaultdict
from collections.abc import Sequence

from icl_eval.data.case import Case
from icl_eval.data.identity.groups import leaders, sharing
from icl_eval.support.errors import InputError, count
from icl_eval.support.files import digest


def draw_folds(
    cases: Sequence[Case], folds: int, *, by_hospital: bool, seed: int
) -> dict[str, int]:
    """Each case's fold, from 0. A patient, or a hospital with all its patients, stays in one."""
    clues = (
        [("patient", case.patient), by_hospital and case.hospital and ("hospital", case.hospital)]
        for case in cases
    )
    order = sorted(range(len(cases)), key=lambda place: digest(seed, "fold", cases[place].id))
    leader_of = leaders(sharing(clues), order)
    groups = defaultdict(list)
    for place in order:
        groups[leader_of[place]].append(cases[place])
    if len(groups) < folds:
        unit = "hospital" if by_hospital else "patient"
        tied = by_hospital and len(groups) < len({case.hospital for case in cases})
        raise InputError(
            f"--folds {folds} needs at least {folds} {unit}s, and there "
            f"{'is' if len(groups) == 1 else 'are'} {count(len(groups), unit)}"
            f"{', counting as one those that share a patient' if tied else ''}. Give fewer folds."
        )
    # Groups that could unbalance a fold are placed first. The rest keep their drawn order.
    large = len(cases) / folds / 4
    sizes, fold_of = [0] * folds, dict[str, int]()
    for members in sorted(groups.values(), key=lambda own: -len(own) * (len(own) > large)):
        fold = sizes.index(min(sizes))
        sizes[fold] += len(members)
        fold_of |= {case.id: fold for case in members}
    return fold_of


def sample(
    cases: Sequence[Case], size: int | None, *, seed: int, kept: Sequence[str]
) -> list[Case]:
    """`size` cases, in their own order. It starts with `kept`, and a larger one adds to it."""
    if size is None:
        return list(cases)
    earlier = set(kept)
    order = sorted(cases, key=lambda c: (c.id not in earlier, digest(seed, "limit", c.id)))
    chosen = {case.id for case in order[:size]}
    return [case for case in cases if case.id in chosen]
