"""DeepAR's likelihoods: their parameters, which lie along the last axis, losses and draws."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.native.likelihoods import COUNTS, FLOORS, number_of
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, stock_elsewhere


def parameters_of(likelihood: str, raw: Tensor, scale: Tensor) -> Tensor:
    """A scaled location and deviation, and Student's degrees of freedom; or a mean count and shape.

    Only counts need the `scale`, which broadcasts against one parameter.
    """
    if likelihood == COUNTS:
        factors = torch.stack([scale, scale.rsqrt()], -1)
        return torch.addcmul(raw.new_tensor([FLOORS.mean, FLOORS.shape]), F.softplus(raw), factors)
    floors = raw.new_tensor([0, FLOORS.deviation, 2][: raw.shape[-1]])
    return torch.where(floors > 0, F.softplus(raw) + floors, raw)


def negative_log_density(likelihood: str, parameters: Tensor, values: Tensor) -> Tensor:
    """Zero where the value is NaN. Values get no gradient."""
    rows = parameters.reshape(-1, parameters.shape[-1])
    return _op([rows, values.detach().reshape(-1)], likelihood)[0].view(values.shape)


def _log_density(likelihood: str, parameters: Tensor, value: Tensor) -> Tensor:
    if likelihood == COUNTS:  # In float64: the terms of a large count nearly cancel.
        (mean, shape), count = parameters.double().unbind(-1), value.double()
        ways = (count + 1 / shape).lgamma() - (1 / shape).lgamma() - (count + 1).lgamma()
        odds = mean * shape
        return (ways + count * odds.log() - (count + 1 / shape) * odds.log1p()).to(value.dtype)
    location, deviation, *rest = parameters.unbind(-1)
    square = ((value - location) / deviation).square()
    if not rest:
        return -(square + math.log(2 * math.pi)) / 2 - deviation.log()
    half = rest[0] / 2
    constant = (half + 0.5).lgamma() - half.lgamma() - (2 * math.pi * half).log() / 2
    return constant - deviation.log() - (half + 0.5) * (square / rest[0]).log1p()


def draw(likelihood: str, parameters: Tensor, uniforms: Tensor) -> Tensor:
    """From two uniform numbers each, as in csrc/deepar/draws.h; but counts by their quantiles."""
    first, second, *third = parameters.unbind(-1)
    if likelihood == COUNTS:
        from scipy.stats import nbinom

        share, mean, shape = (t.cpu().double().numpy() for t in (uniforms[..., 0], first, second))
        return torch.from_numpy(nbinom.ppf(share, 1 / shape, 1 / (1 + mean * shape))).to(first)
    square = -2 * uniforms[..., 0].log()
    if third:
        square = third[0] * (square / third[0]).expm1()
    return first + second * square.sqrt() * (math.pi * (uniforms[..., 1] - 0.5)).sin()


def _reference(inputs: Tensors, likelihood: str) -> Tensors:
    parameters, values = inputs
    return [-_log_density(likelihood, parameters, values.detach().nan_to_num()) * ~values.isnan()]


def _cpp(inputs: Tensors, outputs: Tensors, likelihood: str) -> None:
    arrays = *(t.contiguous() for t in inputs), number_of(likelihood), *outputs
    native.kernels().negative_log_densities(*arrays, torch.get_num_threads())


def _cpp_backward(_: Tensors, kept: Tensors, gradient: Tensor, into: Gradients, __: str) -> None:
    torch.mul(kept[0], gradient[:, None], out=into[0])
    if into[1] is not None:
        into[1].zero_()


_op = Op(
    "negative_log_density",
    "str likelihood",
    lambda inputs, _: [t.new_empty(t.shape) for t in reversed(inputs)],
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
    keep=slice(1, None),
)
