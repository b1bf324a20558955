"""An imputer that starts from straight lines."""

import torch
from torch import Tensor, nn


class FromInterpolation(nn.Module):
    """Moves each cell from the straight line towards `backbone`'s value, by a learnt share.

    The share depends on the channel and the distance to the nearest value: across one missing step
    of a smooth series a line is hard to beat, and across a day it is useless.
    """

    def __init__(self, backbone: nn.Module, channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.trust = nn.Parameter(torch.zeros(2, channels))

    def forward(self, x: Tensor, line: Tensor, distance: Tensor) -> Tensor:
        trust = 10 * self.trust  # So that it learns within the few epochs that the backbone needs.
        share = torch.sigmoid(trust[0] + (1 + trust[1]) * distance.clamp(min=1).log())
        return line + share * (self.backbone(x) - line)
