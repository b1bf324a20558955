"""Window features from a binary tree of mergeable moments, in float64.

A tree is [node, 4, row], level after level. A node covers 2^level steps and holds its first value,
its mean less that, its squared deviations, and its deviations' products with time's. A window
merges at most two nodes of each level, all inside it, so other values cost it no precision. The
CPU's scans would be serial here.
"""

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import launch, pieces, program

_CELLS = tl.constexpr(256)
_MOST_DOUBLES = 1 << 25


def window_features(x: Tensor, windows: Tensor, out: Tensor) -> None:
    for some in _stretches(x, 8 * x.shape[1]):
        tree = _tree(x[some])
        sizes = len(windows), tree.shape[2], x.shape[1], x.shape[1].bit_length()
        launch(_features, _programs(len(windows), tree), tree, windows, out[some], *sizes)


def window_features_backward(x: Tensor, windows: Tensor, gradient: Tensor, out: Tensor) -> None:
    """A window's gradient is a line in value and time, which it leaves at each of its nodes."""
    length, levels, count = x.shape[1], x.shape[1].bit_length(), len(windows)
    nodes = windows.new_empty(2 * levels * count)
    for some in _stretches(x, 14 * length + 3 * len(nodes)):
        tree = _tree(x[some])
        rows = tree.shape[2]
        lines, sizes = tree.new_empty((len(nodes), 3, rows)), (rows, length, levels)
        arguments = tree, windows, gradient[some], nodes, lines, count
        launch(_lines, _programs(count, tree), *arguments, *sizes)
        # torch's sum is atomic, or in a fixed order where determinism is asked for.
        sums = tree.new_zeros((len(tree), 3, rows)).index_add_(0, nodes, lines)
        launch(_evaluate_lines, _programs(length, tree), tree, sums, out[some], *sizes)


def _stretches(x: Tensor, doubles_per_row: int) -> Iterator[slice]:
    step = max(1, _MOST_DOUBLES // doubles_per_row)
    return (slice(first, first + step) for first in range(0, len(x), step))


def _programs(count: int, tree: Tensor) -> int:
    return pieces(count * tree.shape[2], _CELLS.value)


def _tree(x: Tensor) -> Tensor:
    rows, count = x.shape
    tree, start = x.new_zeros((2 * count, 4, rows), dtype=torch.float64), 0
    tree[:count, 0] = x.T
    for level in range(count.bit_length() - 1):
        launch(_join, _programs(count // 2, tree), tree, start, count, rows, level)
        start, count = start + count, count // 2
    return tree


@triton.jit
def _cell(count: tl.tensor, rows: tl.tensor) -> tuple:
    cell = program() * _CELLS + tl.arange(0, _CELLS)
    return cell // rows, cell % rows, cell // rows < count


@triton.jit
def _node(
    tree: tl.tensor, node: tl.tensor, row: tl.tensor, rows: tl.tensor, mask: tl.tensor
) -> tuple:
    at = tree + 4 * node * rows + row
    anchor, mean = tl.load(at, mask, 0.0), tl.load(at + rows, mask, 0.0)
    return (
        anchor,
        mean,
        tl.load(at + rows + rows, mask, 0.0),
        tl.load(at + rows + rows + rows, mask, 0.0),
    )


@triton.jit(do_not_specialize=["start", "count", "level"])
def _join(
    tree: tl.tensor, start: tl.tensor, count: tl.tensor, rows: tl.tensor, level: tl.tensor
) -> None:
    i, row, exists = _cell(count // 2, rows)
    anchor, mean, squares, products = _node(tree, start + 2 * i, row, rows, exists)
    right = _node(tree, start + 2 * i + 1, row, rows, exists)
    step, size = (
        right[0] - anchor + right[1] - mean,
        (tl.full((), 1, tl.int64) << level).to(tl.float64),
    )
    at = tree + 4 * (i + start + count) * rows + row
    tl.store(at, anchor, exists)
    tl.store(at + rows, mean + step / 2, exists)
    tl.store(at + rows + rows, squares + right[2] + step * step * (size / 2), exists)
    tl.store(at + rows + rows + rows, products + right[3] + step * (size * size / 2), exists)


@triton.jit
def _piece(start: tl.tensor, end: tl.tensor, level: tl.tensor, RIGHT: tl.constexpr) -> tuple:
    """Where a window's left or right node of a level is in that level, and whether it has one."""
    low, high = -(-start >> level), end >> level
    if RIGHT:
        return high - 1, (low < high) & (high % 2 == 1)
    else:
        return low, (low < high) & (low % 2 == 1)


@triton.jit
def _window(
    tree: tl.tensor,
    windows: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    levels: tl.tensor,
) -> tuple:
    """Windows that are out of range are taken as empty, and give NaN."""
    number, row, exists = _cell(count, rows)
    start, end = (
        tl.load(windows + 2 * number, exists, 0),
        tl.load(windows + 2 * number + 1, exists, 0),
    )
    valid = (start >= 0) & (start < end) & (end <= length)
    start, end = tl.where(valid, start, 0), tl.where(valid, end, 0)
    anchor = tl.load(tree + 4 * start * rows + row, valid, float("nan"))
    n = tl.zeros((_CELLS,), tl.float64)
    mean, centre, squares, products, offset = n, n, n, n, tl.zeros((), tl.int64)
    for level in range(levels):
        size = (tl.full((), 1, tl.int64) << level).to(tl.float64)
        for side in tl.static_range(2):
            i, used = _piece(start, end, level, side)
            node = _node(tree, offset + i, row, rows, used)
            step = tl.where(used, node[0] - anchor + node[1] - mean, 0.0)
            lag = ((i << level) - start).to(tl.float64) + (size - 1) / 2 - centre
            share = tl.where(used, size / (n + size), 0.0)
            squares += node[2] + step * step * (n * share)
            products += node[3] + step * lag * (n * share)
            mean, centre, n = (
                mean + step * share,
                centre + lag * share,
                n + tl.where(used, size, 0.0),
            )
        offset += length >> level
    slope_weight = tl.where(n > 1, 12 / tl.maximum(n * (n * n - 1), 1.0), 0.0)
    return start, end, n, anchor, mean, squares, products, slope_weight


@triton.jit(do_not_specialize=["levels"])
def _features(
    tree: tl.tensor,
    windows: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    levels: tl.tensor,
) -> None:
    number, row, exists = _cell(count, rows)
    _, _, n, anchor, mean, squares, products, slope_weight = _window(
        tree, windows, count, rows, length, levels
    )
    at, poison = out + 3 * (row * count + number), (anchor + mean) * 0
    tl.store(at, _narrowed(anchor + mean, out), exists)
    tl.store(at + 1, _narrowed(tl.sqrt(squares / tl.maximum(n, 1.0)) + poison, out), exists)
    tl.store(at + 2, _narrowed(products * slope_weight + poison, out), exists)


@triton.jit
def _narrowed(value: tl.tensor, out: tl.tensor) -> tl.tensor:
    """The 16-bit types are only reached through float32."""
    return value if out.dtype.element_ty == tl.float64 else value.to(tl.float32)


@triton.jit
def _widened(at: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return _narrowed(tl.load(at, mask, 0.0), at).to(tl.float64)


@triton.jit(do_not_specialize=["levels"])
def _lines(
    tree: tl.tensor,
    windows: tl.tensor,
    gradient: tl.tensor,
    nodes: tl.tensor,
    lines: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    levels: tl.tensor,
) -> None:
    number, row, exists = _cell(count, rows)
    start, end, n, anchor, mean, squares, _, slope_weight = _window(
        tree, windows, count, rows, length, levels
    )
    given, flat = gradient + 3 * (row * count + number), squares == 0
    per_value = tl.where(
        flat, 0.0, _widened(given + 1, exists) / tl.sqrt(tl.where(flat, 1.0, squares * n))
    )
    per_step = _widened(given + 2, exists) * slope_weight
    constant, offset = _widened(given, exists) / tl.maximum(n, 1.0), tl.zeros((), tl.int64)
    for level in range(levels):
        for side in tl.static_range(2):
            i, used = _piece(start, end, level, side)
            rise = tl.load(tree + 4 * (offset + i) * rows + row, used, 0.0) - anchor - mean
            lag = (2 * (i << level) - (start + end - 1)).to(tl.float64) / 2
            slot = (number * levels + level) * 2 + side
            # An unused slot adds zeros, to a node of its own so that they do not all collide.
            tl.store(nodes + slot, tl.where(used, offset + i, slot % length), exists & (row == 0))
            at = lines + 3 * slot * rows + row
            tl.store(at, tl.where(used, constant + per_value * rise + per_step * lag, 0.0), exists)
            tl.store(at + rows, tl.where(used, per_value, 0.0), exists)
            tl.store(at + rows + rows, tl.where(used, per_step, 0.0), exists)
        offset += length >> level


@triton.jit(do_not_specialize=["levels"])
def _evaluate_lines(
    tree: tl.tensor,
    sums: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    levels: tl.tensor,
) -> None:
    t, row, exists = _cell(length, rows)
    value = tl.load(tree + 4 * t * rows + row, exists, 0.0)
    total, offset = tl.zeros((_CELLS,), tl.float64), tl.zeros((), tl.int64)
    for level in range(levels):
        node, covered = offset + (t >> level), exists & (t >> level < length >> level)
        line = sums + 3 * node * rows + row
        rise = value - tl.load(tree + 4 * node * rows + row, covered, 0.0)
        lag = (t - (t >> level << level)).to(tl.float64)
        per_value = tl.load(line + rows, covered, 0.0)
        total += tl.load(line, covered, 0.0) + tl.load(line + rows + rows, covered, 0.0) * lag
        total += tl.where(per_value == 0, 0.0, per_value * rise)
        offset += length >> level
    tl.store(out + row * length + t, _narrowed(total, out), exists)
