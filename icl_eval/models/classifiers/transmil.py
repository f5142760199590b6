"""TransMIL (Shao et al., 2021): two layers of Nyström attention around a position module."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attend

from icl_eval.models.classifiers.pooling import Head
from icl_eval.models.generators.position import PositionAware

HEADS, LANDMARKS, INVERSE_STEPS, LOCAL_PATCHES, DROPOUT = 8, 256, 6, 33, 0.1


class TransMil(Head):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(torch.randn(1, width))
        self.first, self.second = NystromLayer(width), NystromLayer(width)
        self.position = PositionAware(width, sizes=(3, 5, 7))
        self.classify = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, patches: Tensor) -> Tensor:
        x = self.first(torch.cat([self.class_token, patches]))
        x = self.second(torch.cat([x[:1], self.position(x[1:])]))
        logits: Tensor = self.classify(x[0])
        return logits


class NystromLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = HEADS * -(-width // HEADS)
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * inner, bias=False)
        self.local = nn.Conv2d(
            HEADS, HEADS, (LOCAL_PATCHES, 1), padding="same", groups=HEADS, bias=False
        )
        self.output = nn.Sequential(nn.Linear(inner, width), nn.Dropout(DROPOUT))

    def forward(self, x: Tensor) -> Tensor:
        projected = self.project(self.norm(x)).view(1, len(x), 3, HEADS, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        mixed = nystrom_attention(queries, keys, values) + self.local(values)
        change: Tensor = self.output(mixed[0].transpose(0, 1).flatten(1))
        return x + change


def nystrom_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention by way of the means of runs of patches, so its time is linear in the bag."""
    patches = queries.shape[2]
    if patches <= LANDMARKS:
        return attend(queries, keys, values)
    runs = torch.arange(patches, device=queries.device) * LANDMARKS // patches
    members = (runs == torch.arange(LANDMARKS, device=queries.device)[:, None]).to(queries.dtype)
    means = members / members.sum(dim=1, keepdim=True)
    mean_queries, mean_keys = means @ queries, means @ keys
    summary = attend(mean_queries, keys, values)
    with torch.autocast(queries.device.type, enabled=False):  # Inversion magnifies rounding.
        between = mean_queries.float() @ mean_keys.float().mT * queries.shape[-1] ** -0.5
        summary = _pseudo_inverse(between.softmax(dim=-1)) @ summary.float()
    return attend(queries, mean_keys, summary.to(queries.dtype))


def _pseudo_inverse(matrix: Tensor) -> Tensor:
    """Nyströmformer's iteration, for matrices whose rows add up to 1."""
    inverse = matrix.mT / matrix.sum(dim=-2, keepdim=True).amax(dim=-1, keepdim=True)
    one = torch.eye(matrix.shape[-1], device=matrix.device)
    for _ in range(INVERSE_STEPS):
        near = matrix @ inverse
        inverse = inverse @ (13 * one - near @ (15 * one - near @ (7 * one - near))) / 4
    return inverse
