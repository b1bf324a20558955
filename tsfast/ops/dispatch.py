"""Which back end serves a tensor."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tsfast.native.backends import CPU_DEFAULT, CPU_KERNELS


def resolve(request: str, x: Tensor, float64: bool = False) -> str:
    """The back end for input `x`: the one requested or, for "auto", the fastest.

    `float64` says that the op's kernels take that dtype too.
    """
    obstacle = None
    if not x.is_cpu or (x.dtype is torch.float64 and not float64):
        obstacle = f"{x.dtype} on {x.device}: it computes in float32 on the CPU"
    elif forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        obstacle = "forward-mode differentiation or torch.func"
    if request == "auto":
        return "torch" if obstacle else CPU_DEFAULT
    if obstacle and request in CPU_KERNELS:
        raise RuntimeError(
            f"the {request} back end cannot serve {obstacle}; use torch or the default"
        )
    return request
