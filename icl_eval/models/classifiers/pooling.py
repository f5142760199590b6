"""Classifiers that pool patches: max-pooling, AB-MIL, DS-MIL and CLAM-SB."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CLAM_PATCHES, CLAM_BAG_WEIGHT = 8, 0.7


class Head(nn.Module):
    """From one bag's projected patches to a logit for each class."""

    def loss(self, patches: Tensor, label: Tensor, log_prior: Tensor) -> Tensor:
        return balanced_loss(self(patches), label, log_prior)


def balanced_loss(logits: Tensor, label: Tensor, log_prior: Tensor) -> Tensor:
    """The classes' shares are added in training alone, so a rare class is not predicted less."""
    return functional.cross_entropy(logits.float() + log_prior, label)


class MaxPool(Head):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classify = nn.Linear(width, classes)

    def forward(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.classify(patches.amax(dim=0))
        return logits


class AttentionPool(Head):
    """AB-MIL (Ilse et al., 2018), with gated attention."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        hidden = -(-width // 2)
        self.content, self.gate = nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.classify = nn.Linear(width, classes)

    def forward(self, patches: Tensor) -> Tensor:
        return self.attend(patches)[0]

    def attend(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and each patch's attention score."""
        scores = self.score(self.content(patches).tanh() * self.gate(patches).sigmoid()).mT
        return self.classify(scores.softmax(dim=-1) @ patches)[0], scores[0]


class Clam(AttentionPool):
    """CLAM-SB (Lu et al., 2021): it also learns to tell its top and bottom patches apart."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes)
        self.instances = nn.ModuleList(nn.Linear(width, 2) for _ in range(classes))

    def loss(self, patches: Tensor, label: Tensor, log_prior: Tensor) -> Tensor:
        logits, scores = self.attend(patches)
        loss = CLAM_BAG_WEIGHT * balanced_loss(logits, label, log_prior)
        if count := min(CLAM_PATCHES, len(patches) // 2):
            order = scores.argsort()
            ends = patches[torch.cat([order[:count], order[-count:]])]
            is_evidence = torch.arange(2, device=patches.device).repeat_interleave(count)
            guesses = self.instances[int(label)](ends).float()
            loss = loss + (1 - CLAM_BAG_WEIGHT) * functional.cross_entropy(guesses, is_evidence)
        return loss


class DualStream(Head):
    """DS-MIL (Li et al., 2021): each class's top patch, and the bag weighed by likeness to it."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        hidden = -(-width // 4)
        self.instances = nn.Linear(width, classes)
        self.query = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.Tanh()
        )
        self.classify = nn.Linear(classes * width, classes)

    def forward(self, patches: Tensor) -> Tensor:
        return self._streams(patches).float().softmax(dim=-1).mean(dim=0).log()

    def loss(self, patches: Tensor, label: Tensor, log_prior: Tensor) -> Tensor:
        return balanced_loss(self._streams(patches), label.expand(2), log_prior)

    def _streams(self, patches: Tensor) -> Tensor:
        top, critical = self.instances(patches).max(dim=0)
        queries = self.query(patches)
        likeness = queries[critical] @ queries.mT * queries.shape[1] ** -0.5
        return torch.stack([top, self.classify((likeness.softmax(dim=-1) @ patches).flatten())])
