"""The mean, standard deviation and slope of many windows of a series."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsfast import native
from tsfast.native.backends import (
    CPU_DEFAULT,
    CPU_KERNELS,
    numba_kernels,
    requested_backend,
    triton_kernels,
)
from tsfast.native.windows import checked_windows, compute_features, plan_windows
from tsfast.ops.checks import check_input
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty, like_input


def window_features[Series: (Tensor, np.ndarray)](x: Series, windows: Any) -> Series:
    """For `x` [batch, time] and `windows` [count, 2] of (start, end): [batch, 3 * count].

    Each window gives its mean, its population standard deviation and its least-squares slope, all
    summed in float64. A tensor keeps its dtype, and a NumPy array gives float64.
    """
    if isinstance(x, np.ndarray):
        return _of_array(x, windows)
    check_input(x, "batch", "time")
    if not isinstance(windows, Tensor):
        windows = torch.tensor(np.ascontiguousarray(checked_windows(windows, x.shape[1])))
    if windows.dim() != 2 or windows.shape[1] != 2:
        raise ValueError(f"windows must have shape [count, 2], not {list(windows.shape)}")
    return like_input(_op([x, windows])[0], x)


def _of_array(x: np.ndarray, windows: Any) -> np.ndarray:
    if x.ndim != 2 or x.shape[1] == 0:
        raise ValueError(f"x must have shape [batch, time], not {list(x.shape)}")
    if x.dtype.kind not in "biuf":
        raise TypeError(f"x must hold real numbers, not {x.dtype}")
    x, name = np.ascontiguousarray(x, np.float64), requested_backend()
    name = CPU_DEFAULT if name == "auto" else name
    if name not in CPU_KERNELS:
        return window_features(torch.tensor(x), windows).cpu().numpy()
    plan = plan_windows(windows, x.shape[1])
    out = np.empty((len(x), 3 * len(plan)))
    compute_features(x[:, None], plan, out, False, name, torch.get_num_threads())
    return out


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.is_mps else x.double()  # MPS has no float64.


def _root(variance: Tensor) -> Tensor:
    """With a gradient of zero at zero."""
    flat = variance == 0
    return variance.masked_fill(flat, 1).sqrt().masked_fill(flat, 0)


def _reference(inputs: Tensors) -> Tensors:
    x, columns = _widened(inputs[0]), []
    for start, end in checked_windows(inputs[1].tolist() or np.empty((0, 2), int), x.shape[1]):
        anchor = x[:, start : start + 1].detach()  # So that a constant window is exactly zero.
        values = x[:, start:end] - anchor
        mean = values.mean(1, keepdim=True)
        time = torch.arange(end - start, device=x.device).to(x.dtype) - (end - start - 1) / 2
        slope = (values - mean) @ time / time.square().sum().clamp(min=0.5)
        columns += [(anchor + mean)[:, 0], _root((values - mean).square().mean(1)), slope]
    return [(torch.stack(columns, 1) if columns else x[:, :0]).to(inputs[0].dtype)]


def _outwards(values: Tensor) -> Tensor:
    """The running sum, squared deviations and products with time, as in csrc/forest/windows.h."""
    seen = torch.arange(values.shape[-1], device=values.device).to(values.dtype)
    sums = values.cumsum(-1)
    surprise = values - torch.nn.functional.pad(sums[..., :-1], (1, 0)) / seen.clamp(min=1)
    terms = surprise.square() * (seen / (seen + 1)), surprise * (seen / 2)
    return torch.stack([sums, *(term.cumsum(-1) for term in terms)])


def _torch(inputs: Tensors) -> Tensors:
    x, length = _widened(inputs[0]), inputs[0].shape[1]
    plan = plan_windows(inputs[1].tolist() or np.empty((0, 2), int), length)
    reaches = np.maximum(plan[:, 0] - plan[:, 1], plan[:, 2] - plan[:, 0])
    levels, on_device = np.frexp(reaches - 1)[1], partial(torch.tensor, device=x.device)
    out = x[:, :0, None].expand(-1, -1, 3)
    for level in np.unique(levels):  # Windows of like size share their scans.
        pivot, start, end, _ = on_device(plan[levels == level]).T
        pivots, own = pivot.unique_consecutive(return_inverse=True)
        steps = torch.arange(reaches[levels == level].max(), device=x.device)
        anchor = x[:, pivots, None].detach()
        left, right = (
            _outwards(x[:, (pivots[:, None] + away).clamp(0, length - 1)] - anchor)[
                :, :, own, (count - 1).clamp(min=0)
            ].where(count > 0, 0)
            for away, count in ((-1 - steps, pivot - start), (steps, end - pivot))
        )
        before, after = (pivot - start).to(x.dtype), (end - pivot).to(x.dtype)
        n, pairs, step = before + after, before * after, right[0] / after
        step = step - left[0] / before.clamp(min=1)
        mean = anchor[:, own, 0] + (left[0] + right[0]) / n
        deviation = _root((left[1] + right[1] + step.square() * (pairs / n)) / n)
        slope = (right[2] - left[2] + step * (pairs / 2)) * (12 / (n**3 - n).clamp(min=1))
        out = torch.cat([out, torch.stack([mean, deviation, slope], 2)], 1)
    order = plan[levels.argsort(kind="stable"), 3].argsort()
    return [out[:, on_device(order)].flatten(1).to(inputs[0].dtype)]


def _plan(inputs: Tensors) -> np.ndarray:
    return plan_windows(np.from_dlpack(inputs[1].cpu()), inputs[0].shape[1])


def _kernel(backend: str, kernels: Callable[[], Any]) -> Kernel:
    def forward(inputs: Tensors, outputs: Tensors) -> None:
        x = inputs[0].contiguous()[:, None]
        compute_features(x, _plan(inputs), outputs[0], False, backend, torch.get_num_threads())

    def backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
        arguments = inputs[0].contiguous(), _plan(inputs), gradient.contiguous(), gradients[0]
        kernels().window_features_backward(*arguments, torch.get_num_threads())

    return Kernel(forward, backward)


def _on_device(inputs: Tensors) -> tuple[Tensor, Tensor]:
    """Windows that are on a GPU already go unchecked, since reading them would wait for it."""
    x, windows = inputs
    if windows.is_cpu:
        _plan(inputs)
    elif windows.is_floating_point():
        raise TypeError(f"windows must hold integers, not {windows.dtype}")
    return x.contiguous(), windows.to(x.device, torch.int64).contiguous()


def _triton(inputs: Tensors, outputs: Tensors) -> None:
    triton_kernels("windows").window_features(*_on_device(inputs), outputs[0])


def _triton_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    arguments = *_on_device(inputs), gradient.contiguous(), gradients[0]
    triton_kernels("windows").window_features_backward(*arguments)


_op = Op(
    "window_features",
    "",
    lambda inputs: [empty((inputs[0].shape[0], 3 * inputs[1].shape[0]), inputs[0])],
    kernels={
        "triton": Kernel(_triton, _triton_backward),
        "cpp": _kernel("cpp", native.kernels),
        "numba": _kernel("numba", partial(numba_kernels, "windows")),
    },
    composites={"torch": _torch, "reference": _reference},
    float64=True,
)
