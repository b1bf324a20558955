"""The Inception convolution: the mean of several same-padded 2-D convolutions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.native.backends import numba_kernels, requested_backend, triton_kernels
from tsfast.ops.checks import check_input, check_parameters
from tsfast.ops.dispatch import must_stay_on_device
from tsfast.ops.folding import transpose_cpp
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, like_input, wanted_or_scratch

Layer = tuple[Tensors, Tensors]
"""An Inception layer's weights, and a bias for each or none at all."""
Transpose = Callable[[Tensor, Tensor], Any]
Convolve = Callable[[Tensor, Layer], Tensor]

# Inputs times outputs. An estimate, which `python -m bench.gpu` puts to the test.
_WIDEST_ON_TRITON = 128 * 128

_caches: WeakKeyDictionary[torch.UntypedStorage, dict[int, Any]] = WeakKeyDictionary()


def inception_conv2d(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor] | None = None
) -> Tensor:
    """The mean of `conv2d(x, weight, bias, padding="same")` over kernels of odd sizes.

    `x` is [batch, channels, height, width]; a channels-last input gives a channels-last result.
    """
    check_input(x, "batch", "channels", "height", "width")
    weights, biases = checked_layer(x, x.shape[1], weights, biases)
    options = len(weights), is_frozen(weights)
    return like_input(
        _op([x, *weights, *biases], *options, backend=stock_if_wide(x, weights[0]))[0], x
    )


def stock_if_wide(x: Tensor, weight: Tensor) -> str | None:
    """By default a wide layer on a GPU goes to cuDNN: arithmetic bounds it, and not launches."""
    wide = x.is_cuda and weight.shape[0] * weight.shape[1] > _WIDEST_ON_TRITON
    return (
        "torch" if wide and requested_backend() == "auto" and not must_stay_on_device(x) else None
    )


def checked_layer(
    x: Tensor, inputs: int, weights: Sequence[Tensor], biases: Sequence[Tensor] | None
) -> Layer:
    if isinstance(weights, Tensor) or len(weights) == 0:
        raise ValueError("weights must be a non-empty sequence of tensors, one per kernel")
    weights, biases = list(weights), [] if biases is None else list(biases)
    if biases and len(biases) != len(weights):
        raise ValueError(f"there are {len(weights)} weights but {len(biases)} biases")
    check_input(weights[0], "outputs", "inputs", "height", "width", name="a weight")
    outputs = weights[0].shape[0]
    for weight in weights:
        shape = weight.shape
        if len(shape) != 4 or shape[0] != outputs or shape[1] != inputs or outputs == 0:
            raise ValueError(
                f"a weight for {inputs} input channels must have shape "
                f"[{outputs or 'outputs'}, {inputs}, height, width], not {list(shape)}"
            )
        if not shape[2] % 2 == shape[3] % 2 == 1:
            raise ValueError(f"kernel sizes must be odd, not {shape[2]} x {shape[3]}")
    for bias in biases:
        if bias.shape != (outputs,):
            raise ValueError(f"a bias must have shape [{outputs}], not {list(bias.shape)}")
    check_parameters(x, weights + biases)
    return weights, biases


def is_frozen(weights: Tensors) -> bool:
    """Whether the next call will probably bring the same weights, so that a cache pays."""
    return not (torch.is_grad_enabled() and weights[0].requires_grad)


def reference(x: Tensor, layer: Layer) -> Tensor:
    weights, biases = layer
    branches = [
        F.conv2d(x, weight, biases[i] if biases else None, padding="same")
        for i, weight in enumerate(weights)
    ]
    return torch.stack(branches, -1).mean(-1)


def merge(layer: Layer) -> Layer:
    """The single kernel that a layer equals: the mean of its centred kernels."""
    weights, biases = layer
    if len(weights) == 1:
        return layer
    total, *others = sorted(weights, key=Tensor.numel)
    for weight in others:
        size = max(total.shape[2], weight.shape[2]), max(total.shape[3], weight.shape[3])
        total = _centred(total, *size) + _centred(weight, *size)
    return [total / len(weights)], [torch.stack(biases).mean(0)] if biases else []


def _centred(weight: Tensor, height: int, width: int) -> Tensor:
    """`weight` zero-padded or cropped about its centre."""
    rows, columns = (height - weight.shape[2]) // 2, (width - weight.shape[3]) // 2
    return F.pad(weight, (columns, columns, rows, rows)) if rows or columns else weight


def _cropped(weight: Tensor, x: Tensor) -> Tensor:
    """`weight` without the taps that only ever meet padding."""
    return _centred(weight, *(min(weight.shape[axis], 2 * x.shape[axis] - 1) for axis in (2, 3)))


def merged_torch(x: Tensor, layer: Layer) -> Tensor:
    (weight,), biases = merge(layer)
    x = x.contiguous(memory_format=torch.channels_last)
    return F.conv2d(x, _cropped(weight, x), biases[0] if biases else None, padding="same")


def merged_numba(x: Tensor, layer: Layer) -> Tensor:
    (weight,), biases = merge(layer)
    y = _direct_op([x, _cropped(weight, x)], backend="numba")[0]
    return y + biases[0][:, None, None] if biases else y


def _split(inputs: Tensors, kernels: int) -> tuple[Tensor, Layer]:
    return inputs[0], (inputs[1 : 1 + kernels], inputs[1 + kernels :])


def _is_channels_last(x: Tensor) -> bool:
    return x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()


def _allocate(inputs: Tensors, *_: object) -> Tensors:
    x, weight = inputs[:2]
    layout = torch.channels_last if _is_channels_last(x) else torch.contiguous_format
    shape = (x.shape[0], weight.shape[0], *x.shape[2:])
    return [torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)]


def native_layer(layer: Layer) -> Layer:
    return [w.contiguous() for w in layer[0]], [b.contiguous() for b in layer[1]]


def native_gradients(gradients: Gradients, layer: Layer) -> Layer | None:
    if all(gradient is None for gradient in gradients):
        return None
    buffers = wanted_or_scratch(gradients, layer[0] + layer[1])
    return buffers[: len(layer[0])], buffers[len(layer[0]) :]


def cache_for(layer: Layer) -> Any:
    """The layer's kernel spectra, which live as long as its weights. The cache checks itself."""
    weight = layer[0][-1]
    caches = _caches.setdefault(weight.untyped_storage(), {})
    offset = int(weight.storage_offset())
    if offset not in caches:
        caches[offset] = native.kernels().KernelCache()
    return caches[offset]


def _read_channels_last(x: Tensor, transpose: Transpose = transpose_cpp) -> Tensor:
    cells = x.permute(0, 2, 3, 1)
    if not cells.is_contiguous():
        cells = x.new_empty(cells.shape)
        transpose(x.flatten(2), cells.flatten(1, 2))
    return cells


def _write_channels_last(
    out: Tensor, kernel: Callable[[Tensor], None], transpose: Transpose = transpose_cpp
) -> None:
    cells = out.permute(0, 2, 3, 1)
    if cells.is_contiguous():
        kernel(cells)
    else:
        kernel(cells := out.new_empty(cells.shape))
        transpose(cells.flatten(1, 2), out.flatten(2))


def _cpp(inputs: Tensors, outputs: Tensors, kernels: int, frozen: bool) -> None:
    x, layer = _split(inputs, kernels)
    arguments = _read_channels_last(x), native_layer(layer), cache_for(layer) if frozen else None
    _write_channels_last(
        outputs[0], lambda out: native.kernels().inception(*arguments, out, torch.get_num_threads())
    )


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, kernels: int, frozen: bool
) -> None:
    x, layer = _split(inputs, kernels)
    arguments = _read_channels_last(x), native_layer(layer), _read_channels_last(gradient)
    _write_channels_last(
        wanted_or_scratch(gradients[:1], [x])[0],
        lambda out: native.kernels().inception_backward(
            *arguments, out, native_gradients(gradients[1:], layer), torch.get_num_threads()
        ),
    )


def _transpose_torch(x: Tensor, out: Tensor) -> None:
    out.copy_(x.mT)


def _triton(inputs: Tensors, outputs: Tensors, kernels: int, frozen: bool) -> None:
    x, layer = _split(inputs, kernels)
    arguments = _read_channels_last(x, _transpose_torch), native_layer(layer)
    convolve = partial(triton_kernels("inception").convolve, *arguments)
    _write_channels_last(outputs[0], convolve, _transpose_torch)


def _triton_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, kernels: int, frozen: bool
) -> None:
    x, layer = _split(inputs, kernels)
    cells, gradient = (_read_channels_last(t, _transpose_torch) for t in (x, gradient))
    backward = partial(
        triton_kernels("inception").convolve_backward,
        *(cells, native_layer(layer), gradient),
        of_layer=native_gradients(gradients[1:], layer),
    )
    _write_channels_last(wanted_or_scratch(gradients[:1], [x])[0], backward, _transpose_torch)


def _composite(convolve: Convolve) -> Callable[..., Tensors]:
    def composite(inputs: Tensors, kernels: int, frozen: bool) -> Tensors:
        layout = torch.channels_last if _is_channels_last(inputs[0]) else torch.contiguous_format
        return [convolve(*_split(inputs, kernels)).contiguous(memory_format=layout)]

    return composite


def _numba(inputs: Tensors, outputs: Tensors) -> None:
    numba_kernels("inception").convolve(*inputs, outputs[0], torch.get_num_threads())


def _numba_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    numba_kernels("inception").convolve_backward(
        *inputs, gradient, *gradients, torch.get_num_threads()
    )


_op = Op(
    "inception_conv2d",
    "int kernels, bool frozen",
    _allocate,
    kernels={
        "triton": Kernel(_triton, _triton_backward, autocasts=True),
        "cpp": Kernel(_cpp, _cpp_backward),
    },
    composites={
        "numba": _composite(merged_numba),
        "torch": _composite(merged_torch),
        "reference": _composite(reference),
    },
)
_direct_op = Op(
    "direct_conv2d",
    "",
    _allocate,
    kernels={"numba": Kernel(_numba, _numba_backward)},
    composites={"torch": lambda inputs: [F.conv2d(inputs[0], inputs[1], padding="same")]},
)
