"""How a bag over the patch limit is brought under it, in training and ever after."""

from typing import Literal

import torch

from icl_eval.data.features.bags import Bags

Sampling = Literal["even", "front"]  # WsiCaption's loader keeps the front: one edge of the slide.


def read_patches(bags: Bags, case_id: str, most: int, sampling: Sampling) -> torch.Tensor:
    bag = bags.read(case_id, most) if sampling == "even" else bags.read(case_id)[:most].copy()
    return torch.from_numpy(bag)
