"""The files of a run folder."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from icl_eval.data.prediction import Prediction
from icl_eval.experiment.rows import FailedCase
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.scoring import Scores
from icl_eval.report.page.write import PAGE
from icl_eval.support.documents import read_yaml, require_version
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, write_text
from icl_eval.support.lines import append_line, write_lines
from icl_eval.support.locks import claim_folder
from icl_eval.support.processes import processes
from icl_eval.support.spreadsheet import write_csv

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.predictions = self.path / "predictions.jsonl"
        self.failures = self.path / "failures.jsonl"
        self.scores = self.path / "scores.json"
        self.spreadsheet = self.path / "scores.csv"
        self.case_scores = self.path / "case-scores.csv"
        self.cases = self.path / "cases.jsonl"
        self.labels = self.path / "labels.jsonl"
        self.page = self.path / PAGE
        self.answers = self.path / "answers"
        self.views = self.path.absolute() / "views"

    def files(self) -> list[Path]:
        """Those that a run replaces."""
        return [self.config, self.predictions, self.failures, self.cases, *self._derived()]

    def _derived(self) -> list[Path]:
        return [self.scores, self.spreadsheet, self.case_scores, self.labels, self.page]

    def read_config(self) -> dict[str, Any]:
        """The saved config; empty if no run has started here."""
        if not self.config.exists():
            for path in self.files():
                if path.exists():
                    raise InputError(f"{path} exists, with no config.yaml. Give another --out.")
            return {}
        config = read_yaml(self.config)
        require_version(config, FORMAT_VERSION, self.config)
        return config

    def write_config(self, config: Mapping[str, Any]) -> None:
        plain = json.loads(json.dumps({"format_version": FORMAT_VERSION, **config}, default=str))
        write_text(self.config, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))

    def write_rows(self, predictions: Iterable[Prediction], failures: Iterable[FailedCase]) -> None:
        # Scores go first: they must never lie beside predictions that they were not made from.
        for derived in self._derived():
            derived.unlink(missing_ok=True)
        write_lines(self.predictions, map(_record, predictions))
        write_lines(self.failures, map(_record, failures))

    def append(self, row: Prediction | FailedCase) -> None:
        append_line(
            self.predictions if isinstance(row, Prediction) else self.failures, _record(row)
        )

    def write_labels(
        self, answers: Mapping[str, Mapping[str, str | None]], truth: Mapping[str, str]
    ) -> None:
        lines = (
            {"arm": arm, "id": id_, "prediction": answer, "label": truth[id_]}
            for arm, own in answers.items()
            for id_, answer in own.items()
        )
        write_lines(self.labels, lines)

    def write_scores(
        self, scores: Scores, labels: LabelScores | None, cases: Iterable[Mapping[str, Any]]
    ) -> None:
        write_lines(self.cases, cases)
        write_csv(scores.per_case(), self.case_scores)
        write_csv(scores.table(), self.spreadsheet)
        content = scores.to_dict() | ({"labels": labels.to_dict()} if labels else {})
        write_text(self.scores, json.dumps(content, indent=1, allow_nan=False) + "\n")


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


def _record(row: Prediction | FailedCase) -> dict[str, Any]:
    return {field.name: getattr(row, field.name) for field in fields(row)}
