"""Detects duplicate rows, as opposed to rows that are equal by chance."""

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset

MIN_DUPLICATE_FRACTION = 0.02
MIN_CLUSTER_COUNT = 3
# A row that is more frequent than both of these will recur in new data too.
MAX_CLUSTER_FRACTION = 0.05
MAX_CLUSTER_SIZE = 10
MAX_MEAN_CLUSTER_SIZE = 10
MAX_CONFLICT_RATIO = 0.25  # relative to the conflicts of equal rows with shuffled targets
MAX_EXAMINED_COLUMNS = 50


def encode_rows(
    features: pd.DataFrame, y: np.ndarray | None = None, tolerance: float = 0
) -> np.ndarray:
    """Return one code for each distinct row of `features` and `y`.

    The remaining columns are skipped once the fraction of repeated rows is at most `tolerance`.
    """
    codes = np.zeros(len(features), np.int64) if y is None else pd.factorize(y)[0]
    for name in features.columns:
        column_codes, values = pd.factorize(features[name], use_na_sentinel=False)
        codes, distinct_codes = pd.factorize(codes * len(values) + column_codes)
        if len(distinct_codes) >= (1 - tolerance) * len(codes):
            break
    return codes


def find_duplicates(dataset: Dataset) -> np.ndarray | None:
    """Return a cluster code for each row of `dataset`, or None if duplicates are negligible."""
    features = dataset.features
    row_count = len(features)
    codes = encode_rows(features, tolerance=MIN_DUPLICATE_FRACTION / 2)
    is_common = np.bincount(codes)[codes] > max(MAX_CLUSTER_FRACTION * row_count, MAX_CLUSTER_SIZE)
    codes = pd.factorize(np.where(is_common, -1 - np.arange(row_count), codes))[0]
    sizes = np.bincount(codes)
    duplicate_count = row_count - len(sizes)
    if (
        dataset.y is None
        or duplicate_count < MIN_DUPLICATE_FRACTION * row_count
        or (sizes > 1).sum() < MIN_CLUSTER_COUNT
    ):
        return None
    # Two columns that each nearly identify the rows do not coincide by chance.
    is_identifying = features.iloc[:, :MAX_EXAMINED_COLUMNS].nunique() >= len(sizes) / 2
    if is_identifying.sum() >= 2 and sizes.mean() <= MAX_MEAN_CLUSTER_SIZE:
        return codes
    chance_count = _count_chance_duplicates(features)
    if duplicate_count <= 2 * chance_count + MIN_DUPLICATE_FRACTION / 2 * row_count:
        return None
    # Correlated columns coincide more often than that, but then the targets differ.
    shuffled_y = np.random.default_rng(0).permutation(dataset.y)
    max_conflicts = MAX_CONFLICT_RATIO * _count_conflicts(codes, shuffled_y)
    return codes if _count_conflicts(codes, dataset.y) <= max_conflicts else None


def _count_chance_duplicates(features: pd.DataFrame) -> int:
    """Count duplicates after shuffling the left half of `features`, which keeps one-hot blocks."""
    half = features.shape[1] // 2
    left_codes = np.random.default_rng(0).permutation(encode_rows(features.iloc[:, :half]))
    right_codes = encode_rows(features.iloc[:, half:])
    return len(features) - len(pd.unique(left_codes * len(features) + right_codes))


def _count_conflicts(codes: np.ndarray, y: np.ndarray) -> int:
    """Count the rows whose `y` differs from that of the previous row with the same `codes`."""
    order = np.argsort(codes, kind="stable")
    return int(((np.diff(codes[order]) == 0) & (np.diff(y[order]) != 0)).sum())
