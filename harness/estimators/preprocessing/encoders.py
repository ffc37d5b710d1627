"""The `Encoder` base class, and the default encoder of each column role."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from harness.estimators.inner_folds import Fold, InnerCV
from harness.estimators.preprocessing.levels import MIN_MISSING_COUNT, Levels

type SparseEntries = tuple[np.ndarray, np.ndarray, np.ndarray | float]  # rows, columns, values

MAX_BLOCK_SIZE = 1_000_000  # elements of a temporary array
# One-hot columns split this many matrix elements between them, within the bounds on their levels.
ONE_HOT_BUDGET = 10_000_000
MIN_LEVEL_LIMIT = 32
MAX_LEVEL_LIMIT = 256
INNER_FOLD_COUNT = 5
TIME_FOLD_COUNT = 10  # larger, since the rows of the earliest fold have no training rows
MAX_ENCODED_CLASSES = 10
CHARACTER_PATTERNS = {"digits": r"\d", "capitals": r"\p{Lu}"}
DAYS_BY_CYCLE = {"year": 365.2425, "week": 7.0, "day": 1.0}
UNIX_EPOCH = np.datetime64(0, "us")


@dataclass(frozen=True)
class RowSubset:
    """The rows at `indices` of the typed `table`. It copies a column only when that is accessed.

    Attributes:
        y: The targets of the rows. Set, with `cv`, only for the training rows of a supervised fit.
        cv: The inner cross-validator of the rows.
        is_classification: Whether `y` holds classes.
        memo: A cache that all encodings of `table` use. The second item of a key identifies the
            rows, and is None for an entry that applies to the whole table.
    """

    table: pd.DataFrame
    indices: np.ndarray
    y: np.ndarray | None = None
    cv: InnerCV | None = None
    is_classification: bool = False
    memo: dict[Hashable, Any] | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, name: str) -> pd.Series:
        return self.table[name].take(self.indices)

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.cv is None else self.cv.structure.groups

    def compute_targets(self) -> np.ndarray:
        """Return centered columns: the target, or an indicator of each most frequent class."""
        if self.y is None:
            raise ValueError("This encoding learns from the target, so fit needs y.")
        columns = self.y[:, None]
        if self.is_classification:
            classes, counts = np.unique(columns, return_counts=True)
            column_count = 1 if len(classes) == 2 else MAX_ENCODED_CLASSES
            columns = columns == classes[np.argsort(-counts, kind="stable")[:column_count]]
        return columns - columns.mean(axis=0)

    def split_folds(self, repetition: int = 0) -> list[Fold]:
        """Return folds that are independent of any other `repetition`, and of early stopping."""
        assert self.cv is not None
        n_splits = INNER_FOLD_COUNT if self.cv.structure.time is None else TIME_FOLD_COUNT
        return replace(self.cv, n_splits=n_splits, repetition=repetition).split()

    def get_or_compute(
        self, key: Hashable, compute: Callable[[], Any], is_table_wide: bool = False
    ) -> Any:
        """Return `compute()`, cached under `key` for these rows, or for all if `is_table_wide`."""
        if self.memo is None:
            return compute()
        key = key, None if is_table_wide else sha256(self.indices.tobytes()).digest()
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    def map_distinct_texts(
        self, name: str, key: Hashable, function: Callable[[pd.Index], Any]
    ) -> Any:
        """Return `function` of the distinct texts in column `name`, cached under `key`."""
        texts = self.table[name].astype("category").array.categories
        # The entry references `texts`, so that its id cannot be reused.
        return self.get_or_compute(
            (key, id(texts)), lambda: (function(texts), texts), is_table_wide=True
        )[0]


class Encoder:
    """Encodes the columns `names` of a typed table as columns of a matrix.

    `fit` sets the three lists of output names.

    Attributes:
        scaled: The dense outputs that are then imputed and scaled.
        unscaled: The dense outputs that are then only imputed.
        sparse: The outputs that are mostly 0.
        is_wide: Whether the outputs are too many for a dense matrix.
    """

    is_wide = False

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.scaled: list[str] = []
        self.unscaled: list[str] = []
        self.sparse: list[str] = []

    def fit(self, rows: RowSubset) -> None:
        raise NotImplementedError

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        """Write the dense outputs for `rows` to `scaled` and `unscaled`, with NaN if missing."""

    def iter_sparse(self, rows: RowSubset) -> Iterator[SparseEntries]:
        """Yield the nonzero entries of the sparse outputs for `rows`."""
        yield from ()

    def inverse_transform(
        self, scaled: np.ndarray, unscaled: np.ndarray, sparse: np.ndarray
    ) -> Mapping[str, Any]:
        """Return the columns, by name, that `scaled`, `unscaled` and `sparse` encode."""
        return {}


class NumberEncoder(Encoder):
    """Copies numbers in blocks of rows, which is faster than by column on a wide table."""

    def fit(self, rows: RowSubset) -> None:
        self.scaled = self.names

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        table = rows.table if rows.table.columns.tolist() == self.names else rows.table[self.names]
        numbers = table.to_numpy(float)
        step = max(1, MAX_BLOCK_SIZE // len(self.names))
        for start in range(0, len(rows), step):
            scaled[start : start + step] = numbers[rows.indices[start : start + step]]

    def inverse_transform(self, scaled: Any, unscaled: Any, sparse: Any) -> Mapping[str, Any]:
        return dict(zip(self.names, scaled.T, strict=True))


class AngleEncoder(Encoder):
    """Outputs the sine and cosine of angles in degrees."""

    def fit(self, rows: RowSubset) -> None:
        self.unscaled = _get_cyclic_names(self.names)

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        for index, name in enumerate(self.names):
            unscaled[:, 2 * index : 2 * index + 2] = _encode_cyclic(rows[name].to_numpy(float), 360)

    def inverse_transform(self, scaled: Any, unscaled: Any, sparse: Any) -> Mapping[str, Any]:
        degrees = np.degrees(np.arctan2(unscaled[:, ::2], unscaled[:, 1::2])) % 360
        return dict(zip(self.names, degrees.T, strict=True))


class DateEncoder(Encoder):
    """Outputs days since 1970, and the sine and cosine of each cycle that the dates span."""

    def fit(self, rows: RowSubset) -> None:
        self.scaled = self.names
        self.cycles = [(name, cycle) for name in self.names for cycle in _find_cycles(rows[name])]
        self.unscaled = _get_cyclic_names([f"{name} in {cycle}" for name, cycle in self.cycles])

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        days = {name: _to_days(rows[name]) for name in self.names}
        scaled[:] = np.column_stack(list(days.values()))
        for index, (name, cycle) in enumerate(self.cycles):
            period = DAYS_BY_CYCLE[cycle]
            unscaled[:, 2 * index : 2 * index + 2] = _encode_cyclic(days[name], period)

    def inverse_transform(self, scaled: Any, unscaled: Any, sparse: Any) -> Mapping[str, Any]:
        dates = UNIX_EPOCH + np.round(scaled * 86_400).astype("timedelta64[s]")
        return dict(zip(self.names, dates.T, strict=True))


class OneHotEncoder(Encoder):
    """Outputs an indicator for each of a categorical column's most frequent values."""

    def fit(self, rows: RowSubset) -> None:
        budget = ONE_HOT_BUDGET // max(1, len(rows) * len(self.names))
        max_levels = min(max(budget, MIN_LEVEL_LIMIT), MAX_LEVEL_LIMIT)
        self.levels = {name: Levels(rows[name], max_levels, rows.groups) for name in self.names}
        self.slices = {}  # of `self.sparse`
        for name, levels in self.levels.items():
            self.slices[name] = slice(len(self.sparse), len(self.sparse) + len(levels.labels))
            self.sparse += [f"{name}={label}" for label in levels.labels]

    def iter_sparse(self, rows: RowSubset) -> Iterator[SparseEntries]:
        for name, levels in self.levels.items():
            codes = levels.get_codes(rows[name])
            row_indices = np.flatnonzero(codes >= 0)
            yield row_indices, self.slices[name].start + codes[row_indices], 1.0

    def inverse_transform(self, scaled: Any, unscaled: Any, sparse: Any) -> Mapping[str, Any]:
        return {
            name: pd.Categorical.from_codes(sparse[:, self.slices[name]].argmax(1), levels.labels)
            for name, levels in self.levels.items()
        }


class CodeEncoder(Encoder):
    """Outputs the integer code of each category, for a library with native categorical support."""

    def fit(self, rows: RowSubset) -> None:
        self.levels = {
            name: Levels(rows[name], MAX_LEVEL_LIMIT, rows.groups) for name in self.names
        }
        self.unscaled = self.names

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        for index, (name, levels) in enumerate(self.levels.items()):
            unscaled[:, index] = levels.get_codes(rows[name])

    def inverse_transform(self, scaled: Any, unscaled: Any, sparse: Any) -> Mapping[str, Any]:
        codes = np.nan_to_num(unscaled, nan=-1).round().astype(int)
        return {
            name: pd.Categorical.from_codes(codes[:, index], levels.labels)
            for index, (name, levels) in enumerate(self.levels.items())
        }


class TextEncoder(Encoder):
    """Outputs the log counts of a text's characters, digits and capitals. See also `text.py`."""

    def fit(self, rows: RowSubset) -> None:
        statistics = ("length", *CHARACTER_PATTERNS)
        self.scaled = [f"{name}=({statistic})" for name in self.names for statistic in statistics]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        for name, block in zip(self.names, np.hsplit(scaled, len(self.names)), strict=True):
            codes = rows.table[name].astype("category").array.codes[rows.indices]
            block[:] = rows.map_distinct_texts(name, "characters", _count_characters)[codes]


class MissingIndicator(Encoder):
    """Outputs an indicator for each column that is often missing, which imputation would hide."""

    def fit(self, rows: RowSubset) -> None:
        has_missing = rows.table[self.names].isna().any()
        self.names = [
            name
            for name in has_missing.index[has_missing]
            if rows[name].isna().sum() >= MIN_MISSING_COUNT
        ]
        self.sparse = [f"{name} is missing" for name in self.names]

    def iter_sparse(self, rows: RowSubset) -> Iterator[SparseEntries]:
        for index, name in enumerate(self.names):
            row_indices = np.flatnonzero(rows[name].isna())
            yield row_indices, np.full(len(row_indices), index), 1.0


# By column role, in the order of their outputs.
DEFAULT_ENCODERS: dict[str, type[Encoder]] = {
    "number": NumberEncoder,
    "angle": AngleEncoder,
    "date": DateEncoder,
    "category": OneHotEncoder,
    "text": TextEncoder,
}


def _count_characters(texts: pd.Index) -> np.ndarray:
    """Return a row of log counts for each of `texts`, and a last row for a missing text."""
    strings = pd.Series([*texts, ""], dtype="string[pyarrow]").str
    counts = [strings.len(), *map(strings.count, CHARACTER_PATTERNS.values())]
    return np.log1p(np.array(counts, float).T)


def _get_cyclic_names(names: list[str]) -> list[str]:
    return [f"{function}({name})" for name in names for function in ("sin", "cos")]


def _encode_cyclic(values: np.ndarray, period: float) -> np.ndarray:
    phases = values % period * (2 * np.pi / period)
    return np.column_stack([np.sin(phases), np.cos(phases)])


def _to_days(dates: pd.Series) -> np.ndarray:
    return (dates.to_numpy("datetime64[us]") - UNIX_EPOCH) / np.timedelta64(1, "D")


def _find_cycles(dates: pd.Series) -> list[str]:
    """Return the cycles that `dates` cover to 90% or more, at more than one phase."""
    days = _to_days(dates.dropna())
    return [
        cycle
        for cycle, period in DAYS_BY_CYCLE.items()
        if len(days) and np.ptp(days) > 0.9 * period and np.ptp(days % period) > 1e-6
    ]
