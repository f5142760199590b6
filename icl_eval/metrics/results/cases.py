"""The cases of a table, and each arm's rows for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from icl_eval.data.arm import Arm, shared_word_limit
from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import refuse_duplicates
from icl_eval.metrics.protocols import first_words
from icl_eval.metrics.statistics.totals import Integers
from icl_eval.support.errors import InputError, count, some


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmRows:
    arm: Arm
    rows: Sequence[Prediction]  # For the table's cases, with every repeat.
    places: Integers  # Each row's case.
    texts: Sequence[str]  # Each row's prediction, as far as it is scored.
    finished: int  # All the cases that it has, in the table or not.


@dataclass(frozen=True, slots=True, kw_only=True)
class CommonCases:
    """Those that every arm finished. A control may lack some, and does not shrink the table."""

    cases: Sequence[Prediction]  # One row of each, sorted by id so that row order moves no number.
    arms: Mapping[str, ArmRows]
    left_out: tuple[str, ...]  # Ids that some arm lacks.
    word_limit: int | None  # Every arm is read to the same number of words.


def common_cases(predictions: Sequence[Prediction]) -> CommonCases:
    if not predictions:
        raise InputError("There are no predictions to score.")
    refuse_duplicates(predictions, where="The predictions")
    _refuse_bad_references(predictions)
    by_arm: dict[str, list[Prediction]] = {}
    for row in predictions:
        by_arm.setdefault(row.arm, []).append(row)
    finished = {name: {row.id for row in rows} for name, rows in by_arm.items()}
    rivals = [name for name, rows in by_arm.items() if rows[0].kind != "control"] or list(by_arm)
    ids = sorted(set.intersection(*(finished[name] for name in rivals)))
    if not ids:
        by_size = sorted(rivals, key=lambda name: len(finished[name]))
        sizes = some(f"{name} has {len(finished[name])}" for name in by_size)
        raise InputError(
            f"The arms share no finished case ({sizes}), so they cannot be compared. "
            "Check that they use the same ids, or finish the run."
        )
    places = {id_: place for place, id_ in enumerate(ids)}
    limit = shared_word_limit(rows[0].axes for rows in by_arm.values())
    read = {text: first_words(text, limit) for text in {row.prediction for row in predictions}}
    arms = {}
    for name, rows in by_arm.items():
        if kept := sorted((r for r in rows if r.id in places), key=lambda r: (r.repeat, r.id)):
            arms[name] = ArmRows(
                arm=kept[0].axes,
                rows=kept,
                places=np.array([places[row.id] for row in kept]),
                texts=[read[row.prediction] for row in kept],
                finished=len(finished[name]),
            )
    first = {row.id: row for row in by_arm[rivals[0]]}
    return CommonCases(
        cases=[first[id_] for id_ in ids],
        arms=arms,
        left_out=tuple(sorted(set().union(*(finished[name] for name in rivals)).difference(ids))),
        word_limit=limit,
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
