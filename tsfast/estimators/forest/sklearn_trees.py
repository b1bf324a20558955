"""Between scikit-learn's trees and a flat forest."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.tree._tree import NODE_DTYPE, TREE_UNDEFINED, Tree

from tsfast.native.forest import FlatForest


def flatten(fitted: Any, convert: Callable[[NDArray, NDArray], NDArray]) -> FlatForest:
    """Empties a `RandomForestClassifier` into a flat forest.

    `convert(features, thresholds)` gives the splits' thresholds on the float64 features.
    """
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)], dtype=np.int64)
    del fitted.estimators_
    parts: dict[str, list[NDArray]] = {}
    while trees:
        tree = trees.pop(0)
        shares = tree.value[:, 0] * (tree.children_left < 0)[:, None]
        own = {
            "left": tree.children_left.astype(np.int32),
            "right": tree.children_right.astype(np.int32),
            "feature": np.maximum(tree.feature, -1).astype(np.int32),
            "threshold": np.where(tree.children_left < 0, 0, tree.threshold),
            "impurity": tree.impurity.copy(),
            "samples": tree.n_node_samples.astype(np.int32),
            "weight": tree.weighted_n_node_samples.copy(),
            "votes": np.count_nonzero(shares, axis=1).astype(np.int32),
            "vote_class": shares.nonzero()[1].astype(np.int32),
            "vote_share": shares[shares != 0],
        }
        for name, array in own.items():
            parts.setdefault(name, []).append(array)
    arrays = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    splits = arrays["left"] >= 0
    arrays["threshold"][splits] = convert(arrays["feature"][splits], arrays["threshold"][splits])
    return FlatForest(int(fitted.n_features_in_), len(fitted.classes_), roots, **arrays)


def decision_trees(forest: FlatForest, template: Any, candidates: int) -> list[Any]:
    """Fitted copies of the `DecisionTreeClassifier` `template`."""
    template = copy(template)
    template.n_features_in_, template.n_outputs_ = forest.features, 1
    template.classes_, template.n_classes_ = np.arange(float(forest.classes)), forest.classes
    template.max_features_, template.is_categorical_ = candidates, None
    estimators = [copy(template) for _ in range(forest.trees)]
    for estimator, root, end in zip(estimators, forest.roots, forest.roots[1:], strict=False):
        estimator.tree_ = _tree(forest, slice(root, end))
    return estimators


def _tree(forest: FlatForest, own: slice) -> Tree:
    left, right, weight = forest.left[own], forest.right[own], forest.weight[own]
    nodes, leaf = np.zeros(len(left), NODE_DTYPE), left < 0
    nodes["left_child"], nodes["right_child"] = left, right
    nodes["feature"] = np.where(leaf, TREE_UNDEFINED, forest.feature[own])
    nodes["threshold"] = np.where(leaf, TREE_UNDEFINED, forest.threshold[own])
    nodes["impurity"], nodes["weighted_n_node_samples"] = forest.impurity[own], weight
    nodes["n_node_samples"], nodes["split_kind"] = forest.samples[own], np.where(leaf, -1, 0)

    values = np.zeros((len(left), forest.classes))
    votes = slice(forest.first_votes[own.start], forest.first_votes[own.stop])
    voters = np.repeat(np.arange(len(left)), forest.votes[own])
    values[voters, forest.vote_class[votes]] = forest.vote_share[votes]
    levels = [np.flatnonzero(~leaf[:1])]  # The nodes that split, by depth.
    while len(levels[-1]):
        children = np.concatenate([left[levels[-1]], right[levels[-1]]])
        levels.append(children[~leaf[children]])
    for level in reversed(levels):
        sides = [values[side] * weight[side, None] for side in (left[level], right[level])]
        values[level] = (sides[0] + sides[1]) / weight[level, None]

    categories = np.full(forest.features, -1, np.intp)  # Every feature is a number.
    tree = Tree(forest.features, np.array([forest.classes], np.intp), 1, categories)
    state = {"max_depth": len(levels) - 1, "node_count": len(left), "nodes": nodes}
    tree.__setstate__(state | {"values": values[:, None]})
    return tree


def decision_paths(forest: FlatForest, leaves: NDArray[np.int64]) -> csr_matrix:
    """[rows, nodes]: the nodes from each root down to `leaves` [rows, trees]."""
    _, node, left, right = forest.splits()
    parents = np.full(len(forest.left), -1)
    parents[left] = parents[right] = node
    at = (leaves + forest.roots[:-1]).ravel()
    rows, visits = np.repeat(np.arange(len(leaves)), forest.trees), []
    while len(at):
        visits.append(np.stack([rows, at]))
        at = parents[at]
        rows, at = rows[at >= 0], at[at >= 0]
    places = np.concatenate(visits, 1)
    return csr_matrix((np.ones(places.shape[1], np.int64), places), (len(leaves), len(parents)))
