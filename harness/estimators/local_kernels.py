"""Kernel ridge regression with a Laplace kernel, solved in the overlapping leaves of a tree."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils import gen_batches

MAX_LEAF_SIZE = 3_200
CHILD_FRACTION = 0.6  # of a node's rows; the overlap gives neighbours to rows near the threshold
MAX_OVERLAP_DEPTH = 5  # deeper children do not overlap, which keeps the total cost linear
MAX_DIRECTION_ROWS = 2_000  # sampled to estimate a node's principal direction
BLOCK_ROWS = 128  # of a kernel matrix at a time, so that they stay in the CPU cache


class Leaf(NamedTuple):
    indices: np.ndarray  # of the training rows
    coefficients: np.ndarray


class Branch(NamedTuple):
    direction: np.ndarray
    threshold: float
    left: Leaf | Branch
    right: Leaf | Branch


def compute_kernel(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the float32 Laplace kernel of `X` and `Y`.

    Both must be float64: in float32, rounding would dominate the distance of nearby points.
    """
    squared_distances = (-2 * X) @ Y.T
    squared_distances += np.einsum("ij,ij->i", X, X)[:, None]
    squared_distances += np.einsum("ij,ij->i", Y, Y)
    matrix = squared_distances.astype(np.float32)
    np.sqrt(np.abs(matrix, out=matrix), out=matrix)  # rounding can make a square negative
    return np.exp(np.negative(matrix, out=matrix), out=matrix)


def solve_ridge(kernel: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the dual coefficients. It reads the upper triangle of `kernel`, and overwrites it."""
    kernel.flat[:: len(kernel) + 1] = 1 + penalties
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)


def fit_tree(X: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> Leaf | Branch:
    """Split `X` along principal directions, and fit `targets` with `penalties` in each leaf.

    Up to `MAX_LEAF_SIZE` rows, the result is one leaf with the exact solution.
    """

    def grow_node(indices: np.ndarray, depth: int) -> Leaf | Branch:
        points = X[indices]
        if len(indices) <= MAX_LEAF_SIZE:
            kernel = np.zeros((len(indices), len(indices)), np.float32)
            for block in gen_batches(len(indices), BLOCK_ROWS):
                kernel[block, block.start :] = compute_kernel(points[block], points[block.start :])
            return Leaf(indices, solve_ridge(kernel, targets[indices], penalties[indices]))
        sample = points[:: 1 + len(indices) // MAX_DIRECTION_ROWS]
        direction = np.linalg.eigh(np.atleast_2d(np.cov(sample.T))).eigenvectors[:, -1]
        projections = points @ direction
        ordered_indices = indices[np.argsort(projections, kind="stable")]
        child_size = round(len(indices) * (CHILD_FRACTION if depth < MAX_OVERLAP_DEPTH else 0.5))
        return Branch(
            direction,
            float(np.median(projections)),
            grow_node(np.sort(ordered_indices[:child_size]), depth + 1),
            grow_node(np.sort(ordered_indices[-child_size:]), depth + 1),
        )

    return grow_node(np.arange(len(X), dtype=np.int32), 0)


def predict_tree(root: Leaf | Branch, X_train: np.ndarray, X: np.ndarray, out: np.ndarray) -> None:
    """Write the outputs for `X` to `out`. `root` is the result of `fit_tree` for `X_train`."""
    stack = [(root, np.arange(len(X)))]
    while stack:
        node, indices = stack.pop()
        if isinstance(node, Branch):
            is_left = X[indices] @ node.direction <= node.threshold
            stack += [(node.left, indices[is_left]), (node.right, indices[~is_left])]
        elif len(indices):
            points = X_train[node.indices]
            for block in gen_batches(len(indices), BLOCK_ROWS):
                out[indices[block]] = compute_kernel(X[indices[block]], points) @ node.coefficients
