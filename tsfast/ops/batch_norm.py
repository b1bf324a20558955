"""BatchNorm as the fused ops see it.

A norm is a list of tensors: [weight, bias] normalises by the batch's own statistics,
[weight, bias, mean, variance] by given ones, [bias] only adds it, and [] does nothing. Ops report
batch statistics as [2, channels], the mean and the unbiased variance, and leave it to their caller
to keep running ones.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast.ops.function import Tensors, at_least_float32


def uses_batch(norm: Tensors) -> bool:
    return len(norm) == 2


def check_enough_values(count: int) -> None:
    if count == 1:
        raise ValueError(
            "BatchNorm needs more than one value per channel in training, "
            "but there is one sample of one token; use a larger batch or a longer series"
        )


def normalise(x: Tensor, norm: Tensors, eps: float) -> tuple[Tensor, Tensor]:
    """`x` [batch, channels, time] normalised, and its statistics, or zeros where none are taken."""
    statistics = at_least_float32(x.new_zeros(2, x.shape[1]))
    if len(norm) < 2:
        return x + norm[0][:, None] if norm else x, statistics
    weight, bias, *given = (t.to(statistics.dtype) for t in norm)
    mean, variance = given or (statistics[0].clone(), statistics[1].clone())
    y = F.batch_norm(x, mean, variance, weight, bias, training=not given, momentum=1.0, eps=eps)
    return y, statistics if given else torch.stack([mean, variance])


def fold(weight: Tensor, bias: Tensor | None, norm: Tensors, eps: float) -> tuple[Tensor, Tensor]:
    """The linear layer, with outputs along its first axis, that equals this one and then `norm`."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    if len(norm) < 4:
        return weight, bias + norm[0] if norm else bias
    scale, shift, mean, variance = norm
    gain = scale * (variance + eps).rsqrt()
    return weight * gain.view(-1, *[1] * (weight.dim() - 1)), shift.addcmul(bias - mean, gain)
