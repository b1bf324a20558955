"""Counter-based dropout, with the hash of csrc/layers/dropout.h."""

import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import launch, pieces, program

_BLOCK = 2048


def drop_out(x: Tensor, seed: Tensor, threshold: int, scale: float, out: Tensor) -> None:
    launch(_drop_out, pieces(len(x), _BLOCK), x, seed, out, len(x), threshold, scale, _BLOCK)


@triton.jit
def kept_share(
    index: tl.tensor, seed: tl.tensor, threshold: tl.tensor, scale: tl.tensor
) -> tl.tensor:
    """`scale` for the elements that are kept, and 0 for the others."""
    h = index.to(tl.uint32) * 0x9E3779B1 + seed.to(tl.uint32)
    h = (h ^ (h >> 14)) * 0x7FEB352D
    h = (h ^ (h >> 13) ^ (seed >> 32).to(tl.uint32)) * 0x846CA68B
    return tl.where(h.to(tl.int32, bitcast=True) >= threshold, scale, 0.0)


@triton.jit(do_not_specialize=["threshold"])
def _drop_out(
    x: tl.tensor,
    seed: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    threshold: tl.tensor,
    scale: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    index = program() * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, index < count).to(tl.float32)
    tl.store(out + index, value * kept_share(index, tl.load(seed), threshold, scale), index < count)
