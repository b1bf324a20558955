"""The ModernTCN block: large-kernel depthwise convolution, two grouped feed-forwards, residual."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops import batch_norm, depthwise
from tsfast.ops.dropout import draw_seeds, seeded_dropout
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    empty_like,
    like_input,
    wanted_or_scratch,
)

_MOMENTS = 5  # Of the two branches: means, variances and covariance.
_CACHED_FLOATS = 1 << 20


class BlockParts(NamedTuple):
    """A block's tensors in the authors' layout. Norms are as `tsfast.ops.batch_norm` describes."""

    large_kernel: Tensors
    large_norm: Tensors
    small_kernel: Tensors
    """Empty where there is one branch."""
    small_norm: Tensors
    norm: Tensors
    features: Tensors
    """The first layer's weight and bias, then the second's."""
    variables: Tensors
    """The same; empty where the block skips this step."""


def tcn_block(
    x: Tensor, parts: BlockParts, epsilons: Sequence[float], probabilities: Sequence[float]
) -> tuple[Tensor, Tensor | None]:
    """The block on `x` [batch, variables, features, tokens], and its norms' batch statistics.

    `epsilons` are the three norms' and `probabilities` the four dropouts'. If any norm uses the
    batch, the statistics of all three come side by side.
    """
    layout = [len(part) for part in parts]
    inputs = [x, *[t for part in parts for t in part]]
    if any(probabilities):
        inputs.append(draw_seeds((4,), x.device))
    measured = _uses_batch(layout)
    if measured:
        batch_norm.check_enough_values(x.shape[0] * x.shape[3])
    keep = torch.is_grad_enabled() and any(t.requires_grad for t in inputs)
    outputs = _op(inputs, layout, epsilons, probabilities, keep)
    return like_input(outputs[0], x), outputs[1] if measured else None


def merge_branches(parts: Sequence[Tensors], epsilons: Sequence[float]) -> tuple[Tensor, Tensor]:
    """The one kernel and bias that the first four of `BlockParts` equal, on running statistics."""
    kernel, bias = batch_norm.fold(parts[0][0], None, parts[1], epsilons[0])
    if not parts[2]:
        return kernel, bias
    other, other_bias = batch_norm.fold(parts[2][0], None, parts[3], epsilons[1])
    narrow, wide = sorted([kernel, other], key=lambda taps: taps.shape[2])
    before = depthwise.taps_before(wide.shape[2]) - depthwise.taps_before(narrow.shape[2])
    return wide + F.pad(
        narrow, (before, wide.shape[2] - narrow.shape[2] - before)
    ), bias + other_bias


def _uses_batch(layout: list[int]) -> bool:
    return 2 in (layout[1], layout[3], layout[4])


def _split(inputs: Tensors, layout: list[int]) -> tuple[Tensor, BlockParts, Tensor | None]:
    rest = iter(inputs[1:])
    return inputs[0], BlockParts(*[list(islice(rest, count)) for count in layout]), next(rest, None)


def _large_kernel(x: Tensor, parts: BlockParts, epsilons: list[float], backend: str) -> Tensors:
    batch, variables, width, tokens = x.shape
    rows = x.flatten(1, 2)
    large = depthwise.convolve(rows, parts.large_kernel[0], None, backend)
    total, first = batch_norm.normalise(large, parts.large_norm, epsilons[0])
    second = torch.zeros_like(first)
    if parts.small_kernel:
        small = depthwise.convolve(rows, parts.small_kernel[0], None, backend)
        small, second = batch_norm.normalise(small, parts.small_norm, epsilons[1])
        total = total + small
    y, third = batch_norm.normalise(
        total.reshape(batch * variables, width, tokens), parts.norm, epsilons[2]
    )
    return [y.view(x.shape), torch.cat([first, second, third], 1)]


def _folded_large_kernel(
    x: Tensor, parts: BlockParts, epsilons: list[float], backend: str
) -> Tensor:
    kernel, bias = merge_branches(parts, epsilons)
    repeated = torch.stack(parts.norm).repeat(1, x.shape[1]).unbind()
    kernel, bias = batch_norm.fold(kernel, bias, list(repeated), epsilons[2])
    return depthwise.convolve(x.flatten(1, 2), kernel, bias, backend).view(x.shape)


def _feed_forward(
    x: Tensor,
    layer: Tensors,
    linear: Callable[[Tensor, Tensor, Tensor], Tensor],
    drop: Callable[[Tensor, int], Tensor],
    first_dropout: int,
) -> Tensor:
    hidden = F.gelu(drop(linear(x, layer[0], layer[1]), first_dropout))
    return drop(linear(hidden, layer[2], layer[3]), first_dropout + 1)


def _dropper(seeds: Tensor | None, probabilities: list[float], backend: str) -> Callable:
    return lambda x, i: (
        x if seeds is None else seeded_dropout(x, seeds[i], probabilities[i], backend)
    )


def _reference(
    inputs: Tensors,
    layout: list[int],
    epsilons: list[float],
    probabilities: list[float],
    keep: bool,
) -> Tensors:
    x, parts, seeds = _split(inputs, layout)
    drop = _dropper(seeds, probabilities, "reference")

    def grouped(y: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        groups = y.shape[1]
        return F.conv1d(y.flatten(1, 2), weight, bias, groups=groups).unflatten(1, (groups, -1))

    y, statistics = _large_kernel(x, parts, epsilons, "reference")
    y = _feed_forward(y, parts.features, grouped, drop, 0)
    if parts.variables:
        y = _feed_forward(y.transpose(1, 2), parts.variables, grouped, drop, 2).transpose(1, 2)
    return [x + y, statistics]


def _matrix_products(backend: str) -> Callable[..., Tensors]:
    """With the batch's tokens as columns, each grouped layer is one batched product."""

    def grouped(y: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        groups, width, _ = y.shape
        return torch.baddbmm(bias.view(groups, -1, 1), weight.reshape(groups, -1, width), y)

    def feed_forwards(x: Tensor, parts: BlockParts, drop: Callable) -> Tensor:
        y = _feed_forward(x.permute(1, 2, 0, 3).flatten(2), parts.features, grouped, drop, 0)
        if parts.variables:
            y = _feed_forward(y.transpose(0, 1), parts.variables, grouped, drop, 2).transpose(0, 1)
        return y.unflatten(2, (x.shape[0], x.shape[3])).permute(2, 0, 1, 3)

    def composite(
        inputs: Tensors,
        layout: list[int],
        epsilons: list[float],
        probabilities: list[float],
        keep: bool,
    ) -> Tensors:
        x, parts, seeds = _split(inputs, layout)
        drop = _dropper(seeds, probabilities, backend)
        if _uses_batch(layout):
            y, *statistics = _large_kernel(x, parts, epsilons, backend)
        else:
            y, statistics = _folded_large_kernel(x, parts, epsilons, backend), []
        if keep or seeds is not None or not x.is_cpu:
            return [x + feed_forwards(y, parts, drop), *statistics]
        # A few samples at a time, so that the hidden layers stay in cache.
        samples = max(1, _CACHED_FLOATS // (len(parts.features[0]) * x.shape[3]))
        pairs = zip(x.split(samples), y.split(samples), strict=True)
        pieces = [residual + feed_forwards(piece, parts, drop) for residual, piece in pairs]
        return [torch.cat(pieces) if len(pieces) > 1 else pieces[0], *statistics]

    return composite


def _allocate(inputs: Tensors, layout: list[int], _: object, __: object, keep: bool) -> Tensors:
    """The result; then, if wanted, statistics and moments; then the first feed-forward's output."""
    x = inputs[0]
    outputs = [empty_like(x)]
    if keep or _uses_batch(layout):
        channels, dtype = x.shape[1] * x.shape[2], torch.promote_types(x.dtype, torch.float32)
        outputs.append(x.new_zeros((2, 2 * channels + x.shape[2]), dtype=dtype))
        outputs.append(x.new_zeros((_MOMENTS, channels), dtype=dtype))
    return [*outputs, empty_like(x)] if keep else outputs


def _native_arguments(inputs: Tensors, layout: list[int]) -> tuple[Tensor, Tensors, Tensor | None]:
    x, *arrays = [t.contiguous() for t in inputs]
    seeds = arrays.pop() if len(arrays) > sum(layout) else None
    return x, arrays, seeds


def _cpp(inputs: Tensors, outputs: Tensors, *options: list) -> None:
    buffers = [*outputs, None, None, None][:4]
    native.kernels().tcn_block(
        *_native_arguments(inputs, options[0]), *options[:3], *buffers, torch.get_num_threads()
    )


def _cpp_backward(
    inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, *options: list
) -> None:
    x, arrays, seeds = _native_arguments(inputs, options[0])
    of_x, *of_arrays = wanted_or_scratch(gradients[: 1 + len(arrays)], [x, *arrays])
    native.kernels().tcn_block_backward(
        *(x, arrays, seeds, *options[:3], *kept),
        *(gradient.contiguous(), of_x, of_arrays, torch.get_num_threads()),
    )


_op = Op(
    "tcn_block",
    "int[] layout, float[] epsilons, float[] probabilities, bool keep",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites={
        "numba": _matrix_products("numba"),
        "torch": _matrix_products("torch"),
        "reference": _reference,
    },
    keep=slice(2, None),
)
