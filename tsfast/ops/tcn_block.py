"""The ModernTCN block: large-kernel depthwise convolution, two grouped feed-forwards, residual."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from tsfast import native
from tsfast.ops import batch_norm, branch_norms, depthwise
from tsfast.ops.dropout import draw_seeds
from tsfast.ops.feed_forward import fused, grouped_conv, grouped_product, layer_by_layer
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    empty_like,
    like_input,
    wanted_or_scratch,
)

Dropouts = tuple[Tensor | None, list[float]]
"""The seeds and probabilities of one feed-forward."""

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


def _uses_batch(layout: list[int]) -> bool:
    return 2 in (layout[1], layout[3], layout[4])


def _split(inputs: Tensors, layout: list[int]) -> tuple[Tensor, BlockParts, Tensor | None]:
    rest = iter(inputs[1:])
    return inputs[0], BlockParts(*[list(islice(rest, count)) for count in layout]), next(rest, None)


def _large_kernel(x: Tensor, parts: BlockParts, epsilons: list[float], backend: str) -> Tensors:
    branches = depthwise.convolve_each(x, parts.large_kernel + parts.small_kernel, backend)
    norms = [parts.large_norm, parts.small_norm, parts.norm]
    return branch_norms.normalise(branches, norms, epsilons, backend)


def _dropouts(seeds: Tensor | None, probabilities: list[float], step: int) -> Dropouts:
    own = slice(2 * step, 2 * step + 2)
    return None if seeds is None else seeds[own], probabilities[own]


def _reference(
    inputs: Tensors,
    layout: list[int],
    epsilons: list[float],
    probabilities: list[float],
    keep: bool,
) -> Tensors:
    x, parts, seeds = _split(inputs, layout)
    y, statistics = _large_kernel(x, parts, epsilons, "reference")
    first, second = (_dropouts(seeds, probabilities, step) for step in (0, 1))
    y = layer_by_layer(y, parts.features, grouped_conv, *first, "reference")
    if parts.variables:
        y = layer_by_layer(y.transpose(1, 2), parts.variables, grouped_conv, *second, "reference")
        y = y.transpose(1, 2)
    return [x + y, statistics]


def _feed_forwards(
    x: Tensor, parts: BlockParts, first: Dropouts, second: Dropouts, backend: str
) -> Tensor:
    if backend == "triton":
        y = fused(x, parts.features, 2, *first)
        return fused(y, parts.variables, 1, *second) if parts.variables else y
    y = layer_by_layer(
        x.permute(1, 2, 0, 3).flatten(2), parts.features, grouped_product, *first, backend
    )
    if parts.variables:
        y = layer_by_layer(y.transpose(0, 1), parts.variables, grouped_product, *second, backend)
        y = y.transpose(0, 1)
    return y.unflatten(2, (x.shape[0], x.shape[3])).permute(2, 0, 1, 3)


def _composite(backend: str) -> Callable[..., Tensors]:
    def composite(
        inputs: Tensors,
        layout: list[int],
        epsilons: list[float],
        probabilities: list[float],
        keep: bool,
    ) -> Tensors:
        x, parts, seeds = _split(inputs, layout)
        rest = (
            parts,
            _dropouts(seeds, probabilities, 0),
            _dropouts(seeds, probabilities, 1),
            backend,
        )
        if _uses_batch(layout):
            y, *statistics = _large_kernel(x, parts, epsilons, backend)
        else:
            one_launch = backend == "triton" and not keep
            kernel, bias = branch_norms.fold(parts, epsilons, one_launch)
            y = depthwise.convolve(x.flatten(1, 2), kernel, bias, backend).view(x.shape)
            statistics = []
        if keep or seeds is not None or not x.is_cpu:
            return [x + _feed_forwards(y, *rest), *statistics]
        # A few samples at a time, so that the hidden layers stay in cache.
        samples = max(1, _CACHED_FLOATS // (len(parts.features[0]) * x.shape[3]))
        pairs = zip(x.split(samples), y.split(samples), strict=True)
        pieces = [residual + _feed_forwards(piece, *rest) for residual, piece in pairs]
        return [torch.cat(pieces) if len(pieces) > 1 else pieces[0], *statistics]

    return composite


def _allocate(inputs: Tensors, layout: list[int], _: object, __: object, keep: bool) -> Tensors:
    """The result; then, if wanted, statistics and moments; then the first feed-forward's output."""
    x = inputs[0]
    outputs = [empty_like(x)]
    if keep or _uses_batch(layout):
        outputs += [t.zero_() for t in branch_norms.allocate_statistics(x)]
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
    composites={name: _composite(name) for name in ("triton", "numba", "torch")}
    | {"reference": _reference},
    keep=slice(2, None),
)
