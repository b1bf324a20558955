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
from tsfast.native.bags import Bags
from tsfast.native.forest import FlatForest, Plan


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
        edges = np.arange(bins + 1) / bins if np.ndim(bins) == 0 else np.array(bins, float)
        if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) >= 0).all():
            raise ValueError("bins must be a number, or at least two edges in increasing order")
        self._draw_subsequences(*series.shape)
        self._bags = Bags(self.interval_indices_, edges, self._layout.length)
        repeated = Labels(labels.classes, labels.codes.repeat(len(self.interval_indices_)))
        described = self._bags.describe(series, self._threads())
        self._first, probabilities, _ = self._grow(described, repeated, True)
        assert probabilities is not None
        always_drawn = ~probabilities.any(1)  # Heavy class weights can do that, or few trees.
        if always_drawn.any():
            votes = self._first.vote(described.compress(always_drawn, 1), None, self._threads())
            probabilities[always_drawn] = votes / self._first.trees
        return self._bags.histograms(probabilities)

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
        self.interval_indices_ = np.linspace(starts, ends, intervals + 1, axis=1).astype(np.int64)

    def _forest_input(self, series: NDArray[np.float64]) -> tuple[NDArray[np.float64], Plan]:
        return self._bags.features(series, self._first, self._threads()), None

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {
            "interval_indices_": self.interval_indices_,
            "min_subsequence_size_": self.min_subsequence_size_,
            "edges": self._bags.edges,
            "first": self._first.__getstate__(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.interval_indices_ = state["interval_indices_"]
        self.min_subsequence_size_ = state["min_subsequence_size_"]
        self._bags = Bags(self.interval_indices_, state["edges"], self._layout.length)
        self._first = FlatForest.from_state(state["first"])
        self._bags.check_forests(self._first, self._forest, len(self._layout.levels))
