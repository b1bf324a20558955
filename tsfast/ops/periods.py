"""Period selection: the strongest frequencies of a series' amplitude spectrum."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tsfast import native
from tsfast.native.backends import numba_kernels, triton_kernels
from tsfast.native.periods import LONGEST_MATRIX_DFT, NOISE_FLOOR
from tsfast.ops.checks import as_count, check_input
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, at_least_float32


def select_periods(x: Tensor, k: int, per_sample: bool = False) -> tuple[Tensor, Tensor]:
    """The `k` strongest periods of `x` [batch, time, channels] and their amplitudes, [batch, k].

    A frequency f has period time // f, and its amplitude is the mean over channels of |DFT|. The
    ranking is by the batch's mean, or each sample's own with `per_sample`. Frequency zero is never
    chosen, so `k` is capped at time // 2. Ties go to the lower frequency. A sample that is not
    finite has no say in the ranking, and NaN for amplitudes.
    """
    check_input(x, "batch", "time", "channels")
    k = as_count(k, "k")
    length = x.shape[1]
    if length < 2:
        raise ValueError(f"a series needs at least 2 steps to have a period, not {length}")
    amplitudes, _, periods = _op([x], min(k, length // 2), bool(per_sample))
    return periods, amplitudes


def select_shared_periods(x: Tensor, k: int, group: int) -> tuple[Tensor, Tensor]:
    """As `select_periods`, with the choice pooled over each run of `group` samples."""
    if group == 1:
        return select_periods(x, k, per_sample=True)
    together = x.detach().unflatten(0, (len(x) // group, group)).transpose(1, 2).flatten(2)
    _, frequencies, periods = (
        t.repeat_interleave(group, 0) for t in _op([together], min(k, x.shape[1] // 2), True)
    )
    return periods, _library_spectrum(x).gather(1, frequencies)


def _reference(inputs: Tensors, k: int, per_sample: bool) -> Tensors:
    spectrum = _library_spectrum(inputs[0])
    finite = spectrum.isfinite().all(1, keepdim=True)
    spectrum = spectrum.where(
        finite & (spectrum >= NOISE_FLOOR * spectrum.amax(1, keepdim=True)), 0
    )
    scores = spectrum if per_sample else spectrum.mean(0, keepdim=True)
    ranking = scores[:, 1:].argsort(dim=1, descending=True, stable=True)
    frequencies = ranking[:, :k].expand(len(spectrum), k) + 1
    amplitudes = spectrum.gather(1, frequencies).where(finite, torch.nan)
    return [amplitudes, frequencies, inputs[0].shape[1] // frequencies]


def _library_spectrum(x: Tensor) -> Tensor:
    x = at_least_float32(x)
    if len(x) == 0:  # The FFT refuses an empty batch.
        return x[:, : x.shape[1] // 2 + 1, 0]
    return torch.fft.rfft(x, dim=1).abs().mean(2)


def _allocate(inputs: Tensors, k: int, per_sample: bool) -> Tensors:
    x = inputs[0]
    frequencies = x.new_empty((x.shape[0], k), dtype=torch.int64)
    dtype = torch.promote_types(x.dtype, torch.float32)
    return [torch.empty_like(frequencies, dtype=dtype), frequencies, torch.empty_like(frequencies)]


def _cpp(inputs: Tensors, outputs: Tensors, k: int, per_sample: bool) -> None:
    x, kernels, threads = inputs[0], native.kernels(), torch.get_num_threads()
    batch, length, _ = x.shape
    if length <= LONGEST_MATRIX_DFT:
        spectrum = x.new_empty((batch, length // 2 + 1))
        kernels.amplitude_spectrum(x.contiguous(), spectrum, threads)
    else:
        spectrum = _library_spectrum(x).contiguous()
    kernels.strongest_frequencies(spectrum, length, per_sample, NOISE_FLOOR, *outputs, threads)


def _cpp_backward(
    inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, *_: object
) -> None:
    native.kernels().amplitudes_backward(
        inputs[0].contiguous(), *kept, gradient.contiguous(), gradients[0], torch.get_num_threads()
    )


def _numba(inputs: Tensors, outputs: Tensors, k: int, per_sample: bool) -> None:
    amplitudes, frequencies, periods = outputs
    spectrum = _library_spectrum(inputs[0]).contiguous()
    numba_kernels("periods").strongest_frequencies(
        spectrum, per_sample, NOISE_FLOOR, amplitudes, frequencies
    )
    periods.copy_(inputs[0].shape[1] // frequencies)


def _triton(inputs: Tensors, outputs: Tensors, k: int, per_sample: bool) -> None:
    x, kernels = inputs[0].contiguous(), triton_kernels("periods")
    short = x.shape[1] <= LONGEST_MATRIX_DFT
    spectrum = kernels.amplitude_spectrum(x) if short else _library_spectrum(x).contiguous()
    kernels.strongest_frequencies(spectrum, x.shape[1], per_sample, NOISE_FLOOR, outputs)


def _backward_by(kernels: Callable[[str], Any]) -> Callable[..., None]:
    def backward(
        inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, *_: object
    ) -> None:
        x, gradient = inputs[0].contiguous(), gradient.contiguous()
        kernels("periods").amplitudes_backward(x, *kept, gradient, gradients[0])

    return backward


_op = Op(
    "select_periods",
    "SymInt k, bool per_sample",
    _allocate,
    kernels={
        "triton": Kernel(_triton, _backward_by(triton_kernels)),
        "cpp": Kernel(_cpp, _cpp_backward),
        "numba": Kernel(_numba, _backward_by(numba_kernels)),
    },
    composites={"torch": _reference, "reference": _reference},
    keep=slice(2),
)
