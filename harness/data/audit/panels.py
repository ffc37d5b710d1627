"""Detects panel data: the same entities observed once in each period, such as countries by year."""

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role
from harness.data.audit.duplicates import encode_rows
from harness.data.audit.similarity import (
    MAX_SAMPLE_ROWS,
    compute_residuals,
    get_feature_names,
    subtract_group_means,
)

MIN_ENTITY_COUNT = 3
MIN_UNIQUE_FRACTION = 0.95  # of the (entity, period) pairs
MIN_FILLED_FRACTION = 0.4  # of all possible pairs; random pairs would collide in a grid this full
MIN_CORRELATION = 0.1
MIN_Z_SCORE = 3.5


def find_entities(
    dataset: Dataset, key_codes: list[np.ndarray], time: np.ndarray
) -> np.ndarray | None:
    """Return the entity of each row if `dataset` is a panel in `time`, and otherwise None.

    An entity is one of `key_codes`, or a combination of the first categorical features.
    """
    periods, period_values = pd.factorize(time, use_na_sentinel=False)
    categories = dataset.features[get_feature_names(dataset, Role.CATEGORY)]
    combinations = [encode_rows(categories.iloc[:, :count]) for count in (1, 2, 3)]
    for entities in (*key_codes, *combinations):
        entity_count = int(entities.max()) + 1
        grid_size = entity_count * len(period_values)
        if entity_count < MIN_ENTITY_COUNT or len(time) < MIN_FILLED_FRACTION * grid_size:
            continue
        pair_count = len(pd.unique(entities * len(period_values) + periods))
        if pair_count >= MIN_UNIQUE_FRACTION * len(time):
            return entities
    return None


def is_autocorrelated_within_entities(
    dataset: Dataset, entities: np.ndarray, time: np.ndarray, time_name: str
) -> bool:
    """Return whether each of `entities` has similar residuals at successive values of `time`.

    The residuals are those of `dataset` without the feature `time_name`.
    """
    rows = np.lexsort((time, entities))[:MAX_SAMPLE_ROWS]
    sorted_entities = entities[rows]
    residuals = subtract_group_means(sorted_entities, compute_residuals(dataset, rows, time_name))
    squares = (residuals**2).sum(axis=1)
    products = (residuals[1:] * residuals[:-1])[np.diff(sorted_entities) == 0]
    # Subtracting an entity's mean makes independent residuals negatively correlated.
    bias = (squares / np.bincount(sorted_entities)[sorted_entities]).sum()
    min_correlation = max(MIN_CORRELATION, MIN_Z_SCORE / np.sqrt(len(rows)))
    return bool(products.sum() + bias > min_correlation * squares.sum())
