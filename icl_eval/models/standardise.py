"""The first layer of every network that reads patch features."""

import numpy as np
import torch
from numpy.typing import NDArray

FURTHEST = 10.0  # Standard deviations; one wild value must not swamp a slide.


class Standardise(torch.nn.Module):
    """Puts features on one scale, and fills a table's empty cells with the training mean."""

    mean: torch.Tensor
    weight: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("weight", torch.ones(width))

    def fit(self, patches: NDArray[np.float32]) -> None:
        known = np.ma.masked_invalid(patches.astype(np.float64))
        spread = np.ma.filled(known.std(axis=0), 0)
        self.mean.copy_(torch.from_numpy(np.ma.filled(known.mean(axis=0), 0)))
        weight = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self.weight.copy_(torch.from_numpy(weight))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return ((patches - self.mean) * self.weight).nan_to_num().clamp(-FURTHEST, FURTHEST)
