"""Rebuilds the user's table from the typed features, for a pipeline with its own transformers."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from harness.estimators.mixins import StatelessTransformerMixin
from harness.estimators.preprocessing.value_parsing import normalize_label

BLANK_LABEL = "(blank)"  # the category that `TableCleaner` gives to frequent missing values


class SourceTableBuilder(StatelessTransformerMixin, BaseEstimator):
    """Restores the column order and dtypes of the source table. It learns nothing.

    Args:
        dtypes: The dtype of each output column, in order.
        constants: The value of each output column that is not a feature.
        text_columns: The columns in which a missing value becomes an empty string.
        as_array: Whether the output is an array, not a DataFrame.
    """

    def __init__(
        self,
        dtypes: Mapping[str, Any],
        constants: Mapping[str, float],
        text_columns: Sequence[str] = (),
        as_array: bool = False,
    ) -> None:
        self.dtypes = dtypes
        self.constants = constants
        self.text_columns = text_columns
        self.as_array = as_array

    def transform(self, X: pd.DataFrame) -> Any:
        """Return the typed features `X` as the source table held them."""
        columns = {name: self._build_column(X, name) for name in self.dtypes}
        table = pd.DataFrame(columns, index=X.index)
        return table.to_numpy() if self.as_array else table

    def _build_column(self, features: pd.DataFrame, name: str) -> Any:
        if name in self.constants:
            return self.constants[name]
        values = features[name]
        dtype = self.dtypes[name]
        if name in self.text_columns:
            values = values.astype(object).fillna("")
        elif values.dtype == "category":
            values = _parse_labels(values.astype(object), dtype)
        # New rows may hold fractions or missing values in a column of integers or booleans.
        if dtype.kind in "iub" and not (values.astype(float) % 1 == 0).all():
            return values.astype(float)
        return values.astype(dtype)


def _parse_labels(labels: pd.Series, dtype: Any) -> pd.Series:
    """Convert the category `labels`, which are strings, to the values that `dtype` holds."""
    labels = labels.mask(labels == BLANK_LABEL)
    if isinstance(dtype, pd.CategoricalDtype):
        return labels.map({normalize_label(value): value for value in dtype.categories})
    if dtype.kind == "b":
        return labels.map({"False": 0.0, "True": 1.0, "0": 0.0, "1": 1.0})
    if dtype.kind in "iuf":
        return pd.to_numeric(labels, errors="coerce")
    return labels
