"""What the Triton kernels share: launching, precision and GELU.

No kernel uses atomics or reads a value back to the host. Results are therefore the same on every
run, and every launch can be captured in a CUDA graph. Offsets are computed in 64 bits.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# A reduction is split until it has about this many programs, a few for each multiprocessor. It is
# not read from the device, so that sums have the same order on every GPU.
_BUSY = 1024
_BLOCK = tl.constexpr(128)


def launch(kernel: Any, programs: int, *arguments: Any, warps: int = 4, stages: int = 3) -> None:
    """On the current stream of the first argument's device. Only a grid's first axis is long."""
    if programs:
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](
                *arguments, num_warps=warps, num_stages=stages, enable_fp_fusion=True
            )


def dot_precision(x: Tensor) -> str:
    """The products stand in for convolutions, so they follow torch's switch for those."""
    cudnn: Any = torch.backends.cudnn
    return "tf32" if x.dtype is torch.float32 and cudnn.conv.fp32_precision == "tf32" else "ieee"


def splits_for(programs: int, steps: int) -> int:
    """Into how many parts to split a sum of `steps` terms that `programs` programs each take."""
    return max(1, min(steps, _BUSY // programs))


def pieces(size: int, piece: int) -> int:
    """`triton.cdiv`, which takes ten times as long on the host."""
    return -(-size // piece)


def tile_for(size: int, most: int = 2**20) -> int:
    """A power of two. A matrix product needs sides of at least 16."""
    return min(max(1 << (size - 1).bit_length(), 16), most)


def add_parts(parts: tuple[Tensor, ...], into: tuple[Tensor, ...]) -> None:
    """Sums each of `parts` over its first axis, which is as long in all, in one launch."""
    sizes = tuple(out.numel() for out in into)
    launch(
        _add_parts, pieces(max(sizes), _BLOCK.value), parts[0], parts, into, sizes, len(parts[0])
    )


@triton.jit(do_not_specialize=["splits"])
def _add_parts(
    _: tl.tensor, parts: tl.tensor, into: tl.tensor, sizes: tl.tensor, splits: tl.tensor
) -> None:
    at = program() * _BLOCK + tl.arange(0, _BLOCK)
    for i in tl.static_range(len(parts)):
        total, part = tl.zeros((_BLOCK,), tl.float32), parts[i] + at
        for _split in tl.range(splits, loop_unroll_factor=8):
            total += tl.load(part, at < sizes[i], 0.0)
            part += sizes[i]
        tl.store(into[i] + at, total, at < sizes[i])


@triton.jit
def program() -> tl.tensor:
    return tl.program_id(0).to(tl.int64)


@triton.jit
def rounded(x: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """The matrix units cut float32 down to TF32, which unless it is rounded first is a bias."""
    if PRECISION == "tf32":
        nearest = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        x = tl.where(x == x, nearest, x)
    return x


@triton.jit
def gelu(z: tl.tensor) -> tl.tensor:
    return 0.5 * z * (1 + tl.erf(z * 0.7071067811865476))


@triton.jit
def gelu_slope(z: tl.tensor) -> tl.tensor:
    return 0.5 * (1 + tl.erf(z * 0.7071067811865476)) + z * 0.3989422804014327 * tl.exp(-z * z / 2)
