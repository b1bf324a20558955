"""A direct same-padded 2-D convolution that skips the taps which only meet padding.

Images are channels-last with the longer axis as rows. A tile is several rows of one column, so the
taps of a kernel row that meet the image are one contiguous run of memory.
"""

from numpy.typing import NDArray
from torch import Tensor

from tsfast.kernels.numba_support import (
    TILE_COLUMNS,
    TILE_ROWS,
    add_tile_product,
    in_parallel,
    kernel,
)


def convolve(x: Tensor, weight: Tensor, out: Tensor, threads: int) -> None:
    x, weight, out = _long_axis_first(x, weight, out)
    outputs, inputs, kernel_height, _ = weight.shape
    batch, _, height, width = x.shape
    cells = _padded_cells(x, kernel_height // 2, TILE_ROWS + kernel_height // 2, inputs)
    taps = _zero_taps(weight, inputs)
    for block, part in zip(taps, weight.split(TILE_COLUMNS), strict=True):
        block[..., : len(part)] = part.permute(2, 3, 1, 0)
    result = x.new_zeros(batch, _round_up(height, TILE_ROWS), width, len(taps) * TILE_COLUMNS)
    work = batch * height * width * weight.numel()
    in_parallel(_convolve, cells, taps, result, height, work=work, threads=threads)
    out.copy_(result[:, :height, :, :outputs].permute(0, 3, 1, 2))


def convolve_backward(
    x: Tensor,
    weight: Tensor,
    gradient: Tensor,
    x_gradient: Tensor | None,
    weight_gradient: Tensor | None,
    threads: int,
) -> None:
    if x_gradient is not None:
        convolve(gradient, weight.transpose(0, 1).flip(2, 3), x_gradient, threads)
    if weight_gradient is None:
        return
    x, gradient, weight_gradient = _long_axis_first(x, gradient, weight_gradient)
    inputs = x.shape[1]
    cells = _padded_cells(x, 0, 0, _round_up(inputs, TILE_ROWS))
    taps = _zero_taps(weight_gradient, cells.shape[3])
    gradient_cells = _padded_cells(gradient, 0, 0, len(taps) * TILE_COLUMNS)
    work = x.numel() // inputs * weight.numel()
    in_parallel(_correlate, cells, gradient_cells, taps, work=work, threads=threads)
    for block, part in zip(taps, weight_gradient.split(TILE_COLUMNS), strict=True):
        part.copy_(block[:, :, :inputs, : len(part)].permute(3, 2, 0, 1))


def _long_axis_first(x: Tensor, *others: Tensor) -> list[Tensor]:
    return [t.transpose(2, 3) if x.shape[3] > x.shape[2] else t for t in (x, *others)]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _padded_cells(x: Tensor, above: int, below: int, channels: int) -> Tensor:
    batch, used, height, width = x.shape
    cells = x.new_zeros(batch, above + height + below, width, channels)
    cells[:, above : above + height, :, :used] = x.permute(0, 2, 3, 1)
    return cells


def _zero_taps(weight: Tensor, inputs: int) -> Tensor:
    """[block of outputs, kernel row, kernel column, input, output]"""
    blocks = _round_up(len(weight), TILE_COLUMNS) // TILE_COLUMNS
    return weight.new_zeros(blocks, *weight.shape[2:], inputs, TILE_COLUMNS)


@kernel
def _convolve(x: NDArray, taps: NDArray, out: NDArray, height: int, part: int, parts: int) -> None:
    batch, padded_height, width, inputs = x.shape
    blocks, kernel_height, kernel_width = taps.shape[:3]
    out_height, outputs = out.shape[1], out.shape[3]
    above, left = kernel_height // 2, kernel_width // 2
    for task in range(part, blocks * batch, parts):
        block, sample = divmod(task, batch)
        for h in range(0, height, TILE_ROWS):
            lowest = min(h + TILE_ROWS, height) - 1
            for i in range(max(0, above - lowest), min(kernel_height, height + above - h)):
                for w in range(width):
                    first, end = max(0, left - w), min(kernel_width, width + left - w)
                    out_at = ((sample * out_height + h) * width + w) * outputs
                    x_at = ((sample * padded_height + h + i) * width + w + first - left) * inputs
                    taps_at = ((block * kernel_height + i) * kernel_width + first) * inputs
                    add_tile_product(
                        (out, out_at + block * TILE_COLUMNS, width * outputs),
                        (x, x_at, width * inputs, 1),
                        (taps, taps_at * TILE_COLUMNS, TILE_COLUMNS),
                        (end - first) * inputs,
                    )


@kernel
def _correlate(x: NDArray, gradient: NDArray, taps: NDArray, part: int, parts: int) -> None:
    batch, height, width, inputs = x.shape
    blocks, kernel_height, kernel_width = taps.shape[:3]
    outputs = gradient.shape[3]
    above, left = kernel_height // 2, kernel_width // 2
    for task in range(part, blocks * kernel_height, parts):
        block, i = divmod(task, kernel_height)
        top, bottom = max(0, above - i), min(height, height + above - i)
        for sample in range(batch):
            for w in range(width):
                first, end = max(0, left - w), min(kernel_width, width + left - w)
                x_at = ((sample * height + top + i - above) * width + w - left) * inputs
                gradient_at = ((sample * height + top) * width + w) * outputs
                for row in range(first * inputs, end * inputs, TILE_ROWS):
                    add_tile_product(
                        (taps, (task * kernel_width * inputs + row) * TILE_COLUMNS, TILE_COLUMNS),
                        (x, x_at + row, 1, width * inputs),
                        (gradient, gradient_at + block * TILE_COLUMNS, width * outputs),
                        bottom - top,
                    )
