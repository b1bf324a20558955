"""The time series bag of features of Baydogan et al. (2013), in the variant of pyts."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from tsfast.data.limits import check_memory
from tsfast.estimators.forest.base import POSITIVE, SHARE, ForestClassifier
from tsfast.estimators.forest.growing import Labels, count_of
from tsfast.native.backends import array_backend
from tsfast.native.forest import FlatForest, Plan
from tsfast.native.windows import compute_features, plan_windows


class TSBF(ForestClassifier):
    """One forest classifies random subsequences, and a second the histograms of its probabilities.

    A subsequence has at least `min_subsequence_size` steps, in intervals of at least
    `min_interval_size`; floats are shares of the length. `bins` is the histograms' number of bins,
    or their edges. `X` and the other arguments are as for `TimeSeriesForest`.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = ForestClassifier._parameter_constraints | {
        "min_subsequence_size": SHARE,
        "min_interval_size": SHARE,
        "n_subsequences": [*POSITIVE, StrOptions({"auto"})],
        "bins": [Interval(Integral, 1, None, closed="left"), "array-like"],
    }

    def __init__(
        self,
        n_estimators: int = 500,
        min_subsequence_size: int | float = 0.5,
        min_interval_size: int | float = 0.1,
        n_subsequences: int | float | str = "auto",
        bins: Any = 10,
        criterion: str = "entropy",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        engine: str = "auto",
    ) -> None:
        self._store(locals())

    def _fit_features(self, series: NDArray[np.float64], labels: Labels) -> NDArray[np.float64]:
        if not self.bootstrap:
            raise ValueError("TSBF needs bootstrap=True: it learns from out-of-bag probabilities")
        bins: Any = self.bins
        self._edges = np.arange(bins + 1) / bins if np.ndim(bins) == 0 else np.array(bins, float)
        if self._edges.ndim != 1 or len(self._edges) < 2 or not (np.diff(self._edges) >= 0).all():
            raise ValueError("bins must be a number, or at least two edges in increasing order")
        self._draw_subsequences(*series.shape)
        repeated = Labels(labels.classes, labels.codes.repeat(len(self.interval_indices_)))
        described = self._describe(series)
        self._first, probabilities, _ = self._grow(described, repeated, True)
        assert probabilities is not None
        always_drawn = ~probabilities.any(1)  # Heavy class weights can do that, or few trees.
        if always_drawn.any():
            votes = self._first.vote(described.compress(always_drawn, 1), None, self._threads())
            probabilities[always_drawn] = votes / self._first.trees
        return self._histograms(probabilities)

    def _draw_subsequences(self, rows: int, channels: int, length: int) -> None:
        least = self.min_subsequence_size_ = count_of(self.min_subsequence_size, length)
        interval = count_of(self.min_interval_size, length)
        if not interval <= least <= length:
            raise ValueError(
                f"min_interval_size ({interval}) must be at most min_subsequence_size ({least}), "
                f"and that at most the series' length ({length})"
            )
        intervals = least // interval
        count = max(1, length // interval - intervals)
        if self.n_subsequences != "auto":
            count = count_of(self.n_subsequences, length)
        size = 20 * rows * count * channels * (3 * intervals + 4)
        check_memory(size, f"{rows:,} x {count:,} subsequences", "lower n_subsequences")
        random, shortest = check_random_state(self.random_state), intervals * interval
        starts = random.randint(0, length - shortest + 1, count)
        ends = random.randint(starts + shortest, length + 1)
        self._set_intervals(np.linspace(starts, ends, intervals + 1, axis=1).astype(np.int64))

    def _set_intervals(self, bounds: NDArray[np.int64]) -> None:
        """Each subsequence's windows are its intervals, and then all of it."""
        starts = np.concatenate([bounds[:, :-1], bounds[:, :1]], 1)
        ends = np.concatenate([bounds[:, 1:], bounds[:, -1:]], 1)
        windows = np.stack([starts.ravel(), ends.ravel()], 1)
        self.interval_indices_, self._plan = bounds, plan_windows(windows, self._layout.length)

    def _describe(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        """[feature, sample * subsequence]: the windows' statistics, then the start and the end."""
        (rows, channels, _), (count, windows) = series.shape, self.interval_indices_.shape
        found = np.empty((channels * count * windows * 3, rows))
        backend = array_backend("a forest")
        compute_features(series, self._plan, found, True, backend, self._threads())
        out = np.empty((channels * (3 * windows - 1) + 2, rows, count))
        statistics = found.reshape(channels, count, -1, rows)[:, :, :-1]  # No slope for the whole.
        out[:-2].reshape(channels, -1, rows, count)[:] = statistics.transpose(0, 2, 3, 1)
        out[-2], out[-1] = self.interval_indices_[:, 0], self.interval_indices_[:, -1]
        return out.reshape(len(out), -1)

    def _histograms(self, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """[feature, sample]: each class's histogram over subsequences, then each class's mean."""
        bins, classes = len(self._edges) - 1, probabilities.shape[1]
        by_sample = probabilities.reshape(-1, len(self.interval_indices_), classes)
        rows = len(by_sample)
        found = np.minimum(self._edges.searchsorted(by_sample, "right") - 1, bins - 1)
        cells = (np.arange(classes) * bins + found) * rows + np.arange(rows)[:, None, None]
        inside = (by_sample >= self._edges[0]) & (by_sample <= self._edges[-1])
        counts = np.bincount(cells[inside], minlength=classes * bins * rows).reshape(-1, rows)
        return np.ascontiguousarray(np.concatenate([counts, by_sample.mean(1).T]))

    def _forest_input(self, series: NDArray[np.float64]) -> tuple[NDArray[np.float64], Plan]:
        votes = self._first.vote(self._describe(series), None, self._threads())
        return self._histograms(votes / self._first.trees), None

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {
            "interval_indices_": self.interval_indices_,
            "min_subsequence_size_": self.min_subsequence_size_,
            "edges": self._edges,
            "first": self._first.__getstate__(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._set_intervals(state["interval_indices_"])
        self.min_subsequence_size_, self._edges = state["min_subsequence_size_"], state["edges"]
        self._first = FlatForest.from_state(state["first"])
        described = len(self._layout.levels) * (3 * self.interval_indices_.shape[1] - 1) + 2
        expected = described, len(self.classes_), len(self._edges) * len(self.classes_)
        if (self._first.features, self._first.classes, self._forest.features) != expected:
            raise ValueError("its subsequences and bins do not match its forests")
