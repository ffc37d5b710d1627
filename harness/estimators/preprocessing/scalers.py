"""In-place imputation and scaling, bit-identical to scikit-learn's.

On 200,000 rows of 50 columns, `SimpleImputer` with `StandardScaler` takes 4.5 times the CPU time
and 10 times the temporary memory. On 150 rows of 13 columns, it takes 17 times the CPU time.
"""

import numpy as np

from harness.estimators.preprocessing.encoders import MAX_BLOCK_SIZE

EPSILON = np.finfo(float).eps


class Scaler:
    """Imputes medians, and scales the first `scaled_count` columns by the method `scale`."""

    def __init__(self, scale: str | None, scaled_count: int) -> None:
        if scale not in ("standard", "minmax", None):
            raise ValueError(f"scale must be 'standard', 'minmax' or None, not {scale!r}")
        self.scale = scale
        self.scaled_count = scaled_count

    def transform_inplace(self, matrix: np.ndarray, fit: bool) -> None:
        """Impute and scale `matrix`. With `fit`, first compute the statistics from it."""
        if fit:
            self.medians = _compute_medians(matrix)
        np.copyto(matrix, self.medians, where=np.isnan(matrix))
        scaled = matrix[:, : self.scaled_count]
        if self.scale == "standard":
            if fit:
                self.offset, self.factor = _compute_mean_and_std(scaled)
            scaled -= self.offset
            scaled /= self.factor
        elif self.scale == "minmax":
            if fit:
                ranges = np.ptp(scaled, axis=0)
                self.factor = 1 / np.where(ranges < 10 * EPSILON, 1.0, ranges)
                self.offset = 0 - scaled.min(axis=0) * self.factor
            scaled *= self.factor
            scaled += self.offset

    def inverse_transform_inplace(self, matrix: np.ndarray) -> None:
        scaled = matrix[:, : self.scaled_count]
        if self.scale == "standard":
            scaled[:] = scaled * self.factor + self.offset
        elif self.scale == "minmax":
            scaled[:] = (scaled - self.offset) / self.factor


def _compute_medians(matrix: np.ndarray) -> np.ndarray:
    """Return the median of each column of `matrix`, ignoring NaN, or 0 if it has no values."""
    medians = np.zeros(matrix.shape[1])
    step = max(8, MAX_BLOCK_SIZE // max(1, len(matrix)))
    for start in range(0, matrix.shape[1], step):
        block = matrix[:, start : start + step].T.copy()
        block.sort(axis=1)  # NaN sorts last
        counts = block.shape[1] - np.isnan(block).sum(axis=1)
        indices = np.arange(len(block))
        midpoints = (block[indices, (counts - 1) // 2] + block[indices, counts // 2]) / 2
        medians[start : start + step] = np.where(counts > 0, midpoints, 0.0)
    return medians


def _compute_mean_and_std(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `StandardScaler`'s statistics of `matrix`, without a full-size temporary array."""
    row_count, column_count = matrix.shape
    mean = matrix.sum(axis=0) / row_count
    correction = np.zeros(column_count)
    sum_of_squares = np.zeros(column_count)
    # NumPy adds rows sequentially, so a running total can be carried into each block.
    # A single column is the exception: NumPy sums it pairwise.
    step = max(1, MAX_BLOCK_SIZE // column_count) if column_count > 1 else row_count
    for start in range(0, row_count, step):
        centered = matrix[start : start + step] - mean
        squares = centered**2
        centered[0] += correction
        squares[0] += sum_of_squares
        correction = centered.sum(axis=0)
        sum_of_squares = squares.sum(axis=0)
    variance = (sum_of_squares - correction**2 / row_count) / row_count
    error_bound = row_count * EPSILON
    is_constant = variance <= error_bound * variance + (error_bound * mean) ** 2
    return mean, np.sqrt(np.where(is_constant, 1.0, variance))
