"""Several data sets as one collection of single series, to pretrain on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsfast.data.panel import Panel
from tsfast.data.statistics import window_statistics
from tsfast.data.windows import Batch, Rows, cut

FEWEST_VALUES = 32

_HELD_OUT_SHARE, _FARTHEST = 0.1, 10.0


@dataclass(frozen=True, eq=False)
class MaskedWindows:
    """Windows of many lengths, padded on the left, with some of their patches hidden.

    Each data set is drawn from in proportion to the root of its size, so that none drowns the rest.
    """

    values: NDArray[np.float64]
    """[row, 1]: every channel of every series, end to end."""
    starts: Rows
    firsts: Rows
    """With `ends`, where each series' windows may end."""
    ends: Rows
    chances: NDArray[np.float64]
    """Of the series, accumulated."""
    length: int
    patch_len: int
    mask_ratio: float
    count: int

    def __len__(self) -> int:
        return self.count

    def batch(self, indices: Rows) -> Batch:
        random, size, patches = (
            np.random.default_rng(indices),
            len(indices),
            self.length // self.patch_len,
        )
        series = self.chances.searchsorted(random.random(size) * self.chances[-1], "right")
        ends = random.integers(self.firsts[series], self.ends[series], endpoint=True)
        # Half are cut short, as the windows of the estimators are.
        lengths = self.length * np.minimum(1, 8.0 ** random.uniform(-1, 1, size))
        starts = np.maximum(
            self.starts[series], ends - np.maximum(lengths, FEWEST_VALUES).astype(int)
        )
        windows = cut(self.values, ends - self.length, self.length, starts, ends)
        level, scale = (each[:, None] for each in window_statistics(windows))
        x = ((windows - level) / scale).clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        hidden = random.random((size, patches)) < self.mask_ratio * 2 / 3
        hidden |= np.roll(hidden, 1, 1) & (
            random.random((size, patches)) < 0.6
        )  # Runs, as gaps have.
        shown = ~hidden.repeat(self.patch_len, 1)[..., None] & ~np.isnan(x)
        present = (ends - starts)[:, None] >= np.arange(self.length, 0, -1)
        return {"x": x, "input_mask": present, "shown": shown}, np.stack(
            [x, shown], 3, dtype=x.dtype
        )


def masked_windows(
    panels: Sequence[Panel], length: int, patch_len: int, mask_ratio: float, counts: tuple[int, int]
) -> list[MaskedWindows]:
    """For training, and for validation, whose windows end in the last tenth of their series."""
    pieces, sizes, chances = [], [], []
    for number, panel in enumerate(panels, 1):
        lengths = np.tile(panel.lengths, len(panel.channels))
        usable = lengths * (lengths >= FEWEST_VALUES + 1)
        if not usable.any():
            raise ValueError(f"data set {number} has no series of over {FEWEST_VALUES} rows")
        pieces.append(panel.values.T.ravel())
        sizes.append(lengths)
        chances.append(usable / usable.sum() ** 0.5)
    lengths = np.concatenate(sizes)
    values, ends = np.concatenate(pieces)[:, None], lengths.cumsum()
    starts = ends - lengths
    splits = np.maximum(
        ends - np.ceil(lengths * _HELD_OUT_SHARE).astype(int), starts + FEWEST_VALUES
    )
    firsts = np.clip(starts + length, None, (starts + FEWEST_VALUES + splits) // 2)
    shared = np.concatenate(chances).cumsum(), length, patch_len, mask_ratio
    return [
        MaskedWindows(values, starts, firsts, splits, *shared, counts[0]),
        MaskedWindows(values, starts, ends, ends, *shared, counts[1]),
    ]
