"""Validation of inputs and parameters, and the private scikit-learn names that it needs.

pyproject.toml pins scikit-learn below the next minor version that has not been tested.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils._param_validation import (
    Interval,
    InvalidParameterError,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight

__all__ = ["Interval", "InvalidParameterError", "StrOptions", "validate_parameter_constraints"]

OUTPUT_CONFIG = "_sklearn_output_config"  # the attribute that `set_output` writes
SOFT_CLIP_LIMIT = 3.0

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE_INTEGER = Interval(Integral, 0, None, closed="left")
POSITIVE_REAL = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="left")


def check_parameters(estimator: Any) -> None:
    """Raise the error that `fit` would for a parameter of `estimator` outside its constraints."""
    if hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()


def check_sample_weight(sample_weight: Any, X: Any) -> np.ndarray:
    """Return `sample_weight` as a non-negative float for each row of `X`, or ones if it is None."""
    return _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of `y`, and the class index of each row."""
    check_classification_targets(y)
    classes, class_indices = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("The training rows hold only one class; a classifier needs at least two.")
    return classes, class_indices


def soft_clip(X: Any) -> Any:
    """Return a float32 copy of `X`, squashed into ±`SOFT_CLIP_LIMIT` to bound its outliers."""
    with np.errstate(over="ignore"):
        X = X.astype(np.float32)
    values = X.data if issparse(X) else X
    values.clip(-1e9, 1e9, out=values)  # keeps the squares finite
    values /= np.sqrt(1 + np.square(values / SOFT_CLIP_LIMIT))
    return X
