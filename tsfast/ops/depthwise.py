"""Depthwise convolution over time, for kernels of any size."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.native.backends import numba_kernels, triton_kernels
from tsfast.ops.checks import check_input, check_parameters
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty_like, like_input


def depthwise_conv1d(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`conv1d(x, weight, bias, padding="same", groups=channels)`.

    `x` is [batch, channels, time] and `weight` is [channels, 1, size].
    """
    check_input(x, "batch", "channels", "time")
    check_input(weight, "channels", "1", "size", name="weight")
    channels = x.shape[1]
    if weight.shape[:2] != (channels, 1):
        raise ValueError(f"weight must have shape [{channels}, 1, size], not {list(weight.shape)}")
    if bias is not None and bias.shape != (channels,):
        raise ValueError(f"bias must have shape [{channels}], not {list(bias.shape)}")
    check_parameters(x, [weight] if bias is None else [weight, bias])
    return like_input(convolve(x, weight, bias), x)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, backend: str | None = None) -> Tensor:
    return _op([x, weight] if bias is None else [x, weight, bias], backend=backend)[0]


def convolve_each(x: Tensor, weights: Tensors, backend: str) -> Tensor | Tensors:
    """`x` [batch, variables, features, time] convolved with each of several kernels.

    `triton` does that in one launch, and gives the results stacked.
    """
    rows = x.flatten(1, 2)
    if backend == "triton":
        return _branches_op([rows, *weights], backend=backend)[0].unflatten(2, x.shape[1:3])
    return [convolve(rows, weight, None, backend).unflatten(1, x.shape[1:3]) for weight in weights]


def taps_before(size: int) -> int:
    """Of an output's own step. An even kernel has one more tap after it."""
    return (size - 1) // 2


def _split(inputs: Tensors) -> tuple[Tensor, Tensor, Tensor | None]:
    return inputs[0], inputs[1], inputs[2] if len(inputs) > 2 else None


def _padded(x: Tensor, size: int) -> Tensor:
    return x if size % 2 else F.pad(x, (0, 1))


def _reference(inputs: Tensors) -> Tensors:
    x, weight, bias = _split(inputs)
    size = weight.shape[2]
    return [F.conv1d(_padded(x, size), weight, bias, padding=taps_before(size), groups=len(weight))]


def _torch(inputs: Tensors) -> Tensors:
    """As a channels-last 2-D convolution, for which the CPU has a far faster kernel."""
    x, weight, bias = _split(inputs)
    if not x.is_cpu:
        return _reference(inputs)
    size = weight.shape[2]
    image = _padded(x, size)[:, :, None].contiguous(memory_format=torch.channels_last)
    y = F.conv2d(
        image, weight[:, :, None], bias, padding=(0, taps_before(size)), groups=len(weight)
    )
    return [y[:, :, 0].contiguous()]


def _cpp(inputs: Tensors, outputs: Tensors) -> None:
    arguments = _split([t.contiguous() for t in inputs])
    native.kernels().depthwise(*arguments, outputs[0], torch.get_num_threads())


def _cpp_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    arrays = [t.contiguous() for t in (*inputs[:2], gradient)]
    native.kernels().depthwise_backward(*arrays, *[*gradients, None][:3], torch.get_num_threads())


def _numba(inputs: Tensors, outputs: Tensors) -> None:
    x, weight, bias = _split([t.contiguous() for t in inputs])
    before, threads = taps_before(weight.shape[2]), torch.get_num_threads()
    numba_kernels("depthwise").convolve(x, weight[:, 0], before, outputs[0], threads)
    if bias is not None:
        outputs[0].add_(bias[:, None])


def _numba_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    x, taps, gradient = inputs[0].contiguous(), inputs[1][:, 0], gradient.contiguous()
    kernels, size, threads = numba_kernels("depthwise"), taps.shape[1], torch.get_num_threads()
    of_x, of_weight, of_bias = [*gradients, None][:3]
    if of_x is not None:
        after = size - 1 - taps_before(size)
        kernels.convolve(gradient, taps.flip(1).contiguous(), after, of_x, threads)
    if of_weight is not None:
        kernels.correlate(x, gradient, taps_before(size), of_weight[:, 0], threads)
    if of_bias is not None:
        torch.sum(gradient, (0, 2), out=of_bias)


def _triton(inputs: Tensors, outputs: Tensors) -> None:
    x, weight, bias = _split([t.contiguous() for t in inputs])
    triton_kernels("depthwise").convolve(x, [weight], bias, outputs[0])


def _triton_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    _triton_branches_backward(inputs[:2], [], gradient[None], gradients[:2])
    if len(gradients) > 2 and gradients[2] is not None:
        gradients[2].copy_(gradient.sum((0, 2), dtype=torch.float32))


def _triton_branches(inputs: Tensors, outputs: Tensors) -> None:
    x, *weights = [t.contiguous() for t in inputs]
    triton_kernels("depthwise").convolve(x, weights, None, outputs[0])


def _triton_branches_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients
) -> None:
    x, *weights = [t.contiguous() for t in inputs]
    kernels, gradient = triton_kernels("depthwise"), gradient.contiguous()
    if gradients[0] is not None:
        kernels.input_gradient(gradient, weights, gradients[0])
    for own, of_weight in zip(gradient, gradients[1:], strict=True):
        if of_weight is not None:
            kernels.weight_gradient(x, own, of_weight)


_branches_op = Op(
    "depthwise_branches",
    "",
    lambda inputs: [inputs[0].new_empty((len(inputs) - 1, *inputs[0].shape))],
    kernels={"triton": Kernel(_triton_branches, _triton_branches_backward, autocasts=True)},
    composites={
        "torch": lambda inputs: [torch.stack([_torch([inputs[0], w])[0] for w in inputs[1:]])]
    },
)
_op = Op(
    "depthwise_conv1d",
    "",
    lambda inputs: [empty_like(inputs[0])],
    kernels={
        "triton": Kernel(_triton, _triton_backward, autocasts=True),
        "cpp": Kernel(_cpp, _cpp_backward),
        "numba": Kernel(_numba, _numba_backward),
    },
    composites={"torch": _torch, "reference": _reference},
)
