"""Splitting a series into its trend and the rest."""

from torch import Tensor
from torch.nn import functional as F

from tsfast.ops.depthwise import depthwise_conv1d, taps_before


def moving_average(x: Tensor, window: int) -> Tensor:
    """Over time in `x` [batch, time, channels], with both ends repeated to keep the length."""
    before, (_, length, channels) = taps_before(window), x.shape
    padded = F.pad(x.transpose(1, 2), (before, window - 1 - before), mode="replicate")
    means = depthwise_conv1d(padded, x.new_full((channels, 1, window), 1 / window))
    return means[:, :, before : before + length].transpose(1, 2)
