"""From features and labels to a flat forest, by our trainer or scikit-learn's."""

import math
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight

from tsfast import native
from tsfast.estimators.forest.sklearn_trees import flatten
from tsfast.native.backends import array_backend
from tsfast.native.forest import FlatForest

Options = dict[str, Any]
"""The arguments of `RandomForestClassifier`."""

_RANKED_AT_ONCE = 1 << 16


class Labels(NamedTuple):
    classes: NDArray
    codes: NDArray[np.int64]


class Grown(NamedTuple):
    forest: FlatForest
    out_of_bag: NDArray[np.float64] | None
    """Each row's probabilities from the trees that did not draw it; zeros if all did."""
    engine: str


def grow_forest(
    values: NDArray[np.float64], labels: Labels, options: Options, engine: str, threads: int
) -> Grown:
    """`values` is [features, rows]."""
    if engine == "sklearn":
        return _by_sklearn_as_pyts(values, labels, options)
    obstacle = _obstacle(labels, options)
    if obstacle and engine == "cpp":
        raise ValueError(f"engine='cpp' cannot grow trees {obstacle}; use engine='auto'")
    return (_by_sklearn_on_ranks if obstacle else _by_cpp)(values, labels, options, threads)


def _obstacle(labels: Labels, options: Options) -> str | None:
    if array_backend("a forest") != "cpp":
        return "on the numba back end"
    if options["max_leaf_nodes"] is not None or options["ccp_alpha"]:
        return "with max_leaf_nodes or ccp_alpha"
    weights = options["class_weight"]
    plain_bootstrap = options["bootstrap"] and options["max_samples"] is None
    if weights == "balanced_subsample" or (weights is not None and not plain_bootstrap):
        return "with this combination of class_weight, bootstrap and max_samples"
    rows, kernels = len(labels.codes), native.kernels()
    if max(rows, _draws(rows, options)) > kernels.MOST_SAMPLES:
        return f"on more than {kernels.MOST_SAMPLES:,} samples"
    if len(labels.classes) > kernels.MOST_CLASSES:
        return f"with more than {kernels.MOST_CLASSES:,} classes"
    return None


def count_of(value: int | float, whole: int) -> int:
    """An integer is a count, and a float a share of `whole`, rounded up."""
    return int(value) if isinstance(value, Integral) else math.ceil(value * whole)


def _draws(rows: int, options: Options) -> int:
    most = rows if options["max_samples"] is None else options["max_samples"]
    return int(most) if isinstance(most, Integral) else max(1, int(most * rows))


def candidate_count(features: int, most: Any) -> int:
    """How many features `max_features` lets a split choose from."""
    named = {None: features, "sqrt": math.sqrt(features), "log2": math.log2(features)}
    if most in named:
        return max(1, int(named[most]))
    return min(int(most), features) if isinstance(most, Integral) else max(1, int(most * features))


def _ranked(values: NDArray[np.float64], threads: int) -> tuple[NDArray, NDArray[np.int64]]:
    """Each row's place in each feature's order, and how many different values the features have."""
    features, rows = values.shape
    ranks = np.empty(values.shape, np.uint16 if rows <= 1 << 16 else np.uint32)
    distinct, step = np.empty(features, np.int64), max(1, _RANKED_AT_ONCE // rows)
    places = np.tile(np.arange(rows, dtype=ranks.dtype), step)

    def rank(first: int) -> None:
        some = slice(first, first + step)
        order = values[some].argsort(1)
        order += rows * np.arange(len(order))[:, None]
        ranks[some].reshape(-1)[order.reshape(-1)] = places[: order.size]
        ordered = values[some].take(order)
        distinct[some] = 1 + np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1)

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if features > step else map)(rank, range(0, features, step)))
    return ranks, distinct


def _by_cpp(values: NDArray[np.float64], labels: Labels, options: Options, threads: int) -> Grown:
    (features, rows), kernels, trees = values.shape, native.kernels(), options["n_estimators"]
    leaf = min(count_of(options["min_samples_leaf"], rows), rows)
    rules = kernels.GrowthRules(
        gini=options["criterion"] == "gini",
        bootstrap=bool(options["bootstrap"]),
        draws=_draws(rows, options),
        max_features=candidate_count(features, options["max_features"]),
        max_depth=min(options["max_depth"] or rows, rows),
        min_samples_split=max(
            min(count_of(options["min_samples_split"], rows), rows + 1), 2 * leaf
        ),
        min_samples_leaf=leaf,
        min_weight_fraction_leaf=options["min_weight_fraction_leaf"],
        min_impurity_decrease=options["min_impurity_decrease"],
    )
    chances = None
    if options["class_weight"] is not None:
        weights = compute_sample_weight(options["class_weight"], labels.classes[labels.codes])
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("class_weight must be finite, not negative, and not all zero")
        chances = weights.cumsum()
    seeds = check_random_state(options["random_state"]).randint(2**63, size=trees, dtype=np.int64)
    in_bag = np.empty((trees, rows), np.uint8) if options["oob_score"] else None
    data = values, *_ranked(values, threads), labels.codes, len(labels.classes), chances
    arrays = kernels.grow_trees(*data, rules, seeds, in_bag, threads)
    forest = FlatForest(features, len(labels.classes), **arrays)
    if in_bag is None:
        return Grown(forest, None, "cpp")
    voters = np.maximum(trees - in_bag.sum(0, np.int64), 1)
    return Grown(forest, forest.vote(values, None, threads, in_bag) / voters[:, None], "cpp")


def _fitted_sklearn(columns: NDArray[np.float32], labels: Labels, options: Options) -> Any:
    return RandomForestClassifier(**options).fit(columns.T, labels.classes[labels.codes])


def _by_sklearn_as_pyts(values: NDArray[np.float64], labels: Labels, options: Options) -> Grown:
    """On features rounded to float32, with thresholds that part float64 features the same way."""
    if max(values.max(), -values.min()) > np.finfo(np.float32).max:
        raise ValueError("engine='sklearn' computes in float32, for which X is too large")
    fitted = _fitted_sklearn(values.astype(np.float32), labels, options)

    def widen(_: NDArray, thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) > below, np.nextafter(halfway, -np.inf), halfway)

    return Grown(flatten(fitted, widen), getattr(fitted, "oob_decision_function_", None), "sklearn")


def _by_sklearn_on_ranks(
    values: NDArray[np.float64], labels: Labels, options: Options, threads: int
) -> Grown:
    """On each feature's ranks, which survive float32 whatever the data's scale and offset."""
    ranks = np.empty(values.shape, np.float32)
    for feature, column in enumerate(values):
        ranks[feature] = np.unique(column, return_inverse=True)[1]
    fitted = _fitted_sklearn(ranks, labels, options | {"n_jobs": threads})
    del ranks

    def unrank(features: NDArray, thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
        order, found = features.argsort(), np.empty(len(features))
        for nodes in np.split(order, np.flatnonzero(np.diff(features[order])) + 1):
            if len(nodes):
                levels, below = np.unique(values[features[nodes[0]]]), thresholds[nodes].astype(int)
                lower, upper = levels[below], levels[below + 1]
                middle = lower / 2 + upper / 2
                found[nodes] = np.where(middle < upper, np.maximum(middle, lower), lower)
        return found

    return Grown(
        flatten(fitted, unrank), getattr(fitted, "oob_decision_function_", None), "sklearn"
    )
