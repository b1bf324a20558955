"""`tsfast.data.gaps` for tensors [batch, time, channel], in operators that ONNX has."""

import torch
from torch import Tensor


def filled_with(x: Tensor, fallback: Tensor | float) -> Tensor:
    return torch.where(x.isnan(), fallback, x)


def steps_of(x: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device)[:, None]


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


def carried_forward(x: Tensor, fallback: Tensor | float = 0) -> Tensor:
    return filled_with(x.gather(1, nearest_known(x)[0]), fallback)
