"""Loads the C++ extension for the best instruction set. Imports no torch.

The kernels take C-contiguous NumPy arrays or CPU tensors, write into outputs that the caller
allocates, and take a thread count as their last argument.
"""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_PORTABLE = ("baseline", "neon")


@cache
def instruction_sets() -> tuple[str, ...]:
    """Those that were built and that this processor runs, best first; none without a compiler."""
    for name in filter(_is_built, _PORTABLE):
        return tuple(filter(_is_built, _load(name).instruction_sets()))
    return ()


@cache
def instruction_set() -> str:
    """The one in use: the best, or the one that TSFAST_ISA names."""
    available = instruction_sets()
    if not available:
        raise RuntimeError(
            "tsfast's C++ extension was not built; reinstall with GCC or Clang on the PATH"
        )
    name = os.environ.get("TSFAST_ISA") or available[0]
    if name not in available:
        raise ValueError(f"TSFAST_ISA is {name!r}, but this machine runs {', '.join(available)}")
    return name


@cache
def kernels() -> ModuleType:
    return _load(instruction_set())


def _is_built(name: str) -> bool:
    return find_spec(f"{__name__}._{name}") is not None


def _load(name: str) -> ModuleType:
    try:
        return import_module(f"{__name__}._{name}")
    except ImportError as error:
        if "libgomp" not in str(error):
            raise
        raise ImportError(
            "tsfast's extension needs the system's OpenMP library, libgomp1 on Debian "
            f"and libgomp on Fedora ({error})"
        ) from error
