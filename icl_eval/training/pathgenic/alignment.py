"""Starts the connector off: alone, it learns to give the wording of each slide's report.

Through a language model only a few tokens of a report depend on the slide. On a few hundred slides
that signal is too weak, and the connector gives every slide the same tokens. The wording is put in
the language model's own embeddings, which it can read at once, unlike any other code.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from icl_eval.data.case import Case
from icl_eval.metrics.protocols import first_words
from icl_eval.models.connector import Connector
from icl_eval.models.sampling import read_patches
from icl_eval.training.data import TrainingData
from icl_eval.training.pathgenic.settings import PathGenICSettings
from icl_eval.training.task import Stage, Task, TrainSettings
from icl_eval.training.wording import embedded_wordings

STEPS, MOST_EPOCHS = 2000, 10  # By default it stops at whichever comes first, in whole epochs.
PATCHES = 2048
LEARNING_RATE = 4e-3  # Divided by the square root of the connector's width.


def alignment_stage(
    connector: Connector,
    data: TrainingData,
    settings: PathGenICSettings,
    *,
    tokenizer: Any,
    embeddings: torch.Tensor,
) -> Stage | None:
    """None if it is turned off, or if no wording tells the reports apart."""
    epochs = settings.alignment_epochs
    if epochs is None:
        epochs = min(MOST_EPOCHS, math.ceil(STEPS / len(data.train)))
    if not epochs:
        return None
    reports = [first_words(case.report, settings.report_words) for case in data.train]
    tokens = [tokenizer.encode(report, add_special_tokens=False) for report in reports]
    targets = embedded_wordings(tokens, embeddings)
    if targets is None:
        return None
    own = TrainSettings(
        epochs=epochs,
        learning_rate=LEARNING_RATE / math.sqrt(connector.queries.shape[1]),
        schedule="cosine",
        warmup=0.03,
        accumulate=1,
        **settings.model_dump(include={"seed", "dtype", "device"}),
    )
    return Stage("Aligning", _Task(connector, data, targets, settings.max_patches), own)


class _Network(torch.nn.Module):
    def __init__(self, connector: Connector) -> None:
        super().__init__()
        self.connector = connector

    def forward(self, *, patches: torch.Tensor, queries: torch.Tensor, target: Any) -> Any:
        return (self.connector(patches, queries).float().mean(dim=0) - target).square().mean()


class _Task(Task):
    network: _Network

    def __init__(
        self, connector: Connector, data: TrainingData, targets: torch.Tensor, max_patches: int
    ) -> None:
        self.network, self.cases = _Network(connector), data.train
        self._bags, self._max_patches = data.bags, max_patches
        self._targets = {case.id: row for case, row in zip(data.train, targets, strict=True)}

    def batch(self, cases: Sequence[Case]) -> dict[str, Any]:
        (case,) = cases
        bag = read_patches(self._bags, case.id, self._max_patches, "even")
        # Mostly a few queries: hundreds outnumber a small bag, and learn to attend to each other.
        tokens = len(self.network.connector.queries)
        return {
            "patches": bag[torch.randperm(len(bag))[:PATCHES]],
            "queries": torch.randperm(tokens)[: round(tokens ** float(torch.rand(())))],
            "target": self._targets[case.id],
        }
