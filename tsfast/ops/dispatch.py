"""Which back end serves a tensor."""

import os
import shutil
from functools import cache

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tsfast.native.backends import CPU_DEFAULT, available_backends, requested_backend

_OLDEST_TRITON = (3, 6)
_OLDEST_GPU = (8, 0)


def resolve(request: str, x: Tensor, float64: bool = False) -> str:
    """The back end for input `x`: the one requested or, for "auto", the fastest.

    `float64` says that the op's kernels take that dtype too.
    """
    name = (CPU_DEFAULT if x.is_cpu else "triton") if request == "auto" else request
    if name in ("torch", "reference"):
        return name
    obstacle = None
    if x.dtype is torch.float64 and not float64:
        obstacle = "float64: it computes in float32"
    elif forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        obstacle = "forward-mode differentiation or torch.func"
    elif name == "triton":
        obstacle = triton_obstacle(x.device)
    elif not x.is_cpu:
        obstacle = f"a tensor on {x.device}"
    if obstacle and request != "auto":
        raise RuntimeError(f"the {name} back end cannot serve {obstacle}; use torch or the default")
    return "torch" if obstacle else name


def is_for_cpp(x: Tensor, work: int, least: int) -> bool:
    """For a layer that has only a C++ kernel, and elsewhere had better stay in stock calls.

    By default those also serve less `work` than `least`, where a kernel's call costs more than it
    saves, and autocast, whose 16-bit products are faster.
    """
    request = requested_backend()
    if request != "cpp" and not torch.compiler.is_compiling() and work < least:
        return False
    return resolve(request, x) == "cpp" and not torch.is_autocast_enabled("cpu")


def is_small(x: Tensor, least: int) -> bool:
    """Whether the choice is ours, and `x` is on the CPU with fewer than `least` elements."""
    ours = requested_backend() == "auto" and not torch.compiler.is_compiling()
    return ours and x.is_cpu and x.numel() < least


def is_reference() -> bool:
    return requested_backend() == "reference"


def triton_obstacle(device: torch.device) -> str | None:
    return _probe_triton(device)


# As `torch.compiler.assume_constant_result` does, without its second of imports.
triton_obstacle._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _probe_triton(device: torch.device) -> str | None:
    interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    if not interpreted and (device.type != "cuda" or torch.version.hip):
        return f"a tensor on {device}: it needs an NVIDIA GPU"
    if "triton" not in available_backends():
        return "any tensor: Triton is not installed"
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        return f"any tensor: Triton {triton.__version__} is older than 3.6"
    if interpreted:
        return None
    if torch.cuda.get_device_capability(device) < _OLDEST_GPU:
        return f"{torch.cuda.get_device_name(device)}, which is older than sm_80"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "any tensor: Triton needs a C compiler on the PATH"
    return None


def must_stay_on_device(x: Tensor) -> bool:
    """Whether the call is being captured or compiled, and so cannot read values on the host."""
    return torch.compiler.is_compiling() or (x.is_cuda and torch.cuda.is_current_stream_capturing())
