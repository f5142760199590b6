"""MI-Gen's position-aware module (PAM), which is TransMIL's PPEG with other kernel sizes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SMALL_SIDE = 16


class PositionAware(nn.Module):
    """Folds each bag into a square, padded with zeros, and adds depthwise convolutions to it."""

    def __init__(self, width: int, sizes: Sequence[int] = (3, 7, 13)) -> None:
        super().__init__()
        self.reach = max(sizes) // 2
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width) for size in sizes
        )

    def forward(self, x: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
        """`x` holds bags of these sizes, one after another; by default, one bag."""
        # Convolution is linear, so the kernels add up to one.
        layers = [each for each in self.convolutions if isinstance(each, nn.Conv2d)]
        kernels = [
            functional.pad(c.weight, [self.reach - c.kernel_size[0] // 2] * 4) for c in layers
        ]
        biases = [each.bias for each in layers if each.bias is not None]
        kernel = sum(kernels[1:], kernels[0])
        mixed = torch.cat([_convolve(bag, kernel) for bag in x.split(list(sizes or [len(x)]))])
        return (
            x + mixed + sum(biases[1:], biases[0])
        )  # Stacked, their gradients would share memory.


def _convolve(bag: Tensor, kernel: Tensor) -> Tensor:
    patches, width = bag.shape
    side = math.isqrt(patches - 1) + 1
    grid = functional.pad(bag, (0, 0, 0, side * side - patches)).view(1, side, side, width)
    grid = grid.permute(0, 3, 1, 2)  # Channels stay last in memory, which is the faster layout.
    if side <= SMALL_SIDE and bag.device.type == "cpu" and grid.requires_grad:
        with torch.autocast("cpu", enabled=False):
            mixed: Tensor = _SmallGrid.apply(grid.to(kernel.dtype), kernel)  # type: ignore[no-untyped-call]
    else:
        mixed = _depthwise(grid, kernel, kernel.shape[-1] // 2)
    return mixed.flatten(2)[0].mT[:patches]


def _depthwise(grid: Tensor, kernel: Tensor, reach: int) -> Tensor:
    return functional.conv2d(grid, kernel, padding=reach, groups=len(kernel))


class _SmallGrid(torch.autograd.Function):
    """Both gradients as convolutions: on a CPU torch's own take milliseconds, however small."""

    @staticmethod
    def forward(context: Any, grid: Tensor, kernel: Tensor) -> Tensor:
        context.save_for_backward(grid, kernel)
        return _depthwise(grid, kernel, kernel.shape[-1] // 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        grid, kernel = context.saved_tensors
        reach = kernel.shape[-1] // 2
        to_kernel = _depthwise(grid, gradient.transpose(0, 1), reach).transpose(0, 1)
        return _depthwise(gradient, kernel.flip(2, 3), reach), to_kernel
