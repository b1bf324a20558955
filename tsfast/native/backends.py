"""Which back ends exist, and which one has been asked for."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from tsfast import native

BACKENDS = ("triton", "cpp", "numba", "torch", "reference")
CPU_KERNELS = ("cpp", "numba")

_INSTALLED = {
    "triton": find_spec("triton") is not None,
    "cpp": bool(native.instruction_sets()),
    "numba": find_spec("numba") is not None,
    "torch": True,
    "reference": True,
}
CPU_DEFAULT = next(name for name in (*CPU_KERNELS, "torch") if _INSTALLED[name])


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


def array_backend(what: str) -> str:
    """The back end for NumPy arrays in code that imports no torch: "cpp" or "numba"."""
    name = CPU_DEFAULT if _request.name == "auto" else _request.name
    if name not in CPU_KERNELS:
        raise RuntimeError(f"the {name} back end cannot serve {what}; use cpp or numba")
    return name


@cache
def numba_kernels(name: str) -> ModuleType:
    """A module of Numba kernels, imported late because importing Numba is slow."""
    if not _INSTALLED["cpp"] and requested_backend() == "auto":
        _warn_of_fallback()
    return import_module(f"tsfast.kernels.{name}_numba")


@cache
def triton_kernels(name: str) -> ModuleType:
    return import_module(f"tsfast.kernels.{name}_triton")


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        "tsfast's C++ extension was not built, so it runs on the slower Numba kernels; "
        "reinstall with GCC or Clang on the PATH for full speed",
        RuntimeWarning,
        stacklevel=2,
    )
