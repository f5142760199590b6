"""Sampling as greedy decoding of noisy logits.

The largest of `logits + temperature * Gumbel noise` is a draw from softmax(logits / temperature).
The noise comes from the request's seed and the token's place alone, so neither the batch nor a
guess that is checked ahead can change the text.
"""

from collections.abc import Sequence

import torch

from icl_eval.backbones.protocol import Request
from icl_eval.support.files import digest


def with_noise(logits: torch.Tensor, draws: Sequence[tuple[Request, int]]) -> torch.Tensor:
    """`draws` gives each row's request, and how many tokens it has written before this one."""
    if not any(request.temperature for request, _ in draws):
        return logits
    noisy = logits.to(torch.float32, copy=True)
    generator = torch.Generator(logits.device)
    for row, (request, place) in zip(noisy, draws, strict=True):
        if request.temperature:
            generator.manual_seed(int(digest(request.seed, place)[:15], 16))
            waits = torch.empty_like(row).exponential_(generator=generator)
            row -= request.temperature * waits.clamp(min=torch.finfo().tiny).log()
    return noisy
