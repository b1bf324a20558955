"""What the Numba kernels share: compilation, threads and a register-blocked matrix tile."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba.core import cgutils
from numba.extending import intrinsic

TILE_ROWS = 8
TILE_COLUMNS = 16 if get_host_cpu_features().get("avx512f") else 8

# Starting threads costs about as much as this many multiply-adds.
_SERIAL_WORK = 20_000_000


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


def in_parallel(run: Callable[..., None], *arguments: Any, work: int, threads: int) -> None:
    """Calls `run(*arguments, part, parts)` for each part of the work."""
    parts = min(threads, 1 + work // _SERIAL_WORK)
    if parts == 1:
        return run(*arguments, 0, 1)
    with ThreadPoolExecutor(parts - 1) as pool:
        others = [pool.submit(run, *arguments, part, parts) for part in range(1, parts)]
        run(*arguments, 0, parts)
        for other in others:
            other.result()


@intrinsic
def add_tile_product(typing: Any, c: Any, a: Any, b: Any, depth: Any) -> Any:
    """c[i, :] += sum over k < depth of a[i, k] * b[k, :], for one tile held in registers.

    `c` and `b` are (array, offset, row stride) and `a` is (array, offset, row stride, k stride), in
    floats. Written in LLVM vectors, because the loop vectoriser does not block for registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        index = context.get_value_type(numba.intp)

        def addresses(position: int, pointee: Any) -> Callable[..., Any]:
            array, offset, *strides = cgutils.unpack_tuple(builder, arguments[position])
            data = context.make_array(signature.args[position][0])(context, builder, array).data

            def at(*steps: Any) -> Any:
                total = offset
                for step, stride in zip(steps, strides, strict=True):
                    total = builder.add(total, builder.mul(step, stride))
                return builder.bitcast(builder.gep(data, [total]), pointee.as_pointer())

            return at

        c_at, a_at, b_at = addresses(0, vector), addresses(1, ir.FloatType()), addresses(2, vector)
        rows = [index(i) for i in range(TILE_ROWS)]
        totals = [cgutils.alloca_once_value(builder, builder.load(c_at(i), align=4)) for i in rows]
        first_lane = ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)
        with cgutils.for_range(builder, arguments[3]) as loop:
            right = builder.load(b_at(loop.index), align=4)
            for i, total in zip(rows, totals, strict=True):
                left = builder.insert_element(
                    vector(None), builder.load(a_at(i, loop.index)), rows[0]
                )
                left = builder.shuffle_vector(left, left, first_lane)
                product = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in zip(rows, totals, strict=True):
            builder.store(builder.load(total), c_at(i), align=4)

    return numba.void(c, a, b, numba.intp), generate
