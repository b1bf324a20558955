"""What the Imputer puts around a model. All take the same inputs."""

from typing import Any

import torch
from torch import Tensor, nn

from tsfast.nn.gaps import interpolated


class FromInterpolation(nn.Module):
    """Bends the line across each gap as the other channels bend there, and adds a learnt share of
    how far `backbone` departs from the line.

    The share depends on the channel and the distance to the nearest value: across one missing step
    of a smooth series a line is hard to beat, and across a day it is useless.
    """

    def __init__(self, backbone: nn.Module, channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.trust = nn.Parameter(torch.zeros(2, channels))
        self.neighbours = nn.Parameter(torch.zeros(channels, channels))

    def forward(self, x: Tensor, line: Tensor, distance: Tensor) -> Tensor:
        trust = 10 * self.trust  # So that it learns within the few epochs that the backbone needs.
        share = torch.sigmoid(trust[0] + (1 + trust[1]) * distance.clamp(min=1).log())
        # A channel's own line adds nothing here, since it is straight across its gaps.
        explained = line @ self.neighbours
        return explained + interpolated(x - explained) + share * (self.backbone(x) - line)


class FromNothing(nn.Module):
    """`backbone` alone, on the same inputs."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: Tensor, line: Tensor, distance: Tensor) -> Tensor:
        return self.backbone(x)


class FromDraws(nn.Module):
    """[3, batch, time, channel]: the median of `backbone`'s draws, and their mean on either side.

    Given what `denoising_error` takes, it gives that instead.
    """

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone: Any = backbone

    def forward(self, x: Tensor, line: Tensor, distance: Tensor, **training: Tensor) -> Tensor:
        if training:
            return self.backbone.denoising_error(x, **training)
        draws = self.backbone.sample(x).sort(0).values
        count = len(draws)
        middle = draws[(count - 1) // 2 : count // 2 + 1].mean(0)
        return torch.stack([middle, draws[: (count + 1) // 2].mean(0), draws[count // 2 :].mean(0)])
