"""Detects exact relations between columns and the target, in a shuffled sample of rows."""

from itertools import combinations

import numpy as np

MAX_TERM_COUNT = 5
MAX_REGRESSION_COLUMNS = 300
MIN_TERM_WEIGHT = 1e-3  # standardized
# Fractions of the target's variance.
MAX_RESIDUAL = 1e-3
MAX_EXACT_RESIDUAL = 1e-6  # for a sum of any number of terms
MIN_RECODING_GAIN = 4e-3

MAX_COMBINATION_SIZE = 4
MAX_COMBINED_LEVELS = 12
MAX_COMBINATION_CANDIDATES = 8
MAX_CLASS_CHANGE_RATIO = 0.03  # between neighbours, relative to chance
MIN_EXPECTED_CHANGES = 15  # that chance would give, for their absence to be evidence


def normalize_columns(values: np.ndarray) -> np.ndarray:
    """Center each column of `values` and scale it to unit norm. Missing values become 0."""
    is_present = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(is_present.sum(axis=0), 1)
    centered = np.where(is_present, values - means, 0.0)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300)


def regress_out(matrix: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the residuals of the least-squares fit of `y` on `matrix`."""
    return y - matrix @ np.linalg.lstsq(matrix, y)[0]


def find_sum_leak(matrix: np.ndarray, y: np.ndarray) -> list[int]:
    """Return the indices of columns of `matrix` whose weighted sum is `y`, if any."""
    if not matrix.size or len(y) < 4 * MAX_TERM_COUNT or not y.std():
        return []
    is_complete = ~np.isnan(matrix).any(axis=1)
    if is_complete.sum() >= max(50, 2 * matrix.shape[1]):
        matrix = matrix[is_complete]
        y = y[is_complete]
    matrix = normalize_columns(matrix)
    y = normalize_columns(y)
    if not y.any():
        return []
    orders = [_select_greedily(matrix, y)]
    weights = np.zeros(matrix.shape[1])
    if matrix.shape[1] <= min(MAX_REGRESSION_COLUMNS, len(y) / 2):  # finds terms that nearly cancel
        weights = np.linalg.lstsq(matrix, y)[0]
        orders.append(np.argsort(-np.abs(weights)).tolist())
    for terms in (order[:size] for size in range(1, MAX_TERM_COUNT + 1) for order in orders):
        if np.square(regress_out(matrix[:, terms], y)).sum() < MAX_RESIDUAL:
            return sorted(terms)
    if np.square(y - matrix @ weights).sum() < MAX_EXACT_RESIDUAL:  # a total of many columns
        return np.flatnonzero(np.abs(weights) > MIN_TERM_WEIGHT).tolist()
    return []


def _select_greedily(matrix: np.ndarray, y: np.ndarray) -> list[int]:
    """Select columns of `matrix` that explain `y`, by orthogonal matching pursuit."""
    selected: list[int] = []
    residuals = y
    for _ in range(min(MAX_TERM_COUNT, matrix.shape[1])):
        correlations = np.abs(residuals @ matrix)
        correlations[selected] = -1
        selected.append(int(correlations.argmax()))
        residuals = regress_out(matrix[:, selected], y)
    return selected


def find_product_leak(matrix: np.ndarray, y: np.ndarray) -> list[int]:
    """Return the indices of positive columns of `matrix` whose product or ratio is `y`, if any."""
    is_positive = y > 0
    if is_positive.mean() < 0.9:
        return []
    matrix = matrix[is_positive]
    columns = np.flatnonzero(~(matrix <= 0).any(axis=0))
    return columns[find_sum_leak(np.log(matrix[:, columns]), np.log(y[is_positive]))].tolist()


def find_combination_leak(matrix: np.ndarray, y: np.ndarray, class_count: int) -> list[int]:
    """Return the indices of low-cardinality columns of `matrix` that jointly determine `y`.

    `class_count` is 0 for regression.
    """
    codes = [np.unique(column, return_inverse=True)[1] for column in matrix.T]

    def compute_purity(index: int) -> float:
        counts = np.bincount(codes[index], minlength=MAX_COMBINED_LEVELS)
        squares: np.ndarray
        if class_count:
            joint_counts = np.bincount(
                codes[index] * class_count + y, minlength=len(counts) * class_count
            )
            squares = (joint_counts.reshape(-1, class_count) ** 2).sum(axis=1)
        else:
            squares = np.bincount(codes[index], y, len(counts)) ** 2
        return float((squares / np.maximum(counts, 1)).sum())

    candidates = [i for i, column in enumerate(codes) if 0 < column.max() < MAX_COMBINED_LEVELS]
    candidates = sorted(candidates, key=compute_purity, reverse=True)[:MAX_COMBINATION_CANDIDATES]
    for size in range(2, min(MAX_COMBINATION_SIZE, len(candidates)) + 1):
        subsets = list(combinations(candidates, size))
        joint_codes = [
            np.ravel_multi_index([codes[index] for index in subset], [MAX_COMBINED_LEVELS] * size)
            for subset in subsets
        ]
        # int16 holds every combination, and NumPy sorts it in linear time.
        _, is_leak = find_determining_columns(np.array(joint_codes, np.int16).T, y, class_count)
        if is_leak.any():
            return sorted(subsets[is_leak.argmax()])
    return []


def find_coded_categories(matrix: np.ndarray, y: np.ndarray) -> list[int]:
    """Return the columns of `matrix` with few consecutive integers that affect `y` nonlinearly."""
    if not 0 < matrix.shape[1] <= min(MAX_REGRESSION_COLUMNS, len(y) / 10):
        return []
    level_counts = {}
    for index, column in enumerate(matrix.T):
        levels = np.unique(column[~np.isnan(column)])
        if 3 <= len(levels) <= 31 and levels[0] in (0, 1) and (np.diff(levels) == 1).all():
            level_counts[index] = len(levels)
    if not level_counts:
        return []
    residuals = regress_out(normalize_columns(matrix), normalize_columns(y.astype(float)))
    indices = []
    for index, level_count in level_counts.items():
        codes = np.nan_to_num(matrix[:, index] + 1).astype(int)
        gain = (np.bincount(codes, residuals) ** 2 / np.maximum(np.bincount(codes), 1)).sum()
        # Four standard deviations above the mean of a chi-squared distribution.
        chance_gain = residuals @ residuals * (level_count + 4 * np.sqrt(2 * level_count)) / len(y)
        if gain > max(chance_gain, MIN_RECODING_GAIN):
            indices.append(index)
    return indices


def find_determining_columns(
    matrix: np.ndarray, y: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the columns of `matrix` that determine `y` by their order, and by their ties.

    Sorted by such a column, adjacent rows agree far more often than by chance. `class_count` is 0
    for regression.
    """
    order = np.argsort(matrix.T, axis=1, kind="stable")
    values = np.take_along_axis(matrix.T, order, axis=1)
    is_tie = (values[:, 1:] == values[:, :-1]) | np.isnan(values[:, :-1])
    if class_count:
        differences = (np.diff(y[order], axis=1) != 0).astype(float)
        evidence_per_pair = float(1 - ((np.bincount(y) / len(y)) ** 2).sum())
        max_mean_difference = MAX_CLASS_CHANGE_RATIO * evidence_per_pair
    else:
        ranks = np.searchsorted(np.sort(y), y) / len(y)
        differences = np.diff(ranks[order], axis=1) ** 2
        evidence_per_pair = 1.0
        max_mean_difference = MAX_RESIDUAL * 2 * ranks.var()
    pair_count = len(y) - 1
    tie_counts = is_tie.sum(axis=1)
    boundary_count = max(class_count - 1, 0)  # the class changes that any order has
    by_order = differences.sum(axis=1) - boundary_count < max_mean_difference * pair_count
    by_order &= pair_count * evidence_per_pair >= MIN_EXPECTED_CHANGES
    by_value = (differences * is_tie).sum(axis=1) < max_mean_difference * tie_counts
    by_value &= tie_counts * evidence_per_pair >= MIN_EXPECTED_CHANGES
    return by_order, by_value & (2 * tie_counts >= pair_count)
