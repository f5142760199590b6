"""Trains a multiple-instance classifier on one column of labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from icl_eval.data.case import Case
from icl_eval.data.labels import read_labels
from icl_eval.metrics.labels.scores import macro_scores
from icl_eval.models.classifiers.network import Classifier
from icl_eval.models.sampling import Sampling, read_patches
from icl_eval.support.documents import Share
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.files import digest
from icl_eval.training.data import TrainingData
from icl_eval.training.task import Task, TrainSettings

log = logging.getLogger(__name__)


class ClassifierSettings(TrainSettings):
    label: str | None = None
    # The checkpoint keeps a digest of the labels, so their file may move.
    labels: Path | None = Field(default=None, exclude=True)
    # WsiCaption does not give these; they are CLAM's.
    epochs: PositiveInt = 50
    learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 1e-5
    width: PositiveInt = 512
    dropout: Share = 0.25
    sampling: Sampling = "even"


class ClassifierTask(Task):
    network: Classifier

    def __init__(self, kind: str, data: TrainingData, settings: ClassifierSettings) -> None:
        if not settings.label:
            raise InputError(f"{kind} predicts a column of labels. Give --label COLUMN.")
        self._data, self._settings = data, settings
        self.label = settings.label
        self._labels = read_labels(data.dataset, settings.label, settings.labels)
        self.cases = [case for case in data.train if case.id in self._labels]
        self._val = [case for case in data.val if case.id in self._labels]
        sizes = Counter(self._labels[case.id] for case in self.cases)
        self._classes = sorted(sizes)
        self._check_classes()
        self.network = Classifier(
            kind,
            features=data.width,
            width=settings.width,
            classes=len(sizes),
            dropout=settings.dropout,
            checkpointing=settings.gradient_checkpointing,
        )
        self.network.standardise.fit(data.sample_patches())
        shares = [sizes[name] / len(self.cases) for name in self._classes]
        self.network.log_prior.copy_(torch.tensor(shares).log())
        self.description = {
            "width": settings.width,
            "classes": self._classes,
            "labels": digest([self._labels.get(case.id) for case in (*data.train, *data.val)]),
        }

    def batch(self, cases: Sequence[Case]) -> dict[str, Any]:
        labels = torch.tensor(list(map(self._number, cases)))
        return {"bags": list(map(self._bag, cases)), "labels": labels}

    def validate(self) -> dict[str, float]:
        if not self._val:
            return {}
        answers, likelihoods = [], []
        for case in self._val:
            chances = self.network.log_chances(self._bag(case).to(self._settings.device))
            answers.append(self._classes[int(chances.argmax())])
            likelihoods.append(float(chances[self._number(case)]))
        scores = macro_scores(answers, [self._labels[case.id] for case in self._val])
        return {"f1": scores["f1"].value, "log_likelihood": fmean(likelihoods)}

    def _check_classes(self) -> None:
        data, labels = self._data, self._labels
        used = {labels[case.id] for case in data.dataset.cases if case.split and case.id in labels}
        if absent := sorted(used - set(self._classes)):
            raise InputError(
                f"No training case with features has the '{self.label}' label {some(absent)}. "
                "Move such a case to train, or empty those cells."
            )
        if len(self._classes) < 2:
            raise InputError(
                f"'{self.label}' needs two classes or more among the training cases, and has "
                f"{some(self._classes) or 'none'}. Give another --label."
            )
        if left_out := len(data.train) + len(data.val) - len(self.cases) - len(self._val):
            log.warning("Left out, having no '%s' label: %s.", self.label, count(left_out, "case"))

    def _bag(self, case: Case) -> torch.Tensor:
        settings = self._settings
        return read_patches(self._data.bags, case.id, settings.max_patches, settings.sampling)

    def _number(self, case: Case) -> int:
        return self._classes.index(self._labels[case.id])


def make_task(kind: str, data: TrainingData, settings: ClassifierSettings) -> Task:
    return ClassifierTask(kind, data, settings)


SETTINGS = ClassifierSettings
