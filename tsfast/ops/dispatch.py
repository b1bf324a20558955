"""Which back end serves a call."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tsfast import native

BACKENDS = ("cpp", "numba", "torch", "reference")

_INSTALLED = {
    "cpp": bool(native.instruction_sets()),
    "numba": find_spec("numba") is not None,
    "torch": True,
    "reference": True,
}
_CPU_DEFAULT = next(name for name in BACKENDS if _INSTALLED[name])


def available_backends() -> list[str]:
    return [name for name in BACKENDS if _INSTALLED[name]]


def _checked(name: str) -> str:
    if name != "auto" and name not in BACKENDS:
        raise ValueError(f"unknown back end {name!r}; choose auto, {', '.join(BACKENDS)}")
    if name != "auto" and not _INSTALLED[name]:
        cause = "the extension was not built" if name == "cpp" else f"{name} is not installed"
        raise RuntimeError(f"the {name} back end is not available: {cause}")
    return name


_FROM_ENVIRONMENT = _checked(os.environ.get("TSFAST_BACKEND") or "auto")


class _Request(threading.local):
    def __init__(self) -> None:
        self.name = _FROM_ENVIRONMENT


_request = _Request()


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Serve this thread's ops from one back end. One that cannot serve a call raises an error."""
    previous, _request.name = _request.name, _checked(name)
    try:
        yield
    finally:
        _request.name = previous


def requested_backend() -> str:
    return _request.name


def resolve(request: str, x: Tensor) -> str:
    """The back end for input `x`: the one requested or, for "auto", the fastest."""
    obstacle = None
    if not x.is_cpu or x.dtype is torch.float64:
        obstacle = f"{x.dtype} on {x.device}: it computes in float32 on the CPU"
    elif forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        obstacle = "forward-mode differentiation or torch.func"
    if request == "auto":
        return "torch" if obstacle else _CPU_DEFAULT
    if obstacle and request in ("cpp", "numba"):
        raise RuntimeError(
            f"the {request} back end cannot serve {obstacle}; use torch or the default"
        )
    return request


@cache
def numba_kernels(name: str) -> ModuleType:
    """A module of Numba kernels, imported late because importing Numba is slow."""
    if not _INSTALLED["cpp"] and requested_backend() == "auto":
        _warn_of_fallback()
    return import_module(f"tsfast.kernels.{name}_numba")


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        "tsfast's C++ extension was not built, so it runs on the slower Numba kernels; "
        "reinstall with GCC or Clang on the PATH for full speed",
        RuntimeWarning,
        stacklevel=2,
    )
