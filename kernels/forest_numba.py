"""Walking a flat forest (tsfast/native/forest.py). `values` is [features, rows]."""

import numpy as np
from numpy.typing import NDArray

from tsfast.kernels.numba_support import in_parallel, inlined, kernel

_WORK_PER_WALK = 5000  # In multiply-adds.
_TOGETHER = 256


def run(
    trees: tuple, values: NDArray, skip: NDArray, sums: NDArray, leaves: NDArray, threads: int
) -> None:
    """Fills `sums` [rows, classes] and `leaves` [rows, trees]. They and `skip` may be empty."""
    work = values.shape[1] * len(trees[0]) * _WORK_PER_WALK
    in_parallel(_run, trees, values, skip, sums, leaves, work=work, threads=threads)


@inlined
def _descend(trees: tuple, values: NDArray, first: int, root: int, nodes: NDArray) -> None:
    """Several rows take each step together, so that their loads overlap."""
    _, left, right, feature, threshold = trees[:5]
    nodes[:] = root
    moving = left[root] >= 0
    while moving:
        moving = False
        for i in range(len(nodes)):
            node = np.uint64(nodes[i])
            value = values[np.uint64(max(feature[node], 0)), np.uint64(first + i)]
            child = left[node] + (value > threshold[node]) * (right[node] - left[node])
            nodes[i] = root + child if child >= 0 else nodes[i]
            moving |= child >= 0


@kernel
def _run(
    trees: tuple,
    values: NDArray,
    skip: NDArray,
    sums: NDArray,
    leaves: NDArray,
    part: int,
    parts: int,
) -> None:
    roots, first_vote, vote_class, vote_share = trees[0], trees[5], trees[6], trees[7]
    begin, end = values.shape[1] * part // parts, values.shape[1] * (part + 1) // parts
    for first in range(begin, end, _TOGETHER):
        nodes = np.empty(min(_TOGETHER, end - first), np.int64)
        for tree in range(len(roots) - 1):
            _descend(trees, values, first, roots[tree], nodes)
            for i, node in enumerate(nodes):
                if len(leaves):
                    leaves[first + i, tree] = node - roots[tree]
                elif not (len(skip) and skip[tree, first + i]):
                    for vote in range(first_vote[node], first_vote[node + 1]):
                        sums[first + i, vote_class[vote]] += vote_share[vote]
