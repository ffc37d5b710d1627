"""Converts in-memory data, such as arrays and `(X, y)` pairs, to DataFrames."""

import os
from typing import Any

import numpy as np
import pandas as pd

from harness.config.request import IS_ARRAY
from harness.core.errors import InputError


def is_xy_pair(data: Any) -> bool:
    """Return whether `data` is `(X, y)`, as opposed to a tuple of two tables."""
    if not isinstance(data, tuple) or len(data) != 2:
        return False
    X, y = data
    if isinstance(X, str | os.PathLike | tuple) or isinstance(y, str | os.PathLike):
        return False
    return not isinstance(y, pd.DataFrame) or y.shape[1] == 1


def convert_to_table(data: Any, target: Any = None) -> tuple[pd.DataFrame, Any]:
    """Return `data` as a DataFrame, and the name of its target column: `target`, if given."""
    if not is_xy_pair(data):
        return _convert_to_frame(data), target
    X, y = data
    frame = _convert_to_frame(X)
    if np.shape(y) not in ((len(frame),), (len(frame), 1)):
        raise InputError(
            f"X has {len(frame):,} rows, so y needs as many values, not {np.shape(y)}.",
            code="target-length-mismatch",
        )
    if isinstance(y, pd.DataFrame):
        y = y.iloc[:, 0]
    column = pd.Series(np.ravel(y) if isinstance(y, np.ndarray) else y)
    name = target or ("target" if column.name is None else str(column.name))
    if name in frame.columns:
        raise InputError(
            f"X has a column '{name}', which is y's name. Drop it, or rename y.",
            code="target-name-conflict",
        )
    return frame.assign(**{name: column.array}), name  # aligned by position, as in scikit-learn


def _convert_to_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("x0" if data.name is None else data.name)
    rows = data.toarray() if hasattr(data, "toarray") else data
    if not (isinstance(rows, list) or getattr(rows, "ndim", None) == 2):
        raise InputError(
            "data must be a file's path, a DataFrame, a 2-D array or (X, y), "
            f"not {type(data).__name__}.",
            code="invalid-data-type",
        )
    frame = pd.DataFrame(rows).infer_objects().add_prefix("x")
    frame.attrs[IS_ARRAY] = True
    return frame
