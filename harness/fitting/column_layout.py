"""Translate a parameter that refers to a table's columns to the columns of its encoded matrix."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from harness.estimators.column_parameters import (
    DEFAULT_BY_VECTOR_PARAMETER,
    INTERACTION_PARAMETERS,
    MONOTONE_PARAMETERS,
    SUBSET_PARAMETERS,
)
from harness.utils.feature_names import get_source_column


@dataclass(frozen=True)
class ColumnLayout:
    """How the columns of a table map to the columns of an estimator's input matrix."""

    input_columns: Sequence[str]  # of the table, in order; an index refers to these
    feature_columns: Sequence[str]  # the input columns that are encoded
    output_names: Sequence[str]  # of the matrix
    matrix: Any = None

    def translate(self, owner: Any, name: str, value: Any) -> Any:
        """Return the `value` of the parameter `name` of `owner` in terms of matrix columns."""
        if isinstance(value, str):
            value = _parse_string(name, value)
        if name in DEFAULT_BY_VECTOR_PARAMETER:
            vector = self._translate_vector(name, value)
            return tuple(vector) if _is_xgboost(owner) else vector
        if name in SUBSET_PARAMETERS:
            return self._translate_subset(name, value)
        groups = [indices for group in value if (indices := self._translate_subset(name, group))]
        # XGBoost takes column indices only as JSON.
        return json.dumps(groups) if _is_xgboost(owner) else groups

    @cached_property
    def _indices_by_column(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {column: [] for column in self.input_columns}
        feature_columns = set(self.feature_columns)
        for index, output_name in enumerate(self.output_names):
            indices.setdefault(get_source_column(output_name, feature_columns), []).append(index)
        return indices

    def _resolve_column(self, parameter: str, key: Any) -> str:
        """Return the column that `key`, a name or an index in `parameter`, refers to."""
        if key in self.input_columns:
            return key
        is_index = isinstance(key, Integral) or str(key).isdecimal()
        if is_index and 0 <= int(key) < len(self.input_columns):
            return self.input_columns[int(key)]
        raise ValueError(
            f"{parameter} refers to the column {key!r}, but the input columns are "
            f"{list(self.input_columns)}."
        )

    def _pair_with_columns(self, parameter: str, values: Sequence[Any]) -> dict[str, Any]:
        """Return the `values` of `parameter`, one per column, by column name."""
        for columns in (self.input_columns, self.feature_columns):
            if len(values) == len(columns):
                return dict(zip(columns, values, strict=True))
        raise ValueError(
            f"{parameter} has {len(values)} values, but needs one for each of the "
            f"{len(self.input_columns)} input columns: {list(self.input_columns)}."
        )

    def _translate_subset(self, parameter: str, keys: Any) -> list[int]:
        keys = np.atleast_1d(np.array(list(keys) if isinstance(keys, set) else keys, dtype=object))
        if len(keys) and all(isinstance(key, bool | np.bool_) for key in keys):
            mask = self._pair_with_columns(parameter, keys)
            keys = [column for column, is_selected in mask.items() if is_selected]
        columns = {self._resolve_column(parameter, key) for key in keys}
        return sorted(index for column in columns for index in self._indices_by_column[column])

    def _translate_vector(self, parameter: str, values: Any) -> list[Any]:
        if not isinstance(values, Mapping):
            values = self._pair_with_columns(parameter, np.atleast_1d(values).tolist())
        vector = [DEFAULT_BY_VECTOR_PARAMETER[parameter]] * len(self.output_names)
        for key, value in values.items():
            column = self._resolve_column(parameter, key)
            factors = dict.fromkeys(self._indices_by_column[column], 1)
            if parameter in MONOTONE_PARAMETERS and value and factors:
                factors = self._get_monotone_signs(parameter, column)
            for index, factor in factors.items():
                vector[index] = factor * value
        return vector

    def _get_monotone_signs(self, parameter: str, column: str) -> dict[int, int]:
        """Return for each matrix column of `column` whether it rises (1) or falls (-1) with it."""
        missing_flags = (f"{column} is missing", f"{column}=(missing)")
        indices = [
            index
            for index in self._indices_by_column[column]
            if self.output_names[index] not in missing_flags
        ]
        names = [self.output_names[index] for index in indices]
        if names == [column] and self._count_categories(indices[0]) <= 2:
            return {indices[0]: 1}
        if len(names) == 2 and all(re.match(rf"{re.escape(column)}=(?!\()", n) for n in names):
            return {indices[0]: -1, indices[1]: 1}
        raise ValueError(
            f"{parameter} constrains the column {column!r}, which is not encoded as one number or "
            f"as two categories. The input columns are {list(self.input_columns)}."
        )

    def _count_categories(self, index: int) -> int:
        if not isinstance(self.matrix, pd.DataFrame):
            return 0
        return len(getattr(self.matrix.dtypes.iloc[index], "categories", ()))


def _is_xgboost(estimator: Any) -> bool:
    return any("xgboost" in base.__module__.split(".") for base in type(estimator).__mro__)


def _parse_string(parameter: str, text: str) -> Any:
    """Parse `text`, the boosting libraries' string form of `parameter`, such as "(1,0,-1)"."""
    if parameter in INTERACTION_PARAMETERS:
        return [_split_items(group) for group in re.findall(r"\[([^][]*)\]", text)]
    if parameter in SUBSET_PARAMETERS:
        return _split_items(text.removeprefix("name:"))
    pairs = [item.rpartition(":") for item in _split_items(text.strip("()[] "))]
    if ":" in text:
        return {key: json.loads(value) for key, _, value in pairs}
    return [json.loads(value) for _, _, value in pairs]


def _split_items(text: str) -> list[str]:
    return [item.strip(" '\"") for item in text.split(",") if item.strip()]
