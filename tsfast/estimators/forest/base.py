"""What the forest classifiers share: their inputs, their last forest, and its methods."""

import os
import sys
import warnings
from functools import cache, cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from tsfast.data.labelled import as_labelled, is_long
from tsfast.data.samples import SampleLayout, Samples, as_samples, is_ragged
from tsfast.estimators.forest import sklearn_trees
from tsfast.estimators.forest.growing import Grown, Labels, Options, candidate_count, grow_forest
from tsfast.estimators.saving import SavableEstimator
from tsfast.native.forest import FlatForest, Plan

_COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = [_COUNT, Interval(RealNotInt, 0, None, closed="neither")]
SHARE = [_COUNT, Interval(RealNotInt, 0, 1, closed="right")]

_TREE_OPTIONS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"),
)
_FOREST_OPTIONS = (
    *_TREE_OPTIONS,
    *("n_estimators", "bootstrap", "oob_score", "n_jobs", "random_state", "verbose"),
    *("class_weight", "max_samples"),
)
_INHERITED = {name: RandomForestClassifier._parameter_constraints[name] for name in _FOREST_OPTIONS}
_PLAIN_ATTRIBUTES = (
    "classes_",
    "engine_",
    "n_features_in_",
    "oob_score_",
    "oob_decision_function_",
)


@cache
def _default_threads() -> int:
    """All cores, unless OpenMP's variable says otherwise, as it does in joblib's workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return int(limit) if limit.isdigit() and int(limit) else joblib.cpu_count()


_threads_for = cache(joblib.effective_n_jobs)


class ForestClassifier(ClassifierMixin, SavableEstimator):
    _parameter_constraints: ClassVar[dict[str, list]] = _INHERITED | {
        "max_features": [*_INHERITED["max_features"], StrOptions({"auto"})],
        "engine": [StrOptions({"auto", "cpp", "sklearn"})],
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._refitting():
            series, labels = self._training_set(X, y)
            self._fit_last_forest(self._fit_features(series, labels), labels)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[sample, class], in the order of `classes_`."""
        x, plan = self._forest_input(self._series(X))
        return self._forest.vote(x, plan, self._threads()) / self._forest.trees

    def predict(self, X: Any) -> NDArray:
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def apply(self, X: Any) -> NDArray[np.int64]:
        """[sample, tree]: the leaf that each series ends in."""
        x, plan = self._forest_input(self._series(X))
        return self._forest.apply(x, plan, self._threads())

    def decision_path(self, X: Any) -> tuple[csr_matrix, NDArray[np.int64]]:
        """The nodes that each series visits, [sample, node], and where each tree's nodes start."""
        leaves = self.apply(X)
        return sklearn_trees.decision_paths(self._forest, leaves), self._forest.roots.copy()

    @property
    def estimator_(self) -> DecisionTreeClassifier:
        check_is_fitted(self)
        return DecisionTreeClassifier()

    @cached_property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """The trees as scikit-learn's, built on first access. Prediction does not use them."""
        template = self.estimator_.set_params(**{k: self._options()[k] for k in _TREE_OPTIONS})
        candidates = candidate_count(self._forest.features, template.max_features)
        return sklearn_trees.decision_trees(self._forest, template, candidates)

    @cached_property
    def feature_importances_(self) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._forest.importances()

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _fit_features(self, series: NDArray[np.float64], labels: Labels) -> NDArray[np.float64]:
        """[feature, sample], for the last forest."""
        raise NotImplementedError

    def _forest_input(self, series: NDArray[np.float64]) -> tuple[NDArray[np.float64], Plan]:
        raise NotImplementedError

    def _threads(self) -> int:
        return _default_threads() if self.n_jobs is None else _threads_for(self.n_jobs)

    def _options(self) -> Options:
        options = {name: getattr(self, name) for name in _FOREST_OPTIONS}
        return options | {"max_features": "sqrt"} if self.max_features == "auto" else options

    def _samples(self, X: Any, reset: bool) -> Samples:
        nested = getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1
        if not (nested or is_ragged(X) or (not reset and self._layout.stretches)):
            options = {"dtype": np.float64, "ensure_all_finite": False, "allow_nd": True}
            X = validate_data(self, X, reset=reset, **options)
        return as_samples(X)

    def _series(self, X: Any) -> NDArray[np.float64]:
        """[sample, channel, time]"""
        if "_forest" not in vars(self):
            check_is_fitted(self)
        if type(X) is not np.ndarray and is_long(X):
            X = as_labelled(X, self._channels).samples
        # scikit-learn's validation takes longer than predicting one series.
        plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim > 1 and len(X) > 0
        if plain and X.shape[1] == self.n_features_in_ and not hasattr(self, "feature_names_in_"):
            return self._layout.complete(as_samples(X))
        return self._layout.complete(self._samples(X, reset=False))

    def _training_set(self, X: Any, y: Any) -> tuple[NDArray[np.float64], Labels]:
        self._validate_params()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True")
        self._channels = None
        if is_long(X):
            X, labels, _, self._channels = as_labelled(X)
            y = labels if y is None else y
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        samples, y = self._samples(X, reset=True), column_or_1d(y, warn=True)
        if len(y) != len(samples):
            raise ValueError(f"X has {len(samples)} series, but y has {len(y)} labels")
        check_classification_targets(y)
        self._layout = SampleLayout.fit(samples)
        self.n_features_in_ = self._layout.length
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._layout.complete(samples), Labels(self.classes_, codes.astype(np.int64))

    def _grow(self, values: NDArray[np.float64], labels: Labels, out_of_bag: bool) -> Grown:
        options = self._options() | {"oob_score": out_of_bag}
        grown = grow_forest(values, labels, options, self.engine, self._threads())
        if self.verbose:
            size = f"{grown.forest.trees} trees of {len(grown.forest.left):,} nodes in all"
            print(f"Grew {size} with the {grown.engine} engine", file=sys.stderr)
        if (
            grown.engine == "cpp"
            and grown.out_of_bag is not None
            and not grown.out_of_bag.any(1).all()
        ):
            warnings.warn("some samples were drawn for every tree; use more trees", stacklevel=4)
        return grown

    def _fit_last_forest(self, values: NDArray[np.float64], labels: Labels) -> None:
        forest, out_of_bag, self.engine_ = self._grow(values, labels, bool(self.oob_score))
        self.oob_decision_function_, self.oob_score_ = out_of_bag, None
        if out_of_bag is not None:
            score = self.oob_score if callable(self.oob_score) else accuracy_score
            self.oob_score_ = score(labels.codes, out_of_bag.argmax(1))
        self._forest = forest

    def _fitted_state(self) -> dict[str, Any]:
        names = (*_PLAIN_ATTRIBUTES, "feature_names_in_")
        state = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return state | {
            "channels": self._channels,
            "layout": vars(self._layout),
            "forest": self._forest.__getstate__(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: state[name] for name in _PLAIN_ATTRIBUTES})
        if "feature_names_in_" in state:
            self.feature_names_in_ = state["feature_names_in_"]
        self._channels = state["channels"]
        self._layout = SampleLayout(**state["layout"])
        self._forest = FlatForest.from_state(state["forest"])
        if self.classes_.shape != (self._forest.classes,):
            raise ValueError("its classes do not match its forest")
