"""The transposition behind `fold` and `unfold`."""

from numpy.typing import NDArray

from tsfast.kernels.numba_support import kernel

_STRIP = 16  # Rows read together: a cache line of each row written.


@kernel
def transpose_resize(x: NDArray, out: NDArray) -> None:
    rows, columns = min(x.shape[1], out.shape[2]), min(x.shape[2], out.shape[1])
    for sample in range(len(x)):
        out[sample, columns:] = 0
        out[sample, :, rows:] = 0
        for first in range(0, rows, _STRIP):
            for j in range(columns):
                for i in range(first, min(first + _STRIP, rows)):
                    out[sample, j, i] = x[sample, i, j]
