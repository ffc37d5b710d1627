"""Recognizes a model's training rows with a Bloom filter, from which they cannot be recovered."""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from harness.core.schema import stored_as, stored_record

BITS_PER_KEY = 40
MAX_BITS = 2**25
MAX_HASH_COUNT = 16
# Below this rate of chance matches, excluding all matching rows does not affect a score.
NEGLIGIBLE_MATCH_RATE = 0.02
ALPHA = 0.001


@stored_record
class TrainingRowFilter:
    """A Bloom filter of the hashes of the training rows, with and without their IDs."""

    bits: str = stored_as("bits")  # base64
    hash_count: int = stored_as("probes")
    id_columns: list[str] = stored_as("ids")  # They distinguish rows with equal features.
    # The probability that the features of a new row match the filter.
    false_positive_rate: float = stored_as("chance")

    @classmethod
    def from_rows(
        cls, features: pd.DataFrame, ids: pd.DataFrame, groups: np.ndarray | None, rows: Any = ...
    ) -> TrainingRowFilter:
        """Build the filter for `features` at the indices `rows`, without copying `features`.

        `ids` and `groups` have an entry for each of `rows`.
        """
        hashes = _hash_features(features)[rows]
        keys = hashes
        if len(ids.columns):
            keys = np.concatenate([hashes, _hash_ids(hashes, ids)])
        bits = np.zeros(min(BITS_PER_KEY * len(keys), MAX_BITS), bool)
        hash_count = min(max(round(math.log(2) * len(bits) / len(keys)), 1), MAX_HASH_COUNT)
        for indices in _iter_bit_indices(keys, hash_count, len(bits)):
            bits[indices] = True
        collision_rate = float(bits.mean()) ** hash_count
        return cls(
            bits=base64.b64encode(np.packbits(bits).tobytes()).decode(),
            hash_count=hash_count,
            id_columns=list(ids.columns),
            false_positive_rate=min(_compute_duplicate_rate(hashes, groups) + collision_rate, 1.0),
        )

    def find_training_rows(
        self, features: pd.DataFrame, raw_table: pd.DataFrame
    ) -> tuple[np.ndarray, int]:
        """Return a mask of the training rows in `features`, and the number of chance matches.

        `features` are typed. `raw_table` has the same rows unparsed, with any ID columns.
        """
        from scipy.stats import binom  # It is slow to import, and a sweep does not need it.

        hashes = _hash_features(features)
        matches_features = self._contains(hashes)
        matches_id = np.zeros(len(hashes), bool)
        match_rate = self.false_positive_rate
        has_ids = bool(self.id_columns) and set(self.id_columns) <= set(raw_table.columns)
        if has_ids:
            id_keys = _hash_ids(hashes, raw_table[self.id_columns])
            matches_id = matches_features & self._contains(id_keys)
            # A different ID is evidence of a different row, even if no training rows were equal.
            match_rate = max(match_rate, NEGLIGIBLE_MATCH_RATE / 4)
        match_count = int((matches_features & ~matches_id).sum())
        is_chance = binom.sf(match_count - 1, (~matches_id).sum(), match_rate) > ALPHA
        if is_chance and (has_ids or match_rate >= NEGLIGIBLE_MATCH_RATE):
            return matches_id, match_count
        return matches_features, 0

    def _contains(self, keys: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8)).view(bool)
        return np.all(
            [bits[i] for i in _iter_bit_indices(keys, self.hash_count, len(bits))], axis=0
        )


def _compute_duplicate_rate(hashes: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the fraction of `hashes` that also occur in another of `groups`.

    Duplicates within a group do not indicate how often a new row equals a training row.
    """
    is_duplicate = pd.Series(hashes).duplicated(keep=False).to_numpy()
    units = pd.Series(np.arange(len(hashes)) if groups is None else groups)[is_duplicate]
    return float((units.groupby(hashes[is_duplicate]).transform("nunique") > 1).sum() / len(hashes))


def _hash_features(table: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for _, column in table.items():
        if column.dtype == "category":
            values = pd.util.hash_pandas_object(column, index=False).to_numpy()
        elif column.dtype.kind == "M":
            values = column.to_numpy("datetime64[s]").view(np.uint64)
        else:
            # Single precision is unaffected by a file's rounding. Adding 0 normalizes -0.0.
            with np.errstate(over="ignore"):
                floats = column.to_numpy(np.float32) + np.float32(0)
            values = np.nan_to_num(floats, nan=np.inf).view(np.uint32)
        hashes = pd.util.hash_array(hashes + values)
    return hashes


def _hash_ids(feature_hashes: np.ndarray, ids: pd.DataFrame) -> np.ndarray:
    """Hash `ids` with four bits of `feature_hashes`, too few to recover a row by brute force."""
    keys = feature_hashes % np.uint64(16)
    for _, column in ids.items():
        # Different readers parse the same ID as 007, 7 or 7.0.
        text = column.astype("string[pyarrow]").fillna("").str.strip().str.lstrip("0")
        labels = text.str.removesuffix(".0").to_numpy(object)
        keys = pd.util.hash_array(keys + pd.util.hash_array(labels, categorize=False))
    return keys


def _iter_bit_indices(keys: np.ndarray, hash_count: int, bit_count: int) -> Iterator[np.ndarray]:
    for salt in range(1, hash_count + 1):
        yield pd.util.hash_array(keys + np.uint64(salt)) % np.uint64(bit_count)
