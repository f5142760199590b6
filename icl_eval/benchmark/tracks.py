"""The two tracks, and the rule that fixes their splits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from icl_eval.data.case import Case, Split
from icl_eval.support.files import digest

Apart = Literal["patient", "hospital"]

TRACKS: dict[str, Apart] = {"patients": "patient", "hospitals": "hospital"}
# Published results rest on these two, and on `draw_splits`: a change makes another benchmark.
SEED = 0
ENDS: dict[Split, float] = {"train": 0.7, "val": 0.8, "test": 1.0}


def draw_splits(cases: Sequence[Case], apart: Apart) -> dict[str, Split]:
    """Each case's split. Every cancer type is divided alike, and no patient or hospital is.

    A type's patients, or hospitals, line up in a seeded order, and each goes to the split in which
    its middle falls. A TCGA site code belongs to one cancer type.
    """
    types = {getattr(case, apart): case.category for case in cases}
    groups: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        groups[types[getattr(case, apart)]][getattr(case, apart)].append(case.id)
    splits: dict[str, Split] = {}
    for members in groups.values():
        total, before = sum(map(len, members.values())), 0
        for name in sorted(members, key=lambda name: digest(SEED, apart, name)):
            middle = (before + len(members[name]) / 2) / total
            split = next(split for split, end in ENDS.items() if middle < end)
            splits |= dict.fromkeys(members[name], split)
            before += len(members[name])
    if "test" not in splits.values():  # Every type has too few. The last in line is held out.
        splits |= dict.fromkeys(members[name], "test")
    return {case.id: splits[case.id] for case in cases}
