"""`tsfast.data.statistics` for windows [batch, time, channel] in a graph."""

import torch
from torch import Tensor

from tsfast.data.statistics import CONSTANT_SCALE, LEAST_SHARE
from tsfast.nn.gaps import filled_with


def number(value: float) -> Tensor:
    """The exporter would round a Python float to float32."""
    return torch.tensor([value], dtype=torch.float64)


def mean_of_known(x: Tensor, axis: int = 1) -> Tensor:
    return filled_with(x, 0).sum(axis, keepdim=True) / (~x.isnan()).to(x.dtype).sum(
        axis, keepdim=True
    )


def window_statistics(x: Tensor, season: int | None = None) -> tuple[Tensor, Tensor]:
    level = mean_of_known(x)
    scale = mean_of_known((x - level) * (x - level)).sqrt()
    if season is not None:
        scale = scale * number(LEAST_SHARE)
        if season < x.shape[1]:
            change = mean_of_known((x[:, season:] - x[:, :-season]).abs())
            scale = torch.where(change > scale, change, scale)
    highest = filled_with(x, -torch.inf).amax(1, keepdim=True)
    varies = highest > filled_with(x, torch.inf).amin(1, keepdim=True)
    constant = number(CONSTANT_SCALE) * torch.where(level.abs() > 0, level.abs(), 1)
    return level, torch.where(varies, scale, constant)
