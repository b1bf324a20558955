"""Standardising each window of each channel by its own statistics, in at least float32."""

from typing import NamedTuple

import torch
from torch import Tensor

from tsfast.ops.function import at_least_float32
from tsfast.ops.standardise import standardise_channels

EPSILON = 1e-5


class Statistics(NamedTuple):
    mean: Tensor
    deviation: Tensor

    def restore(self, y: Tensor) -> Tensor:
        return torch.addcmul(self.mean, y, self.deviation)


def standardise(x: Tensor) -> tuple[Tensor, Statistics]:
    """As in TimesNet, the mean is a constant for gradients and the deviation is not."""
    x = at_least_float32(x)
    mean = x.detach().mean(1, keepdim=True)
    centred = x - mean
    deviation = (centred * centred).mean(1, keepdim=True).add_(EPSILON).sqrt_()
    return centred / deviation, Statistics(mean, deviation)


def standardise_rows(
    x: Tensor, observed: Tensor | None = None, eps: float = EPSILON
) -> tuple[Tensor, Statistics]:
    """As [batch, channels, time] in `x`'s precision. Both statistics are constants."""
    if observed is None:
        rows, mean, deviation = standardise_channels(x, eps)
        return rows.to(x.dtype), Statistics(mean, deviation)
    z, statistics = standardise_observed(x, observed)
    return z.mT.to(x.dtype), statistics


def standardise_observed(
    x: Tensor, observed: Tensor, eps: float = EPSILON
) -> tuple[Tensor, Statistics]:
    """Reads observed cells only, and zeroes the rest. Both statistics are constants."""
    x = at_least_float32(x).where(observed, 0)
    count = observed.sum(1, keepdim=True).clamp(min=1)
    mean = x.detach().sum(1, keepdim=True) / count
    centred = (x - mean).where(observed, 0)
    deviation = (centred.detach().square().sum(1, keepdim=True) / count + eps).sqrt()
    return centred / deviation, Statistics(mean, deviation)
