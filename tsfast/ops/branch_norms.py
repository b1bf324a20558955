"""ModernTCN's three BatchNorms: one on each depthwise branch, and one on their sum."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast.native.backends import triton_kernels
from tsfast.ops import batch_norm
from tsfast.ops.depthwise import taps_before
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, wanted_or_scratch

MOMENTS = 5  # Of the two branches: means, variances and covariance.


def normalise(branches: Any, norms: list[Tensors], epsilons: list[float], backend: str) -> Tensors:
    """The result and statistics for one or two `branches` [batch, variables, features, tokens].

    For `triton` they come stacked.
    """
    if backend == "triton" and all(map(batch_norm.uses_batch, norms)) and branches.numel():
        return _op([branches, *norms[0], *norms[1], *norms[2]], epsilons, backend=backend)[:2]
    return _one_by_one(list(branches), norms, epsilons)


def merge_branches(parts: Sequence[Tensors], epsilons: Sequence[float]) -> tuple[Tensor, Tensor]:
    """The one kernel and bias that the first four of `BlockParts` equal, on running statistics."""
    kernel, bias = batch_norm.fold(parts[0][0], None, parts[1], epsilons[0])
    if not parts[2]:
        return kernel, bias
    other, other_bias = batch_norm.fold(parts[2][0], None, parts[3], epsilons[1])
    narrow, wide = sorted([kernel, other], key=lambda taps: taps.shape[2])
    before = taps_before(wide.shape[2]) - taps_before(narrow.shape[2])
    after = wide.shape[2] - narrow.shape[2] - before
    return wide + F.pad(narrow, (before, after)), bias + other_bias


def fold(parts: Sequence[Tensors], epsilons: list[float], one_launch: bool) -> Sequence[Tensor]:
    """As `merge_branches`, with the third norm too. Triton's `one_launch` has no gradient."""
    if one_launch:
        kernels = [t.contiguous() for t in parts[0] + parts[2]]
        norms = [[t.contiguous() for t in parts[i]] for i in (1, 3, 4)]
        widest = max(kernels, key=Tensor.numel)
        out = [
            widest.new_empty(shape, dtype=torch.float32) for shape in (widest.shape, len(widest))
        ]
        triton_kernels("branch_norms").fold(kernels, norms, epsilons, out)
        return out
    kernel, bias = merge_branches(parts, epsilons)
    repeated = torch.stack(parts[4]).repeat(1, len(kernel) // len(parts[4][0])).unbind()
    return batch_norm.fold(kernel, bias, list(repeated), epsilons[2])


def _one_by_one(branches: Sequence[Tensor], norms: list[Tensors], epsilons: list[float]) -> Tensors:
    shape = branches[0].shape
    total, first = batch_norm.normalise(branches[0].flatten(1, 2), norms[0], epsilons[0])
    second = torch.zeros_like(first)
    if len(branches) > 1:
        small, second = batch_norm.normalise(branches[1].flatten(1, 2), norms[1], epsilons[1])
        total = total + small
    rows = total.reshape(shape[0] * shape[1], *shape[2:])
    y, third = batch_norm.normalise(rows, norms[2], epsilons[2])
    return [y.view(shape), torch.cat([first, second, third], 1)]


def _torch(inputs: Tensors, epsilons: list[float]) -> Tensors:
    return _one_by_one(inputs[0].unbind(), [inputs[1:3], inputs[3:5], inputs[5:]], epsilons)


def allocate_statistics(x: Tensor) -> Tensors:
    """For `x` [..., variables, features, tokens]: the norms' side by side, and the moments."""
    channels, dtype = x.shape[-3] * x.shape[-2], torch.promote_types(x.dtype, torch.float32)
    shapes = (2, 2 * channels + x.shape[-2]), (MOMENTS, channels)
    return [x.new_empty(shape, dtype=dtype) for shape in shapes]


def _triton(inputs: Tensors, outputs: Tensors, epsilons: list[float]) -> None:
    branches, *norms = [t.contiguous() for t in inputs]
    triton_kernels("branch_norms").normalise(branches, norms, epsilons, outputs)


def _triton_backward(
    inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, epsilons: list[float]
) -> None:
    branches, *norms = [t.contiguous() for t in inputs]
    buffers = kept[0], gradient.contiguous(), wanted_or_scratch(gradients, inputs)
    triton_kernels("branch_norms").normalise_backward(branches, norms, epsilons, *buffers)


_op = Op(
    "branch_norms",
    "float[] epsilons",
    lambda inputs, _: [inputs[0].new_empty(inputs[0].shape[1:]), *allocate_statistics(inputs[0])],
    kernels={"triton": Kernel(_triton, _triton_backward)},
    composites={"torch": _torch},
    keep=slice(2, None),
)
