"""Window features, by the method of csrc/forest/windows.h."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.kernels.numba_support import in_parallel, inlined, kernel

_WORK_PER_ITEM = 1000  # A step or a window, in multiply-adds.


def window_features(x: Any, plan: NDArray, out: Any, transposed: bool, threads: int) -> None:
    work = len(x) * x.shape[1] * (x.shape[2] + len(plan)) * _WORK_PER_ITEM
    in_parallel(_features, x, plan, out.T if transposed else out, work=work, threads=threads)


def window_features_backward(x: Any, plan: NDArray, gradient: Any, out: Any, threads: int) -> None:
    work = len(x) * (x.shape[1] + len(plan)) * _WORK_PER_ITEM
    in_parallel(_backward, x, plan, gradient, out, work=work, threads=threads)


@inlined
def _reciprocals(length: int) -> NDArray:
    table = np.zeros(length + 1)
    for n in range(1, length + 1):
        table[n] = 1 / n
    return table


@inlined
def _scan(x: NDArray, plan: NDArray, at: int, reciprocal: NDArray, outwards: NDArray) -> tuple:
    """Returns where the pivot's windows end in the plan, and the first and last step they reach."""
    pivot = first = last = plan[at, 0]
    while at < len(plan) and plan[at, 0] == pivot:
        first, last = min(first, plan[at, 1]), max(last, plan[at, 2] - 1)
        at += 1
    anchor = np.float64(x[pivot])
    for t, direction, steps in ((pivot - 1, -1, pivot - first), (pivot, 1, last + 1 - pivot)):
        total = squares = products = 0.0
        for seen in range(steps):
            step = np.uint64(t + direction * seen)  # Unsigned, so that no wrap-around is checked.
            value = x[step] - anchor
            surprise = value - total * reciprocal[seen]
            total += value
            squares += surprise * surprise * (seen * reciprocal[seen + 1])
            products += surprise * (0.5 * seen)
            outwards[step, 0], outwards[step, 1], outwards[step, 2] = total, squares, products
    return at, first, last


@inlined
def _merged(left: tuple, right: tuple, before: int, after: int, per: tuple) -> tuple:
    """`per` holds the reciprocals of `before`, of `after` and of their sum."""
    if before == 0:
        return right
    step, pairs = right[0] * per[1] - left[0] * per[0], float(before) * after
    squares = left[1] + right[1] + step * step * (pairs * per[2])
    return left[0] + right[0], squares, right[2] - left[2] + step * (0.5 * pairs)


@inlined
def _moments(pivot: int, start: int, end: int, reciprocal: NDArray, outwards: NDArray) -> tuple:
    """Has no branch, since one would make Numba count references to the arrays."""
    left = outwards[start, 0], outwards[start, 1], outwards[start, 2]
    right = outwards[end - 1, 0], outwards[end - 1, 1], outwards[end - 1, 2]
    per = reciprocal[pivot - start], reciprocal[end - pivot], reciprocal[end - start]
    return _merged(left, right, pivot - start, end - pivot, per)


@inlined
def _per_time_spread(n: float) -> float:
    return 12 / (n * (n * n - 1)) if n > 1 else 0.0


@kernel
def _features(x: NDArray, plan: NDArray, out: NDArray, part: int, parts: int) -> None:
    rows, channels, length = x.shape
    reciprocal, outwards = _reciprocals(length), np.empty((length, 3))
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        for channel in range(channels):
            series, stop = x[row, channel], 0
            for at in range(len(plan)):
                if at == stop:
                    stop = _scan(series, plan, at, reciprocal, outwards)[0]
                pivot, start, end = plan[at, 0], plan[at, 1], plan[at, 2]
                total, squares, products = _moments(pivot, start, end, reciprocal, outwards)
                column = 3 * (channel * len(plan) + plan[at, 3])
                out[row, column] = series[pivot] + total * reciprocal[end - start]
                out[row, column + 1] = np.sqrt(squares * reciprocal[end - start])
                out[row, column + 2] = products * _per_time_spread(float(end - start))


@kernel
def _backward(
    x: NDArray, plan: NDArray, gradient: NDArray, out: NDArray, part: int, parts: int
) -> None:
    rows, length = x.shape
    reciprocal, found = _reciprocals(length), np.empty(length)
    outwards, ends = np.empty((length, 3)), np.empty((length, 3))
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        series, at = x[row], 0
        found[:] = 0
        while at < len(plan):
            pivot = plan[at, 0]
            stop, first, last = _scan(series, plan, at, reciprocal, outwards)
            ends[first : last + 1] = 0
            for window in range(at, stop):
                start, end, column = plan[window, 1], plan[window, 2], 3 * plan[window, 3]
                total, squares, _ = _moments(pivot, start, end, reciprocal, outwards)
                n = end - start
                per_value = gradient[row, column + 1] / np.sqrt(squares * n) if squares else 0.0
                per_step = gradient[row, column + 2] * _per_time_spread(float(n))
                constant = (gradient[row, column] - per_value * total) * reciprocal[n]
                constant -= per_step * (0.5 * (start + end - 1) - pivot)
                for t in (end - 1, start):
                    ends[t, 0] += constant
                    ends[t, 1] += per_value
                    ends[t, 2] += per_step
                    if start == pivot:
                        break
            for begin, end, direction in ((first, pivot, 1), (last, pivot - 1, -1)):
                constant = per_value = per_step = 0.0
                for t in range(begin, end, direction):
                    constant += ends[t, 0]
                    per_value += ends[t, 1]
                    per_step += ends[t, 2]
                    value = np.float64(series[t]) - series[pivot]
                    found[t] += constant + per_value * value + per_step * (t - pivot)
            at = stop
        for t in range(length):
            out[row, t] = found[t]
