"""Between `nn.BatchNorm1d` modules and the ops that fuse them."""

from typing import Any

import torch
from torch import Tensor, nn

from tsfast.nn.hooks import is_plain
from tsfast.ops.batch_norm import normalise, uses_batch


def norm_tensors(norm: Any) -> list[Tensor] | None:
    """The norm as `tsfast.ops.batch_norm` describes it, or None if the module must be called."""
    if not is_plain(norm, nn.BatchNorm1d) or not (norm.affine and norm.track_running_stats):
        return None
    parameters, buffers = norm._parameters, norm._buffers
    if norm.training:
        return [parameters["weight"], parameters["bias"]]
    return [
        parameters["weight"],
        parameters["bias"],
        buffers["running_mean"],
        buffers["running_var"],
    ]


def track(statistics: Tensor, norms: list[Any], widths: list[int]) -> None:
    """Moves the running statistics of those `norms` that are training towards a batch's.

    A batch that is empty or not finite leaves them alone: one NaN would stay in them for good.
    """
    largest = statistics.abs().amax()
    sound = (largest > 0) & (largest < torch.inf)
    means, variances = (row.split_with_sizes(widths) for row in statistics.nan_to_num().unbind())
    for norm, mean, variance in zip(norms, means, variances, strict=True):
        if norm is None or not norm.training:
            continue
        running_mean, running_variance, batches = norm._buffers.values()
        batches.add_(sound)
        share = sound / batches.clamp(min=1) if norm.momentum is None else sound * norm.momentum
        running_mean.lerp_(mean.to(running_mean.dtype), share)
        running_variance.lerp_(variance.to(running_mean.dtype), share)


def apply_norm(norm: Any, x: Tensor) -> Tensor:
    """`norm(x)`, with the running statistics guarded by `track`."""
    tensors = norm_tensors(norm)
    if tensors is None or not uses_batch(tensors):
        return norm(x)
    y, statistics = normalise(x, tensors, norm.eps)
    track(statistics, [norm], [norm.num_features])
    return y
