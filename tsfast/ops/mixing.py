"""The TimesBlock: a series convolved as an image at each of its periods, and the results mixed."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.native.backends import backend, triton_kernels
from tsfast.native.periods import NEGLIGIBLE
from tsfast.ops import inception
from tsfast.ops.folding import fold, unfold
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty, like_input, wanted_or_scratch
from tsfast.ops.inception import Convolve, Layer
from tsfast.ops.periods import select_periods

Branch = Callable[[Tensor, int], Tensor]
"""Maps some samples [batch, time, channels] and their common period to the same shape."""


def times_block(
    x: Tensor,
    weights1: Sequence[Tensor],
    biases1: Sequence[Tensor] | None,
    weights2: Sequence[Tensor],
    biases2: Sequence[Tensor] | None,
    k: int,
    per_sample: bool = False,
) -> Tensor:
    """TimesNet's block on `x` [batch, time, channels], with its residual connection.

    At each of the `k` periods that `select_periods` gives: fold, Inception, GELU, Inception and
    unfold. The results are mixed by the softmax of the periods' amplitudes.
    """
    periods, amplitudes = select_periods(x, k, per_sample)
    first = inception.checked_layer(x, x.shape[2], weights1, biases1)
    second = inception.checked_layer(x, first[0][0].shape[0], weights2, biases2)
    if second[0][0].shape[0] != x.shape[2]:
        raise ValueError(
            f"the second layer must give back the input's {x.shape[2]} channels, "
            f"not {second[0][0].shape[0]}"
        )
    inputs = [x, periods, amplitudes, *first[0], *first[1], *second[0], *second[1]]
    counts = [len(first[0]), len(first[1]), len(second[0])]
    frozen, name = inception.is_frozen(first[0]), inception.stock_if_wide(x, first[0][0])
    return like_input(_op(inputs, counts, frozen, backend=name)[0], x)


def times_block_with(
    x: Tensor, conv: Callable[[Tensor], Tensor], k: int, per_sample: bool = False
) -> Tensor:
    """`times_block` with any function of images [batch, channels, rows, period] inside."""

    def branch(samples: Tensor, period: int) -> Tensor:
        images = fold(samples, period)
        result = conv(images)
        if result.shape != images.shape:
            raise ValueError(
                f"the 2-D module must keep its input's shape, "
                f"but turned {list(images.shape)} into {list(result.shape)}"
            )
        return unfold(result, x.shape[1])

    periods, amplitudes = select_periods(x, k, per_sample)
    return like_input(_mix_distinct(x, periods, amplitudes, branch), x)


def _mix_distinct(x: Tensor, periods: Tensor, amplitudes: Tensor, branch: Branch) -> Tensor:
    out = x.to(amplitudes.dtype)
    for period, samples, weights in distinct_periods(periods, amplitudes):
        if samples is None:
            out = out.addcmul(branch(x, period), weights)
        else:
            out = out.index_add(0, samples, branch(x[samples], period) * weights)
    return out


def distinct_periods(
    periods: Tensor, amplitudes: Tensor
) -> Iterator[tuple[int, Tensor | None, Tensor]]:
    """Each with the samples that give it any weight, or None for all, and those weights."""
    weights = amplitudes.softmax(1)
    for period in periods.unique().tolist():
        chosen = periods == period
        weight = (weights * chosen).sum(1)
        samples = (chosen.any(1) & ~(weight < NEGLIGIBLE)).nonzero()[:, 0]
        if len(samples) == len(periods):
            yield period, None, weight[:, None, None]
        elif len(samples) > 0:
            yield period, samples, weight[samples, None, None]


def _split(inputs: Tensors, counts: list[int]) -> tuple[Tensors, Layer, Layer]:
    """[x, periods, amplitudes], and the two layers."""
    biases1, weights2 = 3 + counts[0], 3 + counts[0] + counts[1]
    biases2 = weights2 + counts[2]
    first = inputs[3:biases1], inputs[biases1:weights2]
    return inputs[:3], first, (inputs[weights2:biases2], inputs[biases2:])


def _reference(inputs: Tensors, counts: list[int], frozen: bool) -> Tensors:
    (x, periods, amplitudes), first, second = _split(inputs, counts)

    def branch(samples: Tensor, period: int) -> Tensor:
        with backend("reference"):
            hidden = F.gelu(inception.reference(fold(samples, period), first))
            return unfold(inception.reference(hidden, second), x.shape[1])

    def each_at_its_period(column: list[int]) -> Tensor:
        if len(set(column)) <= 1:
            return branch(x, max(column, default=1))
        return torch.cat([branch(x[i : i + 1], period) for i, period in enumerate(column)])

    branches = torch.stack([each_at_its_period(column) for column in periods.T.tolist()], -1)
    return [x + (branches * amplitudes.softmax(1)[:, None, None]).sum(-1)]


def _merged(convolve: Convolve) -> Callable[..., Tensors]:
    def composite(inputs: Tensors, counts: list[int], frozen: bool) -> Tensors:
        (x, periods, amplitudes), first, second = _split(inputs, counts)
        first, second = inception.merge(first), inception.merge(second)
        length = x.shape[1]

        def branch(samples: Tensor, period: int) -> Tensor:
            # Channels-last images are the series itself, so folding is a view.
            cells = F.pad(samples, (0, 0, 0, -length % period)) if length % period else samples
            images = cells.unflatten(1, (-1, period)).permute(0, 3, 1, 2)
            images = convolve(F.gelu(convolve(images, first)), second)
            return images.permute(0, 2, 3, 1).flatten(1, 2)[:, :length]

        return [_mix_distinct(x, periods, amplitudes, branch)]

    return composite


def _native_arguments(inputs: Tensors, counts: list[int]) -> tuple:
    (x, periods, amplitudes), first, second = _split(inputs, counts)
    layers = inception.native_layer(first), inception.native_layer(second)
    return x.contiguous(), periods.contiguous(), amplitudes.contiguous(), NEGLIGIBLE, *layers


def _gradient_buffers(arguments: tuple, gradients: Gradients, counts: list[int]) -> tuple:
    x, _, amplitudes, _, first, second = arguments
    boundary = 3 + counts[0] + counts[1]
    return (
        *wanted_or_scratch([gradients[0], gradients[2]], [x, amplitudes]),
        inception.native_gradients(gradients[3:boundary], first),
        inception.native_gradients(gradients[boundary:], second),
    )


def _cpp(inputs: Tensors, outputs: Tensors, counts: list[int], frozen: bool) -> None:
    arguments = _native_arguments(inputs, counts)
    caches = [
        inception.cache_for(layer) if frozen else None for layer in _split(inputs, counts)[1:]
    ]
    native.kernels().mix_periods(*arguments, *caches, outputs[0], torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, counts: list[int], __: bool
) -> None:
    arguments = _native_arguments(inputs, counts)
    buffers = gradient.contiguous(), *_gradient_buffers(arguments, gradients, counts)
    native.kernels().mix_periods_backward(*arguments, *buffers, torch.get_num_threads())


def _triton(inputs: Tensors, outputs: Tensors, counts: list[int], frozen: bool) -> None:
    triton_kernels("inception").mix_periods(*_native_arguments(inputs, counts), outputs[0])


def _triton_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, counts: list[int], __: bool
) -> None:
    arguments = _native_arguments(inputs, counts)
    buffers = gradient.contiguous(), *_gradient_buffers(arguments, gradients, counts)
    triton_kernels("inception").mix_periods_backward(*arguments, *buffers)


def _allocate(inputs: Tensors, *_: object) -> Tensors:
    return [empty(inputs[0].shape, inputs[2])]


_op = Op(
    "mix_periods",
    "int[] counts, bool frozen",
    _allocate,
    kernels={
        "triton": Kernel(_triton, _triton_backward, autocasts=True),
        "cpp": Kernel(_cpp, _cpp_backward),
    },
    composites={
        "numba": _merged(inception.merged_numba),
        "torch": _merged(inception.merged_torch),
        "reference": _reference,
    },
)
