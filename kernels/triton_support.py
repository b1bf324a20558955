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


def launch(kernel: Any, programs: int, *arguments: Any, warps: int = 4) -> None:
    """On the current stream of the first argument's device. Only a grid's first axis is long."""
    if programs:
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](*arguments, num_warps=warps, enable_fp_fusion=True)


def dot_precision(x: Tensor) -> str:
    """The products stand in for convolutions, so they follow torch's switch for those."""
    cudnn: Any = torch.backends.cudnn
    return "tf32" if x.dtype is torch.float32 and cudnn.conv.fp32_precision == "tf32" else "ieee"


def splits_for(programs: int, steps: int) -> int:
    """Into how many parts to split a sum of `steps` terms that `programs` programs each take."""
    return max(1, min(steps, _BUSY // programs))


def tile_for(size: int, most: int) -> int:
    """A matrix product needs sides of at least 16."""
    return min(max(triton.next_power_of_2(size), 16), most)


@triton.jit
def program() -> tl.tensor:
    return tl.program_id(0).to(tl.int64)


@triton.jit
def gelu(z: tl.tensor) -> tl.tensor:
    return 0.5 * z * (1 + tl.erf(z * 0.7071067811865476))


@triton.jit
def gelu_slope(z: tl.tensor) -> tl.tensor:
    return 0.5 * (1 + tl.erf(z * 0.7071067811865476)) + z * 0.3989422804014327 * tl.exp(-z * z / 2)
