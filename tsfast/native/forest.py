"""A random forest as flat arrays, and prediction from it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast import native
from tsfast.native.backends import array_backend, numba_kernels
from tsfast.native.windows import compute_features

Plan = NDArray[np.int64] | None

_MOST_FEATURES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class FlatForest:
    """The trees' nodes end to end. A row goes right where its feature exceeds the threshold.

    Prediction takes series [rows, channels, time] with a plan of their windows, or else the
    features themselves, [features, rows].
    """

    features: int
    classes: int
    roots: NDArray[np.int64]
    """Where each tree starts, and the last one ends."""
    left: NDArray[np.int32]
    """Children are numbered within their tree, after their parent. Leaves have -1."""
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    impurity: NDArray[np.float64]
    samples: NDArray[np.int32]
    weight: NDArray[np.float64]
    votes: NDArray[np.int32]
    """How many entries each node has in the next two: a leaf's classes and their shares."""
    vote_class: NDArray[np.int32]
    vote_share: NDArray[np.float64]

    @property
    def trees(self) -> int:
        return len(self.roots) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FlatForest":
        """From arrays that cannot be trusted."""
        forest = cls(**state)
        if fault := forest._fault():
            raise ValueError(f"the forest has {fault}")
        return forest

    def vote(
        self, x: NDArray, plan: Plan, threads: int, skip: NDArray[np.uint8] | None = None
    ) -> NDArray[np.float64]:
        """[rows, classes]: the sum of the trees' votes, bar those marked in `skip` [tree, row]."""
        sums = np.zeros((x.shape[plan is None], self.classes))
        if array_backend("a forest") == "cpp":
            self._packed.vote(x, plan, skip, sums, threads)
        else:
            self._run_numba(x, plan, threads, skip, sums, np.empty((0, 0), np.int64))
        return sums

    def apply(self, x: NDArray, plan: Plan, threads: int) -> NDArray[np.int64]:
        """[rows, trees]: each row's leaves."""
        leaves = np.empty((x.shape[plan is None], self.trees), np.int64)
        if array_backend("a forest") == "cpp":
            self._packed.apply(x, plan, leaves, threads)
        else:
            self._run_numba(x, plan, threads, None, np.empty((0, 0)), leaves)
        return leaves

    def splits(self) -> tuple[NDArray[np.int64], ...]:
        """For each node that splits: its tree, its place in the arrays, and its children's."""
        node = np.flatnonzero(self.left >= 0)
        tree = self.roots.searchsorted(node, "right") - 1
        return tree, node, self.roots[tree] + self.left[node], self.roots[tree] + self.right[node]

    def importances(self) -> NDArray[np.float64]:
        """Each feature's share of a tree's decrease in impurity, averaged over the trees."""
        tree, node, left, right = self.splits()
        cost = self.weight * self.impurity
        gain = np.maximum(cost[node] - cost[left] - cost[right], 0)
        per_tree = np.bincount(tree, gain, self.trees)
        gain /= np.where(per_tree > 0, per_tree, 1)[tree]
        total = np.bincount(self.feature[node], gain, self.features)
        return total / (total.sum() or 1.0)

    @cached_property
    def first_votes(self) -> NDArray[np.int64]:
        return np.concatenate([[0], self.votes.cumsum(dtype=np.int64)])

    @cached_property
    def _packed(self) -> Any:
        votes = self.votes, self.vote_class, self.vote_share
        return native.kernels().Forest(self.features, self.classes, *self._structure(), *votes)

    def _structure(self) -> tuple[NDArray, ...]:
        return self.roots, self.left, self.right, self.feature, self.threshold

    def _run_numba(
        self, x: NDArray, plan: Plan, threads: int, skip: Any, sums: NDArray, leaves: NDArray
    ) -> None:
        run = numba_kernels("forest").run
        trees = *self._structure(), self.first_votes, self.vote_class, self.vote_share
        skip = np.empty((0, 0), np.uint8) if skip is None else skip
        if plan is None:
            return run(trees, x, skip, sums, leaves, threads)
        step = max(threads, _MOST_FEATURES_AT_ONCE // self.features)
        for rows in (slice(at, at + step) for at in range(0, len(x), step)):
            values = np.empty((self.features, len(x[rows])))
            compute_features(x[rows], plan, values, True, "numba", threads)
            run(trees, values, skip[:, rows], sums[rows], leaves[rows], threads)

    def _fault(self) -> str | None:
        nodes, votes = self.left.size, self.vote_class.size
        layout = {
            **dict.fromkeys(("left", "right", "feature", "samples", "votes"), ("int32", nodes)),
            **dict.fromkeys(("threshold", "impurity", "weight"), ("float64", nodes)),
            "vote_class": ("int32", votes),
            "vote_share": ("float64", votes),
            "roots": ("int64", max(2, self.roots.size)),
        }
        for name, (dtype, size) in layout.items():
            if (getattr(self, name).dtype, getattr(self, name).shape) != (dtype, (size,)):
                return f"a {name!r} array of the wrong type or size"
        if not all(type(count) is int and count > 0 for count in (self.features, self.classes)):
            return "no number of features or of classes"
        if self.roots[0] != 0 or self.roots[-1] != nodes or (np.diff(self.roots) <= 0).any():
            return "trees that do not add up to its nodes"
        tree, node, left, right = self.splits()
        inside = (np.minimum(left, right) > node) & (np.maximum(left, right) < self.roots[tree + 1])
        everyone = np.concatenate([self.roots[:-1], left, right])
        if not inside.all() or (np.bincount(everyone, minlength=nodes) != 1).any():
            return "children that form no tree"
        if not _within(self.feature[node], self.features) or np.isnan(self.threshold).any():
            return "a split with no valid feature or threshold"
        leaf = self.left < 0
        if (np.stack([self.left, self.right, self.feature])[:, leaf] != -1).any():
            return "a leaf that also splits"
        if (np.sign(self.votes) != leaf).any() or self.first_votes[-1] != votes:
            return "votes that do not match its leaves"
        if not _within(self.vote_class, self.classes) or not _within(self.vote_share, 1 + 1e-9):
            return "a vote with no valid class or share"
        return None


def _within(values: NDArray, limit: float) -> bool:
    return bool(((values >= 0) & (values < limit)).all())
