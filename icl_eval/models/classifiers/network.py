"""The five classifiers: a projection of the patches, and a head that reads one bag at a time."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from icl_eval.models.classifiers.pooling import AttentionPool, Clam, DualStream, Head, MaxPool
from icl_eval.models.classifiers.transmil import TransMil
from icl_eval.models.standardise import Standardise

CLASSIFIERS: dict[str, Callable[[int, int], Head]] = {
    "max-pool": MaxPool,
    "abmil": AttentionPool,
    "dsmil": DualStream,
    "clam-sb": Clam,
    "transmil": TransMil,
}


class Classifier(nn.Module):
    log_prior: Tensor

    def __init__(
        self,
        kind: str,
        *,
        features: int,
        width: int,
        classes: int,
        dropout: float = 0.0,
        checkpointing: bool = False,
    ) -> None:
        super().__init__()
        self.standardise = Standardise(features)
        self.project = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Dropout(dropout))
        self.head = CLASSIFIERS[kind](width, classes)
        self.register_buffer("log_prior", torch.zeros(classes))
        self._checkpointing = checkpointing

    def forward(self, bags: Sequence[Tensor], labels: Tensor) -> Tensor:
        losses = [
            checkpoint(self._loss, bag, label, use_reentrant=False)
            if self._checkpointing
            else self._loss(bag, label)
            for bag, label in zip(bags, labels, strict=True)
        ]
        return torch.stack(losses).mean()

    @torch.no_grad()
    def log_chances(self, bag: Tensor) -> Tensor:
        logits: Tensor = self.head(self.project(self.standardise(bag)))
        return logits.float().log_softmax(dim=-1)

    def _loss(self, bag: Tensor, label: Tensor) -> Tensor:
        return self.head.loss(self.project(self.standardise(bag)), label, self.log_prior)
