"""A helper module: harness follows imports, so it detects an edit here too."""

import numpy as np


def compute_squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the squared distance of each of `rows` to each of `centres`, as columns."""
    return np.column_stack([((rows - centre) ** 2).sum(axis=1) for centre in centres])
