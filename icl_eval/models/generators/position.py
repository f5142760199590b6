"""MI-Gen's position-aware module (PAM), which is TransMIL's PPEG with other kernel sizes."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class PositionAware(nn.Module):
    """Folds a sequence into a square, padded with zeros, and adds depthwise convolutions to it."""

    def __init__(self, width: int, sizes: Sequence[int] = (3, 7, 13)) -> None:
        super().__init__()
        self.reach = max(sizes) // 2
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width) for size in sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        bags, patches, width = x.shape
        side = math.isqrt(patches - 1) + 1
        grid = functional.pad(x, (0, 0, 0, side * side - patches)).view(bags, side, side, width)
        # Convolution is linear, so the kernels add up to one; a small grid needs only its middle.
        reach = min(self.reach, side - 1)
        layers = [each for each in self.convolutions if isinstance(each, nn.Conv2d)]
        kernels = [
            functional.pad(c.weight[:, 0], [reach - c.kernel_size[0] // 2] * 4) for c in layers
        ]
        biases = [each.bias for each in layers if each.bias is not None]
        mixed = functional.conv2d(
            grid.permute(0, 3, 1, 2),  # Channels stay last in memory, which is the faster layout.
            sum(kernels[1:], kernels[0])[:, None],
            sum(biases[1:], biases[0]),  # Stacked, their gradients would share memory.
            padding=reach,
            groups=width,
        )
        return x + mixed.flatten(2).mT[:, :patches]
