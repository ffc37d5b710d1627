"""Statistics on the correlation of rows within a group, such as a patient or a week."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc
from scipy.stats import rankdata

from harness.core.dataset import Dataset, Role
from harness.data.audit.relations import normalize_columns, regress_out

MAX_SAMPLE_ROWS = 20_000
MAX_COLUMN_COUNT = 100
MAX_CLASS_COUNT = 10
MIN_ROWS_PER_PARAMETER = 10
MAX_P_VALUE = 1e-4
MIN_Z_SCORE = 2.5


def compute_icc(groups: np.ndarray, values: np.ndarray) -> float:
    """Return the intraclass correlation of the columns `values` in `groups`, or 0 if insignificant.

    >>> groups = np.arange(200) // 4
    >>> compute_icc(groups, groups[:, None] % 7), compute_icc(groups, np.arange(200)[:, None] % 4)
    (1.0, 0.0)
    """
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    between_df = len(sizes) - 1
    within_df = len(groups) - len(sizes)
    if between_df < 1 or within_df < 1 or not values.size:
        return 0.0
    values = normalize_columns(values.astype(float))
    sums, squares, fourth_powers = (
        np.column_stack([np.bincount(groups, column) for column in (values**power).T])
        for power in (1, 2, 4)
    )
    explained = (sums**2 / sizes[:, None]).sum()
    between = explained / between_df
    within = max(squares.sum() - explained, 1e-20) / within_df
    # One coincidence in a rare class passes the F-test, but not a z-test of the pairwise products.
    pair_sum = (sums**2 - squares).sum()
    pair_variance = max(2 * (squares**2 - fourth_powers).sum(), 0)
    p_value = fdtrc(between_df, within_df, between / within)
    if p_value > MAX_P_VALUE or pair_sum <= MIN_Z_SCORE * np.sqrt(pair_variance):
        return 0.0
    effective_size = (len(groups) - (sizes**2).sum() / len(groups)) / between_df
    return round(float((between - within) / (between + (effective_size - 1) * within)), 6)


def encode_target(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return the target at `rows` as columns: its ranks, or indicators of the largest classes."""
    y = np.asarray(dataset.y)[rows]
    if not dataset.classes:
        return rankdata(y)[:, None]
    class_count = min(len(dataset.classes) - 1, MAX_CLASS_COUNT)
    return (y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:class_count]).astype(float)


def get_feature_names(dataset: Dataset, role: Role, excluded_name: str = "") -> list[str]:
    """Return the features of `dataset` with `role`, or an evenly spaced sample of many."""
    names = [
        column.name
        for column in dataset.columns
        if column.role is role and column.name != excluded_name
    ]
    return names[:: len(names) // MAX_COLUMN_COUNT + 1]


def compute_residuals(dataset: Dataset, rows: np.ndarray, excluded_name: str = "") -> np.ndarray:
    """Return the target's residuals at `rows` under an additive model without `excluded_name`."""
    # A regression target is not ranked before the fit, which would make linear relations nonlinear.
    target = encode_target(dataset, rows) if dataset.classes else np.asarray(dataset.y)[rows, None]
    max_parameter_count = len(rows) // MIN_ROWS_PER_PARAMETER
    names = get_feature_names(dataset, Role.NUMBER, excluded_name)[:max_parameter_count]
    matrix = dataset.features[names].iloc[rows].to_numpy(float)
    residuals = regress_out(normalize_columns(matrix), normalize_columns(target))
    for name in get_feature_names(dataset, Role.CATEGORY, excluded_name):
        codes = dataset.features[name].array.codes[rows]
        if len(pd.unique(codes)) <= max_parameter_count:
            residuals = subtract_group_means(codes, residuals)
    residuals = residuals.round(10)  # rounding errors would be correlated too
    return residuals if dataset.classes else rankdata(residuals, axis=0)


def subtract_group_means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()


def remove_trend(values: np.ndarray, degree: int) -> np.ndarray:
    """Subtract from `values` a polynomial of `degree` in the row index."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(values)), degree)
    return regress_out(basis, values)
