"""What the Numba kernels share: compilation, threads and register-blocked products."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba.core import cgutils
from numba.extending import intrinsic

TILE_ROWS = 8
TILE_COLUMNS = 16 if get_host_cpu_features().get("avx512f") else 8
SLIDING_OUTPUTS = 6 * TILE_COLUMNS

# Handing work to a thread costs about as much as this many multiply-adds.
_SERIAL_WORK = 10_000_000

# torch's OpenMP threads spin between its ops, so threads of our own would have to share their
# cores. Where that runtime is GNU's the work goes to them instead, except after a fork.
_open_team = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if sys.platform == "linux" else None
_TeamTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_PROCESS = os.getpid()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `function` on first use, to take CPU tensors in place of arrays.

    Kernels are serial and release the GIL: Numba's own threads would overwrite torch's thread count
    and kill forked children.
    """
    compiled = numba.njit(function, cache=True, nogil=True, error_model="numpy")

    @functools.wraps(function)
    def call(*arguments: Any) -> None:
        # DLPack, since Tensor.numpy() would freeze the storage of the caller's tensors.
        compiled(*[np.from_dlpack(a.detach()) if hasattr(a, "detach") else a for a in arguments])

    return call


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of several kernels."""
    return numba.njit(function, inline="always", error_model="numpy")


def in_parallel(run: Callable[..., None], *arguments: Any, work: int, threads: int) -> None:
    """Calls `run(*arguments, part, parts)` for each part of the work."""
    parts = min(threads, 1 + work // _SERIAL_WORK)
    if parts == 1:
        return run(*arguments, 0, 1)
    pending, errors = iter(range(parts)), []

    def take_parts(_: object = None) -> None:
        try:
            for part in pending:
                run(*arguments, part, parts)
        except BaseException as error:  # It cannot cross OpenMP's frames, so it is raised below.
            errors.append(error)

    if _open_team is not None and os.getpid() == _PROCESS:
        _open_team(_TeamTask(take_parts), None, threads, 0)
    else:
        with ThreadPoolExecutor(parts) as pool:
            pool.map(take_parts, range(parts))
    if errors:
        raise errors[0]


_VECTOR = ir.VectorType(ir.FloatType(), TILE_COLUMNS)


def _accumulate(builder: Any, depth: Any, sums: list[Any], factors: Callable[..., Any]) -> None:
    """Emits: for k < depth, sums[i] += scalar * vector, whose addresses are factors(i, k).

    Written in LLVM vectors, because the loop vectoriser does not block for registers.
    """

    def load(address: Any) -> Any:
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    totals = [cgutils.alloca_once_value(builder, load(address)) for address in sums]
    first_lane = ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)
    with cgutils.for_range(builder, depth) as loop:
        for i, total in enumerate(totals):
            scalar, vector = factors(i, loop.index)
            left = builder.insert_element(_VECTOR(None), builder.load(scalar), depth.type(0))
            left = builder.shuffle_vector(left, left, first_lane)
            product = builder.fmul(left, load(vector), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for address, total in zip(sums, totals, strict=True):
        builder.store(builder.load(total), builder.bitcast(address, _VECTOR.as_pointer()), align=4)


def _addressing(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Callable]:
    """For each argument (array, offset, *strides), a function from indices to an address.

    An index without a stride counts floats.
    """

    def of(kind: Any, argument: Any) -> Callable:
        array, offset, *strides = cgutils.unpack_tuple(builder, argument)
        data = context.make_array(kind[0])(context, builder, array).data

        def at(*indices: Any) -> Any:
            total = offset
            for index, stride in zip_longest(indices, strides, fillvalue=offset.type(1)):
                index = offset.type(index) if isinstance(index, int) else index
                total = builder.add(total, builder.mul(index, stride))
            return builder.gep(data, [total])

        return at

    return [of(*pair) for pair in zip(signature.args[:3], arguments[:3], strict=True)]


@intrinsic
def add_tile_product(typing: Any, c: Any, a: Any, b: Any, depth: Any) -> Any:
    """c[i, :] += sum over k < depth of a[i, k] * b[k, :], for one tile.

    `c` and `b` are (array, offset, row stride) and `a` is (array, offset, row stride, k stride).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c_at, a_at, b_at = _addressing(context, builder, signature, arguments)
        sums = [c_at(i) for i in range(TILE_ROWS)]
        _accumulate(builder, arguments[3], sums, lambda i, k: (a_at(i, k), b_at(k)))

    return numba.void(c, a, b, numba.intp), generate


@intrinsic
def add_sliding_product(typing: Any, out: Any, taps: Any, x: Any, size: Any) -> Any:
    """out[n] += sum over k < size of taps[k] * x[n + k], for SLIDING_OUTPUTS values of n.

    Each array is (array, offset).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out_at, taps_at, x_at = _addressing(context, builder, signature, arguments)
        starts = range(0, SLIDING_OUTPUTS, TILE_COLUMNS)
        sums = [out_at(n) for n in starts]
        _accumulate(builder, arguments[3], sums, lambda i, k: (taps_at(k), x_at(starts[i], k)))

    return numba.void(out, taps, x, numba.intp), generate
