"""An arm's settings, and the cases that every arm finished."""

from collections.abc import Sequence
from dataclasses import dataclass

from icl_eval.data.prediction import Exclusion, Prediction, VisualMode
from icl_eval.data.prediction_files import refuse_duplicates
from icl_eval.support.errors import InputError, count, some


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm:
    name: str
    kind: str
    model: str | None
    k: int | None
    selector: str | None
    prompt: str | None
    visual_mode: VisualMode | None
    exclude: Exclusion | None
    finished: int  # Its own cases, of which only those common to all arms are scored.

    @property
    def has_no_input(self) -> bool:
        """The model saw neither the slide nor an example."""
        return self.k == 0 and self.visual_mode == "none" and not self.extras

    @property
    def extras(self) -> tuple[str, ...]:
        """What else the grid varies, such as context or decoding: only the name tells."""
        _, _, rest = self.name.rpartition(f"/k{self.k}/")
        parts = rest.split("/") if rest != self.name else []
        return tuple(part for part in parts if part not in (self.selector, self.prompt))


@dataclass(frozen=True, slots=True)
class CommonCases:
    """Each arm's rows for the same cases, sorted by id so that row order moves no number."""

    arms: tuple[Arm, ...]
    rows: tuple[tuple[Prediction, ...], ...]
    left_out: tuple[str, ...]  # Ids that some arm lacks.

    @property
    def cases(self) -> tuple[Prediction, ...]:
        return self.rows[0]


def common_cases(predictions: Sequence[Prediction]) -> CommonCases:
    if not predictions:
        raise InputError("There are no predictions to score.")
    refuse_duplicates(predictions, where="The predictions")
    _refuse_bad_references(predictions)
    by_arm: dict[str, dict[str, Prediction]] = {}
    for row in predictions:
        by_arm.setdefault(row.arm, {})[row.id] = row
    ids = sorted(set.intersection(*map(set, by_arm.values())))
    if not ids:
        sizes = some(
            f"{name} has {len(rows)}"
            for name, rows in sorted(by_arm.items(), key=lambda arm: len(arm[1]))
        )
        raise InputError(
            f"The arms share no finished case ({sizes}), so they cannot be compared. "
            "Check that they use the same ids, or finish the run."
        )
    return CommonCases(
        tuple(_arm(rows[ids[0]], finished=len(rows)) for rows in by_arm.values()),
        tuple(tuple(rows[id] for id in ids) for rows in by_arm.values()),
        tuple(sorted({row.id for row in predictions}.difference(ids))),
    )


def _refuse_bad_references(predictions: Sequence[Prediction]) -> None:
    references = {row.id: row.reference for row in predictions}
    if empty := [id for id, reference in references.items() if not reference.strip()]:
        raise InputError(f"The reference is empty for: {some(empty)}. Add it, or drop the case.")
    differing = {
        row.id: None
        for row in predictions
        if row.reference != references[row.id]
        and row.reference.split() != references[row.id].split()
    }
    if differing:
        raise InputError(
            f"The arms have different references for {count(len(differing), 'case')}: "
            f"{some(differing)}. Give one set for all with --references."
        )


def _arm(row: Prediction, *, finished: int) -> Arm:
    return Arm(
        name=row.arm,
        kind=row.kind,
        model=row.model,
        k=row.k,
        selector=row.selector,
        prompt=row.prompt,
        visual_mode=row.visual_mode,
        exclude=row.exclude,
        finished=finished,
    )
