"""Estimates the cost of a prediction from a model's structure, so that it is machine-independent.

An estimator whose attributes do not reveal its cost can define `get_prediction_cost()`, which
returns the number of values that predicting one row reads, and the seconds that it takes.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.core.dataset import Dataset, Role
from harness.inspection.subsets import sample_indices

# Seconds for one row, on a typical core.
SECONDS_PER_FEATURE = 1e-7
SECONDS_PER_CHARACTER = 1.5e-6
SECONDS_PER_MODEL_BYTE = 1.5e-11
MAX_MODEL_SECONDS = 5e-5  # A row follows one path in each tree, whatever the tree's size.
# For each value in the training rows that a model stores.
SECONDS_PER_KERNEL_VALUE = 8e-10
SECONDS_PER_NEIGHBOR_VALUE = 1e-10
KERNEL_ROW_ATTRIBUTES = ("support_vectors_", "X_train_", "X_fit_")
SAMPLE_ROW_COUNT = 200


def estimate_prediction_work(estimator: Any, feature_count: int) -> int:
    """Estimate how many values `estimator` reads to predict a row of `feature_count` features."""
    if hasattr(estimator, "get_prediction_cost"):
        return estimator.get_prediction_cost()[0]
    kernel_rows = getattr(estimator, "support_", getattr(estimator, "X_fit_", ()))
    stored_row_count = getattr(estimator, "n_samples_fit_", 0) or np.shape(kernel_rows)[0]
    return max(feature_count, 10) * max(stored_row_count, 100)


def estimate_row_seconds(model: Any, model_bytes: int, dataset: Dataset) -> float:
    """Estimate the seconds that `model`, pickled in `model_bytes`, takes for a row of `dataset`."""
    sample = dataset.features.take(sample_indices(len(dataset.features), SAMPLE_ROW_COUNT))
    texts = [sample[c.name].astype("string") for c in dataset.columns if c.role is Role.TEXT]
    character_count = sum(text.str.len().sum() for text in texts) / len(sample)
    seconds = sample.shape[1] * SECONDS_PER_FEATURE + character_count * SECONDS_PER_CHARACTER

    estimators = list(_iter_estimators(model, set()))
    rounded_bytes = 2 ** round(math.log2(model_bytes))  # A pickle contains machine-specific paths.
    seconds += max(
        (e.get_prediction_cost()[1] for e in estimators if hasattr(e, "get_prediction_cost")),
        default=min(rounded_bytes * SECONDS_PER_MODEL_BYTE, MAX_MODEL_SECONDS),
    )
    for estimator in estimators:
        state = getattr(estimator, "__dict__", {})
        kernel_size = sum(getattr(state.get(name), "size", 0) for name in KERNEL_ROW_ATTRIBUTES)
        index_size = state.get("n_samples_fit_", 0) * state.get("n_features_in_", 0)
        seconds += kernel_size * SECONDS_PER_KERNEL_VALUE + index_size * SECONDS_PER_NEIGHBOR_VALUE
    return float(seconds)


def _iter_estimators(value: Any, visited_ids: set[int]) -> Iterator[Any]:
    """Yield the estimators nested in `value`, except those in `visited_ids`."""
    children: Any = value if isinstance(value, list | tuple) else ()
    if hasattr(value, "fit") and not isinstance(value, type) and id(value) not in visited_ids:
        visited_ids.add(id(value))
        yield value
        children = getattr(value, "__dict__", {}).values()
    for child in children:
        if not isinstance(child, str | int | float):
            yield from _iter_estimators(child, visited_ids)
