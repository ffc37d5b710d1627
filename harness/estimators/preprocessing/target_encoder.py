"""Target and frequency encoding, for categories with too many levels for one-hot encoding."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.encoders import Encoder, RowSubset
from harness.estimators.preprocessing.levels import (
    MIN_FREQUENCY,
    MIN_HASHED_FREQUENCY,
    Levels,
    find_frequent,
    get_min_frequency,
)

MAX_LEVELS = 100_000
# A level's mean is shrunk to the overall mean as if by this many rows. No one number suits every
# column, so a single target gets both.
PRIOR_WEIGHTS = (1.5, 10.0)
MAX_PAIR_OUTPUTS = 36
MIN_PAIR_RATIO = 1.2  # of a pair's levels to either column's; below it, one implies the other
MAX_DISTINCT_FRACTION = 0.95  # of the rows; above it, a pair's levels hardly repeat

Columns = tuple[str, ...]  # one name, or a pair


class TargetEncoder(Encoder):
    """Encodes each level of the columns `names` as its count and its centred mean target.

    A training row is encoded from the other inner folds only, so it is distributed like a new row.
    Each output has independent folds; otherwise a tree could infer a row's fold from them.
    A level with too few rows has no statistics: it is encoded as zeros, like an unknown one.
    With `pairs`, the combinations of two columns' levels are encoded too.
    """

    def __init__(self, names: list[str], pairs: bool = False) -> None:
        super().__init__(names)
        self.pairs = pairs

    def fit(self, rows: RowSubset) -> None:
        targets = rows.compute_targets()
        # The mean of two or three similar salaries discloses them all, unlike a class rate.
        limit = MIN_HASHED_FREQUENCY if rows.is_classification else MIN_FREQUENCY
        self.min_frequency = get_min_frequency(len(rows), limit)
        self.levels: dict[str, Levels] = {}
        self.hashes: dict[Columns, pd.Index] = {}  # of numeric codes, and of pairs of levels
        for name in self.names:
            cells = rows[name]
            if cells.dtype.kind == "f":
                self.hashes[name,] = self._select_frequent(_hash_numbers(cells), rows)
            else:
                build_levels = partial(Levels, cells, MAX_LEVELS, rows.groups, limit)
                self.levels[name] = rows.get_or_compute((name, "levels", limit), build_levels)
        if self.pairs:
            max_pair_count = MAX_PAIR_OUTPUTS // targets.shape[1]
            self.hashes |= dict(islice(self._find_pairs(rows), max_pair_count))
        self.tables: dict[Columns, np.ndarray] = {}
        for columns, codes, size in self._iter_codes(rows):
            priors = _get_priors(columns, targets)
            means = [self._compute_means(codes, targets, size, prior) for prior in priors]
            self.tables[columns] = np.column_stack([_count_levels(codes, size), *means])
            outputs = ["count", *(f"target {n + 1}" for n in range(len(priors) * targets.shape[1]))]
            self.scaled += [f"{' & '.join(columns)}=({output})" for output in outputs]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        targets = rows.compute_targets() if rows.cv else None
        start = 0
        for columns, codes, size in self._iter_codes(rows):
            block = self.tables[columns][codes]
            if targets is not None:
                counts = _count_other_rows(rows, codes, size)
                block[:, 0] = np.where(counts < self.min_frequency, 0, counts)
                priors = _get_priors(columns, targets)
                for index, means in enumerate(np.hsplit(block[:, 1:], len(priors))):
                    means[:] = 0
                    for train, validation in rows.split_folds(start + index):
                        table = self._compute_means(
                            codes[train], targets[train], size, priors[index]
                        )
                        means[validation] = table[codes[validation]]
            block[:, 0] = np.log1p(block[:, 0])
            scaled[:, start : start + block.shape[1]] = block
            start += block.shape[1]

    def _select_frequent(self, hashes: np.ndarray, rows: RowSubset) -> pd.Index:
        """Return the distinct `hashes` that occur in enough of `rows`."""
        codes, distinct = pd.factorize(hashes)
        is_frequent = find_frequent(codes, len(distinct), rows.groups, self.min_frequency)
        return pd.Index(distinct[is_frequent])

    def _find_pairs(self, rows: RowSubset) -> Iterator[tuple[Columns, pd.Index]]:
        """Yield the pairs of columns whose combinations repeat in `rows`, with their hashes."""
        codes = {name: self._get_codes(name, rows) for name in self.levels}
        for pair in combinations(codes, 2):
            hashes = _hash_pairs(codes, pair)
            level_count = max(len(self.levels[name].labels) for name in pair)
            pair_count = len(pd.unique(hashes))
            if MIN_PAIR_RATIO * level_count < pair_count < MAX_DISTINCT_FRACTION * len(rows):
                yield pair, self._select_frequent(hashes, rows)

    def _iter_codes(self, rows: RowSubset) -> Iterator[tuple[Columns, np.ndarray, int]]:
        """Yield each column and pair, the codes of `rows`, and the number of different codes.

        The last code represents all rare and unknown values.
        """
        codes = {name: self._get_codes(name, rows) for name in self.levels}
        for name, levels in self.levels.items():
            yield (name,), codes[name], len(levels.labels) + 1
        for columns, frequent_hashes in self.hashes.items():
            if len(columns) > 1:
                hashes = _hash_pairs(codes, columns)
            else:
                hashes = _hash_numbers(rows[columns[0]])
            size = len(frequent_hashes) + 1
            yield columns, frequent_hashes.get_indexer(hashes) % size, size

    def _get_codes(self, name: str, rows: RowSubset) -> np.ndarray:
        levels = self.levels[name]
        codes = levels.get_codes(rows[name])
        return np.where(codes == levels.unknown, len(levels.labels), codes)

    def _compute_means(
        self, codes: np.ndarray, targets: np.ndarray, size: int, prior: float
    ) -> np.ndarray:
        """Return the centred mean `targets` of each of `size` `codes`, shrunk by `prior` rows."""
        counts, sums = sum_by_code(codes, targets, size)
        means = (sums - np.outer(counts, targets.mean(axis=0))) / (counts[:, None] + prior)
        means[counts < self.min_frequency] = 0
        means[-1] = 0
        return means


def _hash_numbers(cells: pd.Series) -> np.ndarray:
    # Every NaN, and both zeros, must have one bit pattern.
    return pd.util.hash_array(cells.fillna(np.inf).to_numpy(float) + 0.0)


def _hash_pairs(codes: dict[str, np.ndarray], pair: Columns) -> np.ndarray:
    return codes[pair[0]].astype(np.int64) << 32 | codes[pair[1]]


def _get_priors(columns: Columns, targets: np.ndarray) -> tuple[float, ...]:
    return PRIOR_WEIGHTS if len(columns) == targets.shape[1] == 1 else PRIOR_WEIGHTS[:1]


def _count_levels(codes: np.ndarray, size: int) -> np.ndarray:
    """Count each of `size` `codes`. The last, for rare and unknown values, counts as 0."""
    counts = np.bincount(codes, minlength=size)
    counts[-1] = 0
    return counts


def _count_other_rows(rows: RowSubset, codes: np.ndarray, size: int) -> np.ndarray:
    """Count each of `codes` in the `rows` that its row may learn from, scaled to all rows."""
    if rows.cv and rows.cv.structure.is_exchangeable:
        return _count_levels(codes, size)[codes] - 1
    counts = np.zeros(len(codes))
    for train, validation in rows.split_folds():
        train_counts = _count_levels(codes[train], size)
        counts[validation] = train_counts[codes[validation]] * len(codes) / len(train)
    return counts


def sum_by_code(codes: np.ndarray, targets: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Return the row count and the sums of `targets` for each of `size` `codes`."""
    sums = [np.bincount(codes, column, size) for column in targets.T]
    return np.bincount(codes, minlength=size), np.column_stack(sums)
