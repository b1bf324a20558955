"""The time series forest of Deng et al. (2013), in the variant of pyts."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from tsfast.data.limits import check_memory
from tsfast.estimators.forest.base import POSITIVE, SHARE, ForestClassifier
from tsfast.estimators.forest.growing import Labels, count_of
from tsfast.native.backends import array_backend
from tsfast.native.forest import Plan
from tsfast.native.windows import STATISTICS, compute_features, plan_windows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TimeSeriesForest(ForestClassifier):
    """A random forest on the mean, deviation and slope of random windows.

    `X` is [sample, time], [sample, time, channel], or a list of series of any lengths, with NaN for
    missing values. A float `n_windows` or `min_window_size` is a share of the length. `engine` is
    "auto", "cpp", or "sklearn" to reproduce pyts. The other arguments are those of scikit-learn's
    `RandomForestClassifier`, except that `n_jobs=None` uses every core.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = ForestClassifier._parameter_constraints | {
        "n_windows": POSITIVE,
        "min_window_size": SHARE,
    }

    def __init__(
        self,
        n_estimators: int = 500,
        n_windows: int | float = 1.0,
        min_window_size: int | float = 1,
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
        rows, channels, length = series.shape
        count, shortest = count_of(self.n_windows, length), count_of(self.min_window_size, length)
        if shortest > length:
            raise ValueError(f"min_window_size is {shortest}, but the series have {length} steps")
        features = len(STATISTICS) * channels * count
        check_memory(12 * rows * features, f"{rows:,} x {features:,} features", "lower n_windows")
        random = check_random_state(self.random_state)
        starts = random.randint(0, length - shortest + 1, count)
        self._set_windows(np.stack([starts, random.randint(starts + shortest, length + 1)], 1))
        values = np.empty((features, rows))
        backend = array_backend("a forest")
        compute_features(series, self._plan, values, True, backend, self._threads())
        return values

    def importance_over_time(self) -> NDArray[np.float64]:
        """[time, channel, statistic], each feature's importance spread over its window.

        The statistics are the mean, the deviation and the slope. The whole sums to 1.
        """
        by_window = self.feature_importances_.reshape(-1, len(self.indices_), len(STATISTICS))
        starts, ends = self.indices_.T
        per_step = by_window.transpose(1, 0, 2) / (ends - starts)[:, None, None]
        changes = np.zeros((self.n_features_in_ + 1, *per_step.shape[1:]))
        np.add.at(changes, starts, per_step)
        np.subtract.at(changes, ends, per_step)
        return np.maximum(changes[:-1].cumsum(0), 0)

    def plot(self, X: Any = None, y: Any = None) -> "Figure":
        """Importance over time, under each class's mean of `X` if given. Needs matplotlib.

        Without `y`, the series are grouped by their predicted class.
        """
        from tsfast.estimators.plots import plot_importance

        means = {}
        if X is not None:
            series, labels = self._series(X), self.predict(X) if y is None else np.asarray(y)
            means = {label: series[labels == label].mean(0) for label in np.unique(labels)}
        return plot_importance(self.importance_over_time(), STATISTICS, means)

    def _set_windows(self, windows: NDArray[np.int64]) -> None:
        self.indices_, self._plan = windows, plan_windows(windows, self._layout.length)

    def _forest_input(self, series: NDArray[np.float64]) -> tuple[NDArray[np.float64], Plan]:
        return series, self._plan

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"indices_": self.indices_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._set_windows(state["indices_"])
        if self._forest.features != len(STATISTICS) * len(self._layout.levels) * len(self._plan):
            raise ValueError("its windows do not match its forest")
