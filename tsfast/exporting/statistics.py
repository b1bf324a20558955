"""`tsfast.data.gaps` and `tsfast.data.statistics` for windows [batch, time, channel] in a graph."""

import torch
from torch import Tensor

from tsfast.data.statistics import CONSTANT_SCALE, LEAST_SHARE


def number(value: float) -> Tensor:
    """The exporter would round a Python float to float32."""
    return torch.tensor([value], dtype=torch.float64)


def filled_with(x: Tensor, fallback: Tensor | float) -> Tensor:
    return torch.where(x.isnan(), fallback, x)


def mean_of_known(x: Tensor, axis: int = 1) -> Tensor:
    return filled_with(x, 0).sum(axis, keepdim=True) / (~x.isnan()).to(x.dtype).sum(
        axis, keepdim=True
    )


def steps_of(x: Tensor) -> Tensor:
    return torch.arange(x.shape[1])[:, None]


def nearest_known(x: Tensor) -> tuple[Tensor, Tensor]:
    """ONNX has no running maximum, so each known step is filed under its rank."""
    missing, length = x.isnan().long(), x.shape[1]
    rank = (1 - missing).cumsum(1)
    slots = torch.nn.functional.pad(0 * missing, (0, 0, 0, 1))
    slots = slots.scatter(1, rank * (1 - missing), steps_of(x) + 0 * missing)
    following = torch.minimum(rank + missing, rank[:, length - 1 :])
    return slots.gather(1, rank.clamp(min=1)), slots.gather(1, following.clamp(min=1))


def interpolated(x: Tensor, fallback: Tensor | float = 0) -> Tensor:
    before, after = nearest_known(x)
    first, last = x.gather(1, before), x.gather(1, after)
    share = (steps_of(x) - before).to(x.dtype) / (after - before).clamp(min=1).to(x.dtype)
    return filled_with(first + (last - first) * share, fallback)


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
