"""A finished run, read back from its folder."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from icl_eval.data.prediction import Prediction
from icl_eval.data.prediction_files import read_predictions
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.audit import SHARES, Audit
from icl_eval.metrics.results.cases import Arm, common_cases
from icl_eval.metrics.results.comparisons import Comparison
from icl_eval.metrics.results.schema import FORMAT_VERSION, ArmScores, AtLength, Estimates, Group
from icl_eval.metrics.results.scoring import Scores
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate
from icl_eval.metrics.statistics.totals import Floats
from icl_eval.support.documents import read_yaml, require_version
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.lines import read_lines
from icl_eval.support.spreadsheet import as_text

Record = Mapping[str, Any]
NEEDED = ("config.yaml", "scores.json", "predictions.jsonl", "cases.jsonl", "case-scores.csv")
RUN_AGAIN = "Repeat the `icl-eval run` command; it keeps finished work."


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SavedRun:
    folder: Path
    config: Record
    scores: Scores
    labels: LabelScores | None
    predictions: Sequence[Prediction]
    cases: Mapping[str, Record]  # The queries and their examples, by id.
    failures: Sequence[Record]


def read_run(folder: Path) -> SavedRun:
    if not (folder / "config.yaml").is_file():
        raise InputError(f"{folder} is not a run folder. Give the --out of an `icl-eval run`.")
    if missing := [name for name in NEEDED if not (folder / name).is_file()]:
        raise InputError(f"{folder} has no {missing[0]}, so the run is unfinished. {RUN_AGAIN}")
    predictions = read_predictions(folder)
    common = {case.id for case in common_cases(predictions).cases}
    ids = tuple(dict.fromkeys(row.id for row in predictions if row.id in common))
    path = folder / "scores.json"
    try:
        content = json.loads(path.read_bytes())
        require_version(content, FORMAT_VERSION, path)
        scores = _scores(content, ids, folder / "case-scores.csv")
        labels = _labels(content["labels"]) if content.get("labels") else None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). {RUN_AGAIN}") from error
    if scores.n != len(ids) or set(scores.case_scores) != {row.arm for row in predictions}:
        raise InputError(f"{path} was not made from the predictions beside it. {RUN_AGAIN}")
    return SavedRun(
        folder=folder,
        config=read_yaml(folder / "config.yaml"),
        scores=scores,
        labels=labels,
        predictions=predictions,
        cases={case["id"]: case for case in read_lines(folder / "cases.jsonl")},
        failures=list(read_lines(folder / "failures.jsonl")),
    )


def _scores(content: Record, ids: tuple[str, ...], per_case: Path) -> Scores:
    """The reverse of `Scores.to_dict`."""
    arms = tuple(map(_arm_scores, content["arms"]))
    return Scores(
        **{name: content[name] for name in ("signature", "n", "patients", "primary")},
        notes=tuple(content["notes"]),
        arms=arms,
        comparisons=tuple(
            Comparison(**one | {"metrics": {k: Difference(**d) for k, d in one["metrics"].items()}})
            for one in content["comparisons"]
        ),
        breakdown={
            by: tuple(
                Group(name=g[by], n=g["n"], patients=g["patients"], arms=_by_arm(g)) for g in groups
            )
            for by, groups in content["breakdown"].items()
        },
        lengths=tuple(AtLength(**step | {"arms": _by_arm(step)}) for step in content["lengths"]),
        ids=ids,
        case_scores=_case_scores(per_case, arms, ids),
    )


def _labels(content: Record) -> LabelScores:
    return TypeAdapter(LabelScores).validate_python(content)


def _arm_scores(row: Record) -> ArmScores:
    settings = {**row, "name": row["arm"]}
    audit = row["audit"]
    return ArmScores(
        arm=Arm(**{part.name: settings[part.name] for part in fields(Arm)}),
        metrics=_estimates(row),
        audit=Audit(**audit | {name: audit[name] and Estimate(**audit[name]) for name in SHARES}),
    )


def _by_arm(part: Record) -> dict[str, Estimates]:
    return {row["arm"]: _estimates(row) for row in part["arms"]}


def _estimates(row: Record) -> Estimates:
    return {key: Estimate(**estimate) for key, estimate in row["metrics"].items()}


def _case_scores(
    path: Path, arms: Sequence[ArmScores], ids: Sequence[str]
) -> dict[str, dict[str, Floats]]:
    """Rows are matched by place, since the formula guard writes the ids =a and '=a alike."""
    names, keys = [row.arm.name for row in arms], list(arms[0].metrics)
    changed = f"{path} was edited or does not match the run's other files. {RUN_AGAIN}"
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        found = [(row["arm"], row["id"]) for row in rows]
        values = np.array([[float(row[key]) for key in keys] for row in rows])
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise InputError(changed) from error
    expected = [(as_text(name), as_text(id_)) for name in names for id_ in ids]
    if found != expected or not np.isfinite(values).all():
        raise InputError(changed)
    return {
        name: dict(zip(keys, block.T, strict=True))
        for name, block in zip(names, np.split(values, len(names)), strict=True)
    }
