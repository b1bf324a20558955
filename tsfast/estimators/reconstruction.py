"""What the Imputer and the AnomalyDetector share: learning from spoilt windows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from tsfast.data.gaps import mean_of_known
from tsfast.data.log import counted
from tsfast.data.panel import Panel, as_panel
from tsfast.data.statistics import levels_and_scales
from tsfast.data.sweeps import Sweep, Windows
from tsfast.data.windows import Batch, Positions, Rows
from tsfast.estimators.neural import NeuralEstimator
from tsfast.training import Runner

Spoil = Callable[[NDArray[np.float32], np.random.Generator], Batch]

FEWEST_ROWS = 16
_VARIANTS = 64  # Of each training window, each spoilt in its own way.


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
        half = max(FEWEST_ROWS, int(np.percentile(panel.lengths, 75))) // 2
        usual = min(self._longest_window(len(panel.channels)), half)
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

    def _longest_window(self, channels: int) -> int:
        return 96

    def _model_arguments(self) -> dict[str, Any]:
        return {"seq_len": self.input_size_, "enc_in": len(self.channels_)} | self._arguments()

    def _panel(self, data: Any) -> Panel:
        check_is_fitted(self)
        return as_panel(data, self.channels_)

    def _sweep(self) -> Sweep:
        runner = Runner(self.model_)
        return Sweep(
            self.input_size_,
            runner.predict,
            lambda count: self._in_batches(count, "reconstructing"),
        )
