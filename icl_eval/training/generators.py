"""Trains MI-Gen and its baselines to write each slide's report."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt

from icl_eval.data.case import Case
from icl_eval.models.generators.design import Design
from icl_eval.models.generators.network import Generator, in_batches
from icl_eval.models.generators.vocabulary import Vocabulary
from icl_eval.models.sampling import Sampling, read_patches
from icl_eval.support.documents import Share
from icl_eval.support.errors import InputError
from icl_eval.training.data import TrainingData
from icl_eval.training.task import Task, TrainSettings
from icl_eval.training.validation import validation_bleu
from icl_eval.training.wording import main_wordings

VALIDATION_TOKENS = 200  # For 100 words: punctuation marks are tokens too.


class GeneratorSettings(Design, TrainSettings):
    epochs: PositiveInt = 60
    weight_decay: NonNegativeFloat = 5e-5
    patience: PositiveInt = 20  # BLEU-4 stands still until reports begin to follow the slide.
    min_count: PositiveInt = 3  # Rarer words become <unk>.
    sampling: Sampling = "even"
    # The rest go beyond the paper.
    keep_by: Literal["bleu4", "likelihood"] = "bleu4"  # Likelihood needs no report to be written.
    patch_dropout: Share = 0.0
    wording_weight: NonNegativeFloat = 0.0


class GeneratorTask(Task):
    network: Generator

    def __init__(self, kind: str, data: TrainingData, settings: GeneratorSettings) -> None:
        self._data, self._settings = data, settings
        self.cases = data.train
        self._vocabulary = Vocabulary.of(
            (case.report for case in data.train), min_count=settings.min_count
        )
        if not self._vocabulary.words:
            raise InputError(
                f"No word occurs {settings.min_count} times in the training reports of "
                f"{data.dataset.sources.reports}. Add reports, or give --set min_count=1."
            )
        self.network = Generator(
            kind,
            settings,
            features=data.width,
            words=len(self._vocabulary),
            checkpointing=settings.gradient_checkpointing,
        )
        self.network.standardise.fit(data.sample_patches())
        self._wordings = self._find_wordings() if settings.wording_weight else {}
        self.description = {
            "design": settings.model_dump(include=set(Design.model_fields)),
            "vocabulary": self._vocabulary.words,
        }

    def batch(self, cases: Sequence[Case]) -> dict[str, Any]:
        batch: dict[str, Any] = {
            "bags": [self._thinned(self._bag(case)) for case in cases],
            "reports": list(map(self._report, cases)),
        }
        if self._wordings:
            batch["wordings"] = torch.stack([self._wordings[case.id] for case in cases])
            batch["wording_weight"] = self._settings.wording_weight
        return batch

    def validate(self) -> dict[str, float]:
        cases, device = {case.id: case for case in self._data.val}, self._settings.device
        if not cases:
            return {}
        written: list[str] = []
        loss = 0.0
        for batch in in_batches((id_, self._bag(case).to(device)) for id_, case in cases.items()):
            read = self.network.read(list(batch.values()))
            reports = [self._report(cases[id_]).to(device) for id_ in batch]
            loss += self.network.loss(read, reports).item() * len(batch)
            if self._settings.keep_by == "bleu4":
                written += map(self._vocabulary.decode, self.network.write(read, VALIDATION_TOKENS))
        scores = {"bleu4": validation_bleu(written, cases.values())} if written else {}
        return scores | {"log_likelihood": -loss / len(cases)}

    def _find_wordings(self) -> dict[str, torch.Tensor]:
        """Empty if no wording tells the reports apart."""
        reports = {case.id: case.report for case in self.cases}
        vectors = main_wordings([*reports.values()], self._settings.width, self._settings.seed)
        return {} if vectors is None else dict(zip(reports, vectors, strict=True))

    def _thinned(self, bag: torch.Tensor) -> torch.Tensor:
        if not self._settings.patch_dropout:
            return bag
        kept = max(1, round(len(bag) * (1 - self._settings.patch_dropout)))
        return bag[torch.randperm(len(bag))[:kept].sort().values]

    def _bag(self, case: Case) -> torch.Tensor:
        settings = self._settings
        return read_patches(self._data.bags, case.id, settings.max_patches, settings.sampling)

    def _report(self, case: Case) -> torch.Tensor:
        """A report that is cut gets no END, which would teach the network to stop short."""
        return torch.tensor(self._vocabulary.encode(case.report)[: self._settings.max_tokens])


def make_task(kind: str, data: TrainingData, settings: GeneratorSettings) -> Task:
    return GeneratorTask(kind, data, settings)


SETTINGS = GeneratorSettings
