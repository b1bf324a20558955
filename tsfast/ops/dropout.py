"""Dropout without a mask: whether an element is kept is a hash of a seed and its index."""

from collections.abc import Callable

import torch
from torch import Tensor

from tsfast import native
from tsfast.native.backends import numba_kernels, triton_kernels
from tsfast.ops.checks import check_floating, check_probability
from tsfast.ops.dispatch import is_small
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty_like, like_input

_FEWEST_FOR_FUNCTION = 1 << 14  # Under this, keeping a mask costs less than a backward call.


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """As `torch.nn.functional.dropout`, with one draw from torch's generator for the whole tensor.

    All back ends but `reference` drop the same elements for the same seed.
    """
    check_floating(x)
    check_probability(p)
    if not training or p == 0:
        return x
    return like_input(seeded_dropout(x, draw_seeds((), x.device), p), x)


def draw_seeds(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randint(2**62, shape, device=device)


def seed_for(p: float, x: Tensor) -> Tensors:
    """The last input of an op with dropout inside, which without dropout has none."""
    return [draw_seeds((), x.device)] if p else []


def seeded_dropout(x: Tensor, seed: Tensor, p: float, backend: str | None = None) -> Tensor:
    if not p:
        return x
    if x.requires_grad and is_small(x, _FEWEST_FOR_FUNCTION) and x.dtype is torch.float32:
        return x * _op([x.new_ones(x.shape), seed], float(p), backend=backend)[0]
    return _op([x, seed], float(p), backend=backend)[0]


def scale(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


def threshold(p: float) -> int:
    """Hashes, read as signed, that reach this are kept."""
    return min(int(p * 2**32), 2**32 - 1) - 2**31


def _reference(inputs: Tensors, p: float) -> Tensors:
    x, seed = inputs
    generator = torch.Generator(x.device).manual_seed(int(seed))
    return [x * x.new_empty(x.shape).bernoulli_(1 - p, generator=generator).mul_(scale(p))]


def _torch(inputs: Tensors, p: float) -> Tensors:
    """The hash of csrc/layers/dropout.h. torch has no logical shift, hence the masks."""
    x, seed = inputs
    hashes = torch.arange(x.numel(), dtype=torch.int32, device=x.device)
    hashes.mul_(0x9E3779B1 - 2**32).add_(seed.int())
    hashes.bitwise_xor_((hashes >> 14).bitwise_and_(0x3FFFF)).mul_(0x7FEB352D)
    hashes.bitwise_xor_((hashes >> 13).bitwise_and_(0x7FFFF)).bitwise_xor_((seed >> 32).int())
    kept = hashes.mul_(0x846CA68B - 2**32) >= threshold(p)
    return [x * kept.view(x.shape).to(x.dtype).mul_(scale(p))]


def _cpp(x: Tensor, seed: Tensor, p: float, out: Tensor) -> None:
    native.kernels().dropout(x, seed, p, out, torch.get_num_threads())


def _numba(x: Tensor, seed: Tensor, p: float, out: Tensor) -> None:
    numba_kernels("dropout").drop_out(x, int(seed), threshold(p), scale(p), out)


def _triton(x: Tensor, seed: Tensor, p: float, out: Tensor) -> None:
    triton_kernels("dropout").drop_out(x, seed, threshold(p), scale(p), out)


def _kernel(drop_out: Callable[[Tensor, Tensor, float, Tensor], None]) -> Kernel:
    def forward(inputs: Tensors, outputs: Tensors, p: float) -> None:
        drop_out(inputs[0].contiguous().view(-1), inputs[1], p, outputs[0].view(-1))

    def backward(
        inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, p: float
    ) -> None:
        assert gradients[0] is not None
        forward([gradient, inputs[1]], [gradients[0]], p)

    return Kernel(forward, backward)


_op = Op(
    "dropout",
    "float p",
    lambda inputs, p: [empty_like(inputs[0])],
    kernels={"triton": _kernel(_triton), "cpp": _kernel(_cpp), "numba": _kernel(_numba)},
    composites={"torch": _torch, "reference": _reference},
    linear=True,
)
