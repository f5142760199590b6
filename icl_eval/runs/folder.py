"""The files of a run folder."""

import csv
import filecmp
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError

from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.schema import FORMAT_VERSION, PRESENT, Scores
from icl_eval.runs import migrations
from icl_eval.runs.schema import (
    CaseRecord,
    LabelRecord,
    PredictionReader,
    Rows,
    Run,
    RunConfig,
    adapter,
    prediction_lines,
)
from icl_eval.support.documents import read_yaml, require_version
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import StrPath, replacing, write_text
from icl_eval.support.garbage import collecting_seldom
from icl_eval.support.lines import append_line, read_lines, write_lines
from icl_eval.support.locks import claim_folder
from icl_eval.support.processes import processes
from icl_eval.support.spreadsheet import as_text, write_csv

RUN_AGAIN = "Repeat the `icl-eval run` command; it keeps finished work."
DAMAGE = (ValueError, LookupError, TypeError, AttributeError)
log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.predictions = self.path / "predictions.jsonl"
        self.failures = self.path / "failures.jsonl"
        self.cases = self.path / "cases.jsonl"
        self.left_out = self.path / "left-out.jsonl"
        self.scores = self.path / "scores.json"
        self.spreadsheet = self.path / "scores.csv"
        self.case_scores = self.path / "case-scores.csv"
        self.labels = self.path / "labels.jsonl"
        self.page = self.path / "report.html"
        self.answers = self.path / "answers"
        self.notes = self.path / "context"
        self.views = self.path.absolute() / "views"

    def files(self) -> list[Path]:
        """Those that a run writes."""
        rows = [self.config, self.predictions, self.failures, self.cases, self.left_out]
        return [*rows, self.labels, *self._derived()]

    def _derived(self) -> list[Path]:
        return [self.scores, self.spreadsheet, self.case_scores, self.page]

    def has_answers(self) -> bool:
        return any(self.answers.glob("*.jsonl"))

    def read_config(self, file: Path | None = None) -> RunConfig:
        """`file` is a copy of config.yaml under another name."""
        if not (file := file or self.config).is_file():
            raise InputError(
                f"{self.path} is not a run folder. Give the --out of an `icl-eval run`."
            )
        with _reading(file):
            return RunConfig.model_validate(_config_content(file))

    def read_earlier(self) -> Rows | None:
        """What is here before a run, finished or not; None if nothing is."""
        if not self.config.exists():
            for path in self.files():
                if path.exists():
                    raise InputError(
                        f"{path} exists, with no config.yaml, so it is not a run's "
                        "and would be overwritten. Give another --out."
                    )
            return None
        config = self.read_config()
        if not self.predictions.exists() and not self.answers.exists():
            return None
        return Rows(config=config, **self._rows(strict=False))

    def read(self, known: Rows | None = None) -> Run:
        """`known` saves reading the rows again."""
        config = known.config if known else self.read_config()
        needed = (self.scores, self.predictions, self.cases, self.case_scores)
        if missing := [path.name for path in needed if not path.is_file()]:
            raise InputError(
                f"{self.path} has no {missing[0]}, so the run is unfinished. {RUN_AGAIN}"
            )
        if known is None:
            rows = self._rows(strict=True)
        else:
            rows = {part.name: getattr(known, part.name) for part in fields(Rows)[1:]}
        with _reading(self.scores):
            content = json.loads(self.scores.read_bytes())
            require_version(content, FORMAT_VERSION, self.scores)
            if content["format_version"] == 1:
                content = migrations.scores_from_1(content, _config_content(self.config))
            scores = Scores.model_validate(content)
            labels = content.get("labels") and adapter(LabelScores).validate_python(
                content["labels"]
            )
        scores = self._with_case_scores(scores, rows["predictions"])
        return Run(folder=self.path, config=config, scores=scores, labels=labels, **rows)

    def write_rows(self, rows: Rows, *, growing: bool = False) -> None:
        """`growing`: more will be appended."""
        # Scores go first: they must never lie beside rows or settings that they were not made from.
        config = yaml.safe_dump(rows.config.plain(), sort_keys=False, allow_unicode=True)
        with replacing(self.predictions) as staged:
            with staged.open("w", encoding="utf-8") as file:
                file.writelines(
                    json.dumps(line) + "\n" for line in prediction_lines(rows.predictions)
                )
            is_same = self.predictions.exists() and filecmp.cmp(staged, self.predictions, False)
            if growing or not is_same or self.config.read_bytes() != config.encode():
                for derived in self._derived():
                    derived.unlink(missing_ok=True)
            write_text(self.config, config)
        write_lines(self.failures, map(adapter(FailedCase).dump_python, rows.failures))
        write_lines(self.cases, (case.model_dump() for case in rows.cases.values()))
        if rows.label_answers:
            write_lines(self.labels, (answer.model_dump() for answer in rows.label_answers))

    def append(self, row: Prediction | FailedCase) -> None:
        if isinstance(row, Prediction):
            append_line(self.predictions, next(prediction_lines([row])))
        else:
            append_line(self.failures, adapter(FailedCase).dump_python(row))

    def set_aside(self, rows: Iterable[Prediction]) -> None:
        """Rows that leave the table stay in the folder."""
        if lines := list(prediction_lines(rows)):
            every = (*read_lines(self.left_out), *lines)
            write_lines(self.left_out, {json.dumps(line): line for line in every}.values())

    def write(self, run: Run) -> None:
        self.write_rows(run)
        write_csv(run.scores.per_case(), self.case_scores)
        write_csv(run.scores.table(), self.spreadsheet)
        content = run.scores.to_dict() | ({"labels": run.labels.to_dict()} if run.labels else {})
        write_text(self.scores, json.dumps(content, indent=1, allow_nan=False) + "\n")

    @collecting_seldom()
    def _rows(self, *, strict: bool) -> dict[str, Any]:
        with _reading(self.path):
            return {
                "predictions": tuple(read_prediction_lines(self.predictions, strict=strict)),
                "failures": tuple(
                    map(adapter(FailedCase).validate_python, read_lines(self.failures))
                ),
                "cases": {c["id"]: CaseRecord.model_validate(c) for c in read_lines(self.cases)},
                "label_answers": tuple(map(LabelRecord.model_validate, read_lines(self.labels))),
            }

    def _with_case_scores(self, scores: Scores, predictions: Iterable[Prediction]) -> Scores:
        """Rows are matched in order, since the formula guard writes the ids =a and '=a alike."""
        finished: dict[str, dict[str, None]] = {}
        for row in predictions:
            finished.setdefault(row.arm, {})[row.id] = None
        rivals = [finished.get(r.arm.name, {}) for r in scores.arms if r.arm.kind != "control"]
        every = dict.fromkeys(id_ for own in finished.values() for id_ in own)
        ids = tuple(id_ for id_ in every if all(id_ in own for own in rivals))
        names = {name for name, own in finished.items() if not own.keys().isdisjoint(ids)}
        if scores.n != len(ids) or names != {row.arm.name for row in scores.arms}:
            raise InputError(
                f"{self.scores} was not made from the predictions beside it. {RUN_AGAIN}"
            )
        changed = f"{self.case_scores} was edited or does not match the run's other files."
        values = np.full((len(scores.arms), len(ids), len(scores.scales)), np.nan)
        try:
            with self.case_scores.open(encoding="utf-8", newline="") as file:
                lines = csv.DictReader(file)
                for arm, block in zip((row.arm.name for row in scores.arms), values, strict=True):
                    for place in (at for at, id_ in enumerate(ids) if id_ in finished[arm]):
                        line = next(lines)
                        if (line["arm"], line["id"]) != (as_text(arm), as_text(ids[place])):
                            raise ValueError("its rows are in another order")
                        block[place] = [float(line[key] or "nan") for key in scores.scales]
                if next(lines, None) or np.isinf(values).any():
                    raise ValueError("it has other rows")
        except (*DAMAGE, StopIteration, csv.Error) as error:
            raise InputError(f"{changed} {RUN_AGAIN}") from error
        by_arm = {
            row.arm.name: dict(zip(scores.scales, block.T, strict=True))
            | {PRESENT: np.array([id_ in finished[row.arm.name] for id_ in ids])}
            for row, block in zip(scores.arms, values, strict=True)
        }
        return scores.model_copy(update={"ids": ids, "case_scores": by_arm})


def read_prediction_lines(path: Path, *, strict: bool = True) -> Iterator[Prediction]:
    """The lines that a run wrote, in its folder or taken out of it."""
    if not path.exists():
        return
    reader, beside = PredictionReader(), RunFolder(path.parent)

    @cache
    def config() -> dict[str, Any] | None:
        is_own = path == beside.predictions and beside.config.is_file()
        return _config_content(beside.config) if is_own else None

    old_arms: dict[str, Mapping[str, Any]] = {}
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if text.isspace():
                continue
            try:
                line = json.loads(text)
                if migrations.is_line_of_1(line):
                    if line["arm"] not in old_arms:
                        old_arms[line["arm"]] = migrations.arm_from_1(line, config())
                    line |= old_arms[line["arm"]]
                yield reader(line)
            except InputError:
                raise
            except DAMAGE as error:
                if strict and text.endswith(b"\n"):
                    raise InputError(
                        f"{path}, line {number} is not a run's prediction ({_fault(error)}). "
                        "Delete the line, or repeat the run."
                    ) from error
                if strict:
                    log.warning("%s: skipped the half-written last line.", path)


def require_not_run_file(out: Path) -> None:
    folder = RunFolder(out.resolve().parent)
    if folder.predictions.exists() and folder.config.exists() and out.resolve() in folder.files():
        raise InputError(f"{out} is one of a run's own files. Choose another name.")


@contextmanager
def claim(out: StrPath | None) -> Iterator[RunFolder]:
    """Hold the folder against other runs. With no `out`, a temporary one stands in."""
    if out is None:
        if processes().count > 1:
            raise InputError("Several processes need an `out` folder that all of them can reach.")
        with TemporaryDirectory(prefix="icl-eval-") as temporary:
            yield RunFolder(temporary)
        return
    with claim_folder(Path(out)) as path:
        yield RunFolder(path)


def _config_content(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    require_version(content, FORMAT_VERSION, path)
    return migrations.config_from_1(content) if content["format_version"] == 1 else content


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} is damaged ({_fault(error)}). {RUN_AGAIN}") from error


def _fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return first_line(error)
