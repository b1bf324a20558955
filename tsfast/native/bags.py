"""The features of the time series bag of features."""

import numpy as np
from numpy.typing import NDArray

from tsfast.native.backends import array_backend
from tsfast.native.forest import FlatForest
from tsfast.native.windows import compute_features, plan_windows


class Bags:
    """`bounds` [subsequence, interval + 1] cuts the series, and `edges` the probabilities."""

    def __init__(self, bounds: NDArray[np.int64], edges: NDArray[np.float64], length: int) -> None:
        # Each subsequence's windows are its intervals, and then all of it.
        starts = np.concatenate([bounds[:, :-1], bounds[:, :1]], 1)
        ends = np.concatenate([bounds[:, 1:], bounds[:, -1:]], 1)
        self.bounds, self.edges = bounds, edges
        self._plan = plan_windows(np.stack([starts.ravel(), ends.ravel()], 1), length)

    def describe(self, series: NDArray[np.float64], threads: int) -> NDArray[np.float64]:
        """[feature, sample * subsequence]: the windows' statistics, then the start and the end."""
        (rows, channels, _), (count, windows) = series.shape, self.bounds.shape
        found = np.empty((channels * count * windows * 3, rows))
        backend = array_backend("a forest")
        compute_features(series, self._plan, found, True, backend, threads)
        out = np.empty((channels * (3 * windows - 1) + 2, rows, count))
        statistics = found.reshape(channels, count, -1, rows)[:, :, :-1]  # No slope for the whole.
        out[:-2].reshape(channels, -1, rows, count)[:] = statistics.transpose(0, 2, 3, 1)
        out[-2], out[-1] = self.bounds[:, 0], self.bounds[:, -1]
        return out.reshape(len(out), -1)

    def histograms(self, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """[feature, sample]: each class's histogram over subsequences, then each class's mean."""
        bins, classes = len(self.edges) - 1, probabilities.shape[1]
        by_sample = probabilities.reshape(-1, len(self.bounds), classes)
        rows = len(by_sample)
        found = np.minimum(self.edges.searchsorted(by_sample, "right") - 1, bins - 1)
        cells = (np.arange(classes) * bins + found) * rows + np.arange(rows)[:, None, None]
        inside = (by_sample >= self.edges[0]) & (by_sample <= self.edges[-1])
        counts = np.bincount(cells[inside], minlength=classes * bins * rows).reshape(-1, rows)
        return np.ascontiguousarray(np.concatenate([counts, by_sample.mean(1).T]))

    def features(
        self, series: NDArray[np.float64], first: FlatForest, threads: int
    ) -> NDArray[np.float64]:
        """[feature, sample], for the second forest."""
        return self.histograms(
            first.vote(self.describe(series, threads), None, threads) / first.trees
        )

    def check_forests(self, first: FlatForest, second: FlatForest, channels: int) -> None:
        described = channels * (3 * self.bounds.shape[1] - 1) + 2
        expected = described, second.classes, len(self.edges) * second.classes
        if (first.features, first.classes, second.features) != expected:
            raise ValueError("its subsequences and bins do not match its forests")
