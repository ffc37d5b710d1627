"""The levels of a categorical column, and the rule that keeps rare values out of a model."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.value_parsing import (
    convert_categories,
    fold_label,
    get_label_sort_key,
    normalize_label,
)

MIN_MISSING_COUNT = 5  # from this many missing values, they get an indicator
INFREQUENT_LABEL = "(infrequent)"
MISSING_LABEL = "(missing)"
# A value is rare below both limits. It may identify a person, so it is never stored as text.
MIN_FREQUENCY = 5
MIN_FRACTION = 0.05
MIN_GROUP_FREQUENCY = 2
# From this many rows, a rare value may have its own statistics, stored under a hash.
MIN_HASHED_FREQUENCY = 2


def get_min_frequency(total: int, limit: int = MIN_FREQUENCY) -> int:
    """Return the count below which a value is rare among `total` rows: at most `limit`."""
    return min(limit, max(math.ceil(MIN_FRACTION * total), 1))


def find_frequent(
    codes: np.ndarray, size: int, groups: np.ndarray | None, limit: int = MIN_FREQUENCY
) -> np.ndarray:
    """Return a mask of the `size` values that are not rare among `codes`, where -1 is missing.

    `limit` rows suffice, unless they all belong to one of many `groups`, such as one patient.
    """
    is_present = codes >= 0
    counts = np.bincount(codes[is_present], minlength=size)
    is_frequent = counts >= get_min_frequency(len(codes), limit)
    if groups is not None:
        pairs = pd.unique(groups[is_present].astype(np.int64) * size + codes[is_present])
        min_group_count = get_min_frequency(len(pd.unique(groups)), MIN_GROUP_FREQUENCY)
        is_frequent &= np.bincount(pairs % size, minlength=size) >= min_group_count
    return is_frequent


class Levels:
    """Maps the values of `cells` to at most `max_levels` levels, plus one for missing cells.

    A value that `find_frequent` rejects, given `groups` and `min_frequency`, is encoded like an
    unknown one. Values are looked up by hash, and only frequent ones have their label in `labels`.
    Missing cells that are too few to learn from count as the most frequent value.
    """

    def __init__(
        self,
        cells: pd.Series,
        max_levels: int,
        groups: np.ndarray | None = None,
        min_frequency: int = MIN_HASHED_FREQUENCY,
    ) -> None:
        codes, labels = _factorize(cells)
        counts = np.bincount(codes[codes >= 0], minlength=len(labels))
        retained = np.flatnonzero(find_frequent(codes, len(labels), groups, min_frequency)).tolist()
        is_pooled = len(retained) > max_levels or not retained
        if is_pooled:
            retained = sorted(retained, key=lambda code: -counts[code])[: max_levels - 1]
        retained.sort(key=lambda code: get_label_sort_key(labels[code]))

        is_public = find_frequent(codes, len(labels), groups)
        placeholders = (f"(rare {number})" for number in itertools.count(1))
        self.labels = [labels[code] if is_public[code] else next(placeholders) for code in retained]
        self.hashes = pd.Index(_hash_labels([labels[code] for code in retained]))
        # "MALE" in new rows matches "Male", unless letter case distinguishes the training labels.
        self.folded_hashes = self.hashes[:0]
        folded_labels = [fold_label(labels[code]) for code in retained]
        variant_counts = Counter(map(fold_label, labels))
        if all(variant_counts[label] == 1 for label in folded_labels):
            self.folded_hashes = pd.Index(_hash_labels(folded_labels))
        self.missing = int(counts[retained].argmax()) if retained else 0
        self.unknown = -1
        if is_pooled:
            self.unknown = len(self.labels)
            self.labels.append(INFREQUENT_LABEL)
        if (codes < 0).sum() >= MIN_MISSING_COUNT:
            self.missing = len(self.labels)
            self.labels.append(MISSING_LABEL)
        # Truncated hashes, with no statistic attached, distinguish a rare value from a new one.
        omitted = np.setdiff1d(np.flatnonzero(counts), retained)
        self.rare = np.sort(_hash_labels([labels[code] for code in omitted]).astype(np.uint32))

    def get_codes(self, cells: pd.Series) -> np.ndarray:
        """Return the level of each of `cells`, or -1 where it has none."""
        codes, labels = _factorize(cells)
        indices = self.hashes.get_indexer(_hash_labels(labels))
        unmatched = np.flatnonzero(indices < 0)
        if len(unmatched):
            hashes = _hash_labels([fold_label(labels[code]) for code in unmatched])
            indices[unmatched] = self.folded_hashes.get_indexer(hashes)
        indices[indices < 0] = self.unknown
        return np.append(indices, self.missing)[codes]

    def find_unseen(self, cells: pd.Series) -> np.ndarray:
        """Return a mask of the `cells` whose value no training row had."""
        codes, labels = _factorize(cells)
        is_new = np.append(~np.isin(_hash_labels(labels).astype(np.uint32), self.rare), False)
        return is_new[codes] & (self.get_codes(cells) == self.unknown)


def _hash_labels(labels: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(labels, object), categorize=False)


def _factorize(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    categorical = cells.array if cells.dtype == "category" else convert_categories(cells, {})
    labels = categorical.categories.tolist()
    return categorical.codes, [
        label if isinstance(label, str) else normalize_label(label) for label in labels
    ]
