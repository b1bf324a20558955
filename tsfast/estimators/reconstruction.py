"""What the Imputer and the AnomalyDetector share: sliding a window over series of any length."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from tsfast.data.gaps import mean_of_known
from tsfast.data.log import counted
from tsfast.data.panel import Panel, as_panel
from tsfast.data.seasons import levels_and_scales
from tsfast.data.windows import Batch, Positions, Rows, cut
from tsfast.estimators.neural import NeuralEstimator

Spoil = Callable[[NDArray[np.float32], np.random.Generator], Batch]

FEWEST_ROWS = 16
_VARIANTS = 64  # Of each training window, each spoilt in its own way.


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of a panel, each centred in float64 and divided by its series' scale."""

    values: NDArray[np.float64]
    scales: NDArray[np.float64]
    positions: Positions
    starts: Rows
    ends: Rows
    length: int

    def cut(self, numbers: Rows) -> tuple[NDArray[np.float32], NDArray, NDArray]:
        """The scaled windows, their centres and their scales."""
        series, first = self.positions.find(numbers)
        windows = cut(self.values, first, self.length, self.starts[series], self.ends[series])
        centres, scales = mean_of_known(windows)[:, None], self.scales[series, None]
        # A channel that was constant in fitting has almost no scale.
        return ((windows - centres) / scales).clip(-1e4, 1e4).astype(np.float32), centres, scales


@dataclass(frozen=True, eq=False)
class SpoiltWindows:
    """Examples whose damage follows from their numbers alone, so that a run can be repeated."""

    windows: Windows
    spoil: Spoil

    def __len__(self) -> int:
        return len(self.windows.positions) * _VARIANTS

    def batch(self, indices: Rows) -> Batch:
        return self.spoil(self.windows.cut(indices // _VARIANTS)[0], np.random.default_rng(indices))


def random_blocks(
    shape: tuple[int, ...], longest: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """One run of steps for each window and channel, most often a short one."""
    count, length, channels = shape
    sizes = np.exp(random.uniform(0, np.log(max(longest, 1.01)), (count, 1, channels)))
    firsts = random.uniform(-sizes / 2, length - sizes / 2)
    steps = np.arange(length)[:, None]
    return (steps >= firsts) & (steps < firsts + sizes)


class Reconstructor(NeuralEstimator):
    _held_out_share: float

    def _split(self, panel: Panel) -> tuple[Windows, Windows]:
        """Windows for training, and of the last rows of each series for validation."""
        longest = int(panel.lengths.max())
        least = max(FEWEST_ROWS, 2 * (self.input_size or 0))
        if longest < least:
            raise ValueError(
                f"the longest series has {counted(longest, 'row')}, but {least} are needed"
            )
        usual = min(96, max(FEWEST_ROWS, int(np.percentile(panel.lengths, 75))) // 2)
        self.input_size_ = length = self.input_size or self._entry().usable_context(
            usual, self._arguments()
        )
        self.channels_, self.step_ = panel.channels, str(panel.step)
        splits = panel.ends - np.ceil(panel.lengths * self._held_out_share).astype(np.int64)
        levels, scales = levels_and_scales(panel.values, panel.starts, panel.ends)
        self.levels_ = mean_of_known(levels)
        if (empty := np.isnan(self.levels_)).any():
            raise ValueError(
                f"column {panel.channels[empty.argmax()]!r} has no value at all; "
                "leave it out with `columns`"
            )
        self.scales_ = np.exp(mean_of_known(np.log(scales) + 0 * levels))

        def windows(starts: Rows, ends: Rows) -> Windows:
            positions = Positions(
                starts, np.maximum(ends - length + 1, np.minimum(starts + 1, ends))
            )
            return Windows(panel.values, scales, positions, starts, ends, length)

        return windows(panel.starts, splits), windows(splits, panel.ends)

    def _sizes(self) -> dict[str, int]:
        return {"seq_len": self.input_size_, "enc_in": len(self.channels_)}

    def _panel(self, data: Any) -> Panel:
        check_is_fitted(self)
        return as_panel(data, self.channels_)

    def _sweep(
        self,
        panel: Panel,
        scales: NDArray[np.float64],
        predict: Callable[[NDArray[np.float32]], NDArray[np.float64]],
        gaps_only: bool = False,
        limits: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]:
        """[row, channel]: the mean of overlapping windows, each weighing most at its middle.

        It is NaN where no window had a value of the channel. `limits` [series, 2, channel] bound
        the level at which a window's output is put back.
        """
        length, stride = self.input_size_, max(1, self.input_size_ // 4)
        lasts = np.maximum(panel.ends - length, panel.starts)
        grid = Positions(panel.starts, lasts + stride, stride)
        series, firsts = grid.find(np.arange(len(grid)))
        firsts = np.minimum(firsts, lasts[series])
        if gaps_only:
            gaps = np.append(0, np.isnan(panel.values).any(1).cumsum())
            wanted = gaps[np.minimum(firsts + length, panel.ends[series])] > gaps[firsts]
            series, firsts = series[wanted], firsts[wanted]
        bounds = panel.starts[series], panel.ends[series], length
        windows = Windows(panel.values, scales[series], Positions(firsts, firsts + 1), *bounds)
        total, weight = np.zeros(panel.values.shape), np.zeros(panel.values.shape)
        taper = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))[:, None]
        anchors = np.full_like(scales, np.nan)  # Sums are taken from these, to keep their digits.
        for batch in self._in_batches(len(firsts), "reconstructing"):
            scaled, centres, own_scales = windows.cut(batch)
            offsets = predict(scaled) * own_scales
            if limits is not None:
                centres = centres.clip(limits[series[batch], :1], limits[series[batch], 1:])
            for own, first, centre, offset in zip(
                series[batch], firsts[batch], centres[:, 0], offsets, strict=True
            ):
                anchors[own] = np.where(np.isnan(anchors[own]), centre, anchors[own])
                rows = slice(first, min(first + length, panel.ends[own]))
                count, known = rows.stop - first, ~np.isnan(centre)
                total[rows] += np.where(known, taper * (offset + (centre - anchors[own])), 0)[
                    :count
                ]
                weight[rows] += (taper * known)[:count]
        return total / np.where(weight > 0, weight, np.nan) + anchors.repeat(panel.lengths, 0)
