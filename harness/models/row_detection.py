"""Detects whether a fitted model contains rows of its training data."""

import io
from collections.abc import Iterable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.tree import BaseDecisionTree

# A scikit-learn estimator with one of these stores training rows: all or some, raw or transformed.
ROW_ATTRIBUTES = frozenset(
    {
        "n_samples_fit_",
        "support_vectors_",
        "component_indices_",
        "core_sample_indices_",
        "cluster_centers_indices_",
        "X_fit_",
        "X_train_",
    }
)
TREE_MODULE_PREFIXES = (
    "catboost.",
    "lightgbm.",
    "xgboost.",
    "sklearn.ensemble._hist_gradient_boosting.predictor",
)
COMPARED_ROW_COUNT = 4
SKIP = 0  # a persistent id, which keeps the pickler from descending into an object


def holds_training_rows(model: Any, inputs: Sequence[Any]) -> bool:
    """Return whether any object nested in `model` contains rows of `inputs`.

    `inputs` are the training rows in each representation that the model received. Besides
    `ROW_ATTRIBUTES`, this detects any table with a row for each training row, and any that
    starts with a training row. With no `inputs`, only `ROW_ATTRIBUTES` are checked.
    """
    collector = _TableCollector()
    collector.dump(model)
    row_count = inputs[0].shape[0] if inputs else None
    return collector.has_row_attribute or any(
        (row_count in table.shape and min(table.shape) > 0)
        or any(_has_common_row(table, matrix) for matrix in inputs)
        for table in collector.tables
    )


class _TableCollector(cloudpickle.Pickler):
    """Visits every object that a pickle of the model would hold, without copying arrays."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.tables: list[Any] = []
        self.has_row_attribute = False

    def persistent_id(self, obj: Any) -> int | None:
        return None if self._visit_object(obj) else SKIP

    def _visit_object(self, obj: Any) -> bool:
        """Record `obj` if it is a table, and return whether it may contain further tables."""
        # Trees hold no rows, and visiting each one of a large ensemble is slow.
        is_library_tree = type(obj).__module__.startswith(TREE_MODULE_PREFIXES)
        if is_library_tree or isinstance(obj, BaseDecisionTree | type | FunctionType | ModuleType):
            return False
        if isinstance(obj, np.ndarray | pd.DataFrame) or sparse.issparse(obj):
            if obj.ndim == 2:
                self.tables.append(obj)
            return obj.ndim == 1 and obj.dtype == object and not _are_scalars(obj)
        if isinstance(obj, dict):
            self.has_row_attribute |= not ROW_ATTRIBUTES.isdisjoint(obj)
            return not _are_scalars(obj.values())
        if isinstance(obj, list | tuple | set) and _are_scalars(obj):
            return False
        if type(obj) is list and all(_is_float_row(item, obj[0]) for item in obj):
            # A network's weights match too, and are far too wide for a DataFrame.
            are_arrays = all(isinstance(item, np.ndarray) for item in obj)
            self.tables.append(np.array(obj) if are_arrays else pd.DataFrame(list(map(list, obj))))
        return True


def _are_scalars(items: Iterable[Any]) -> bool:
    """Check the types of `items`, since visiting each word of a vocabulary would take seconds."""
    item_types = set(map(type, items))
    return all(issubclass(item_type, str | int | float | np.generic) for item_type in item_types)


def _is_float_row(item: Any, first_item: Any) -> bool:
    """Return whether `item` is a flat sequence of floats with the length of `first_item`."""
    is_flat = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)
    return is_flat and len(item) == len(first_item) > 0 and isinstance(item[0], float | np.floating)


def _has_common_row(table: Any, matrix: Any) -> bool:
    """Return whether one of the first rows of `table` is a row of `matrix`."""
    if table.shape[1] != matrix.shape[1] or table.shape[1] == 0:
        return False
    first_column = _take_dense(matrix, np.s_[:, :1])[:, 0]
    for row in _take_dense(table, np.s_[:COMPARED_ROW_COUNT]):
        # A row of zeros could equally be the coefficients of a lasso.
        if any(value != 0 for value in row if not pd.isna(value)):
            candidates = _take_dense(matrix, np.flatnonzero(_compare_values(first_column, row[:1])))
            if _compare_values(candidates, row).all(axis=1).any():
                return True
    return False


def _take_dense(table: Any, index: Any) -> np.ndarray:
    """Return the dense array at the positional `index` of `table`, with NaN for missing values."""
    if sparse.issparse(table):
        return table.tocsr()[index].toarray()
    if isinstance(table, pd.DataFrame):
        subset = table.iloc[index]
        return np.asarray(subset.astype(object).where(subset.notna(), np.nan).infer_objects())
    return np.asarray(table)[index]


def _compare_values(values: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that equal `row`, to the precision of a float32 copy."""
    if values.dtype.kind in "fiub" and row.dtype.kind in "fiub":
        return np.isclose(values, row, rtol=1e-6, atol=0, equal_nan=True)
    return values.astype(str) == row.astype(str)
