"""Detects a time series without a time column: a target that is autocorrelated in row order."""

import math

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role
from harness.data.audit.duplicates import encode_rows
from harness.data.audit.series import is_sorted
from harness.data.audit.similarity import (
    MAX_SAMPLE_ROWS,
    compute_icc,
    compute_residuals,
    get_feature_names,
    remove_trend,
    subtract_group_means,
)

MIN_ROW_COUNT = 60
SHORT_WINDOW_SIZE = 4
MIN_BLOCK_SIZE = 4  # mean rows for each value of a sort key
MIN_CORRELATION = 0.1  # intraclass, of the residuals in a window
MIN_RUNS_PER_CLASS = 4
MIN_SHORT_RUN_COUNT = 5  # of one or two rows with the same target
TREND_DEGREE = 10
MIN_VARIOGRAM_RATIO = 1.15


def is_autocorrelated_in_row_order(
    dataset: Dataset, duplicate_codes: np.ndarray | None, key_codes: dict[str, np.ndarray]
) -> bool:
    """Return whether adjacent rows of `dataset` have similar residuals that no sort key explains.

    Rows that share a value of `duplicate_codes` count once. `key_codes` are the repeating IDs by
    name, which may be sort keys though they are no features.
    """
    assert dataset.y is not None
    rows = np.arange(len(dataset.y))
    if duplicate_codes is not None:
        rows = rows[~pd.Series(duplicate_codes).duplicated()]
    rows = rows[:: len(rows) // MAX_SAMPLE_ROWS + 1]
    if len(rows) < MIN_ROW_COUNT:
        return False
    numeric_names = get_feature_names(dataset, Role.NUMBER)
    features = dataset.features[[*numeric_names, *get_feature_names(dataset, Role.CATEGORY)]].iloc[
        rows
    ]
    for name in key_codes.keys() - set(features):
        features[name] = key_codes[name][rows]
    sort_keys = [name for name in features if _is_contiguous(features[name])]
    blocks = encode_rows(features[sort_keys])
    if _is_sorted_by_target(dataset.y[rows], blocks, len(dataset.classes)):
        return False
    residuals = subtract_group_means(blocks, compute_residuals(dataset, rows))
    # Long windows show a drift, which a few adjacent rows of one kind do not.
    positions = np.arange(len(rows))
    if compute_icc(positions // math.isqrt(len(rows)), residuals) < MIN_CORRELATION:
        return False
    label_names = [
        *get_feature_names(dataset, Role.TEXT),
        *get_feature_names(dataset, Role.CATEGORY),
    ]
    for name in {*label_names, *get_feature_names(dataset, Role.DATE)} - {*sort_keys}:
        ranks = pd.factorize(dataset.features[name].iloc[rows], sort=True)[0]
        if _is_sorted_in_blocks(ranks, blocks):
            return False
    continuous = (features[name].to_numpy(float) for name in numeric_names if name not in sort_keys)
    if not any(_is_sorted_in_blocks(values, blocks) for values in continuous):
        return True
    # A smooth effect of a sorted feature is autocorrelated too. Only a series is also rough.
    detrended = remove_trend(residuals, TREND_DEGREE)
    if compute_icc(positions // SHORT_WINDOW_SIZE, detrended) < MIN_CORRELATION:
        return False
    return bool(dataset.classes) or _is_rough(residuals[:, 0])


def _is_contiguous(column: pd.Series) -> bool:
    """Return whether the values of `column` repeat, each in about one run of adjacent rows."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    run_count = np.count_nonzero(np.diff(codes)) + 1
    return bool(run_count <= min(2 * len(values), len(codes) / MIN_BLOCK_SIZE))


def _is_sorted_in_blocks(values: np.ndarray, blocks: np.ndarray) -> bool:
    """Return whether `values` are monotonic within each run of equal `blocks`."""
    steps = np.nan_to_num(np.diff(values))[np.diff(blocks) == 0]
    return bool(steps.any()) and is_sorted(np.cumsum(steps))


def _is_sorted_by_target(y: np.ndarray, blocks: np.ndarray, class_count: int) -> bool:
    """Return whether `y`, of `class_count` classes or 0, is sorted overall or within `blocks`."""
    run_lengths = np.diff(np.flatnonzero(np.diff(y)), prepend=-1, append=len(y) - 1)
    return (
        _is_sorted_in_blocks(y, blocks)
        or len(run_lengths) < MIN_RUNS_PER_CLASS * class_count
        or bool((run_lengths <= 2).sum() < MIN_SHORT_RUN_COUNT)
    )


def _is_rough(values: np.ndarray) -> bool:
    """Return whether the second differences of `values` grow with the lag, as in a random walk.

    Those of white noise do not, and the median ignores the few that span a step.
    """

    def compute_median_difference(lag: int) -> float:
        differences = values[lag:] - values[:-lag]
        return float(np.median(np.abs(differences[lag:] - differences[:-lag])))

    long_lag = math.isqrt(len(values)) // 2
    return compute_median_difference(long_lag) > MIN_VARIOGRAM_RATIO * compute_median_difference(1)
