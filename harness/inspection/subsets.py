"""Selects rows and features for inspection, and converts between matrix types."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harness.core.dataset import Dataset, Role

MAX_POINTS = 2000
MIN_ROWS_PER_LABEL = 5


def sample_indices(
    count: int, limit: int = MAX_POINTS, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return a fixed, sorted sample of at most `limit` indices below `count`.

    If `labels` are given, indices are added so that each label has `MIN_ROWS_PER_LABEL`.
    """
    if count <= limit:
        return np.arange(count)
    indices = np.random.default_rng(0).choice(count, limit, replace=False)
    if labels is not None:
        codes, uniques = pd.factorize(labels)
        is_rare = np.bincount(codes[indices], minlength=len(uniques)) < MIN_ROWS_PER_LABEL
        candidates = np.flatnonzero(is_rare[codes])
        extra = pd.Series(candidates).groupby(codes[candidates]).head(MIN_ROWS_PER_LABEL)
        indices = np.append(indices, extra.to_numpy())
    return np.unique(indices)


def describe_sample(sample_size: int, row_count: int) -> str:
    """Return a caption for a sample of `sample_size` rows, or "" if it has all `row_count`."""
    if sample_size < row_count:
        return f"A sample of {sample_size:,} of the {row_count:,} rows."
    return ""


def get_targets(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    assert dataset.y is not None
    return dataset.y[rows]


def get_class_labels(dataset: Dataset, rows: np.ndarray) -> np.ndarray | None:
    return get_targets(dataset, rows) if dataset.classes else None


def get_numeric_roles(dataset: Dataset) -> dict[str, Role]:
    """Return the role of each number or angle feature in `dataset`."""
    return {c.name: c.role for c in dataset.columns if c.role in (Role.NUMBER, Role.ANGLE)}


def to_floats(table: pd.DataFrame | pd.Series) -> np.ndarray:
    return table.to_numpy(dtype=float, na_value=np.nan)


def to_dense(matrix: Any) -> np.ndarray:
    if isinstance(matrix, pd.DataFrame):
        return to_floats(matrix)
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def take_rows(matrix: Any, rows: np.ndarray) -> Any:
    if isinstance(matrix, pd.DataFrame):
        return matrix.iloc[rows]
    return (matrix.tocsr() if sparse.issparse(matrix) else matrix)[rows]


def compute_column_means(values: np.ndarray) -> np.ndarray:
    """Return the mean of each column of `values`, ignoring NaN, or 0 if all are NaN."""
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def find_top_indices(values: np.ndarray, limit: int) -> np.ndarray:
    """Return the indices of the `limit` largest `values`, in descending order."""
    return np.argsort(-np.nan_to_num(values), kind="stable")[:limit]


def rank_features_by_association(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Sort the features by the variance of the target that each explains alone in `rows`."""
    names = list(dataset.features.columns)
    if dataset.y is None:
        return names
    rows = rows[sample_indices(len(rows))]
    table = dataset.features.iloc[rows]
    y = dataset.y[rows]
    target = pd.get_dummies(y).to_numpy(float) if dataset.classes else y[:, None]
    target = target - target.mean(axis=0)

    # The explained sum of squares: of a linear fit for a number, or of group means otherwise.
    numeric_names = [name for name in get_numeric_roles(dataset) if name in table]
    values = to_floats(table[numeric_names])
    values = np.nan_to_num(values - compute_column_means(values))
    sums = ((values.T @ target) ** 2).sum(axis=1) / np.maximum((values**2).sum(axis=0), 1e-300)
    explained = dict(zip(numeric_names, sums, strict=True))
    variance = (target**2).sum() / len(rows)  # what each extra level explains by chance
    for name in set(names) - set(numeric_names):
        levels = pd.DataFrame(target).groupby(pd.factorize(table[name])[0])
        between_levels = ((levels.sum() ** 2).sum(axis=1) / levels.size()).sum()
        explained[name] = between_levels - (levels.ngroups - 2) * variance
    return sorted(names, key=lambda name: -explained[name])
