"""Converts raw rows to a typed table, and a typed table to a matrix."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from harness.estimators.inner_folds import InnerCV, resolve_cv
from harness.estimators.mixins import StatelessTransformerMixin
from harness.estimators.preprocessing.dates import convert_dates
from harness.estimators.preprocessing.encoders import (
    DEFAULT_ENCODERS,
    CodeEncoder,
    Encoder,
    MissingIndicator,
    RowSubset,
)
from harness.estimators.preprocessing.levels import Levels
from harness.estimators.preprocessing.number_formats import convert_new_numbers
from harness.estimators.preprocessing.scalers import Scaler
from harness.estimators.preprocessing.value_parsing import (
    ParseOptions,
    convert_categories,
    convert_text,
    normalize_column_name,
)

# The `name`, the `role` and, under the stored key `spelling`, the parse options of each feature.
ColumnSpecs = Sequence[Mapping[str, Any]]

OUTPUT_KINDS = ("scaled", "unscaled", "sparse")  # attributes of `Encoder`, in the matrix's order


def _convert_new_categories(cells: pd.Series, options: ParseOptions) -> pd.Categorical:
    if "literal" in options:  # CSV readers parse "None" and "NA" as missing
        cells = convert_text(cells, options).fillna(options["literal"])
    return convert_categories(cells, options)


CONVERTERS: dict[str, Callable[[pd.Series, ParseOptions], Any]] = {
    "number": convert_new_numbers,
    "angle": convert_new_numbers,
    "date": convert_dates,
    "category": _convert_new_categories,
    "text": lambda cells, options: pd.Categorical(convert_text(cells, options).astype("str")),
}


def _to_frame(rows: Any, names: list[str]) -> pd.DataFrame:
    """Return `rows` as a DataFrame with the columns `names`, matching normalized labels."""
    if isinstance(rows, dict) or (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
        rows = pd.DataFrame(rows)
    if not isinstance(rows, pd.DataFrame):
        array = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise ValueError(f"expected rows of {len(names)} values, not the shape {array.shape}")
        return pd.DataFrame(array, columns=names, copy=False)
    if rows.columns.tolist() == names:
        return rows
    labels = [normalize_column_name(label) for label in rows.columns]
    missing_names = sorted(set(names) - set(labels), key=names.index)
    if not missing_names:
        rows = rows.set_axis(labels, axis=1)
        return rows.loc[:, ~rows.columns.duplicated()]
    if labels == [str(index) for index in range(len(names))]:
        return rows.set_axis(names, axis=1)
    raise ValueError(f"the rows lack these columns: {', '.join(map(repr, missing_names))}")


def _get_column_names(columns: ColumnSpecs, *roles: str) -> list[str]:
    """Return the names of the `columns` that have one of `roles`, or of all without `roles`."""
    return [column["name"] for column in columns if not roles or column["role"] in roles]


class TableCleaner(StatelessTransformerMixin, BaseEstimator):
    """Converts raw rows to the types of the training table, which `columns` describes."""

    def __init__(self, columns: ColumnSpecs) -> None:
        self.columns = columns

    def transform(self, X: Any) -> pd.DataFrame:
        names = _get_column_names(self.columns)
        rows = _to_frame(X, names)
        # With all numbers in one block, selecting a fold's rows is fast on a wide table.
        number_names = _get_column_names(self.columns, "number")
        block = np.empty((len(number_names), len(rows)))
        block_rows = dict(zip(number_names, block, strict=True))
        other_columns = {}
        for column in self.columns:
            name = column["name"]
            values = CONVERTERS[column["role"]](rows[name], column.get("spelling") or {})
            if name in block_rows:
                block_rows[name][:] = values
            else:
                other_columns[name] = values
        numbers = pd.DataFrame(block.T, columns=number_names, copy=False)
        if not other_columns:
            return numbers
        return pd.concat([numbers, pd.DataFrame(other_columns)], axis=1)[names]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(_get_column_names(self.columns), dtype=object)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encodes a typed table as a C-ordered float matrix, which is sparse if an encoder is wide.

    The matrix holds the scaled outputs of all encoders, then the unscaled, then the sparse ones.

    Args:
        columns: The features of the table.
        scale: "standard", "minmax" or None.
        encoders: Unfitted encoders. By default, one from `DEFAULT_ENCODERS` for each role.
        add_indicator: Whether to append indicators of missing numbers, angles and dates.
        native: Whether to skip imputation and scaling. With a `CodeEncoder`, the output is then a
            DataFrame with categorical columns.
        is_classification: Whether the target holds classes.
    """

    def __init__(
        self,
        columns: ColumnSpecs,
        scale: str | None = "standard",
        encoders: Sequence[Encoder] | None = None,
        add_indicator: bool = True,
        native: bool = False,
        is_classification: bool = False,
    ) -> None:
        self.columns = columns
        self.scale = scale
        self.encoders = encoders
        self.add_indicator = add_indicator
        self.native = native
        self.is_classification = is_classification

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        rows: np.ndarray | None = None,
        cv: InnerCV | None = None,
        memo: dict[Hashable, Any] | None = None,
    ) -> Any:
        """Fit the encoders, and encode the training rows.

        Args:
            X: The typed table.
            y: The targets of `rows`.
            rows: The indices of the training rows, which avoids a copy of `X`. By default, all.
            cv: Splits `rows` for the encodings that learn from `y`.
            memo: A cache that belongs to `X`. See `RowSubset`.
        """
        self.names_ = _get_column_names(self.columns)
        self.n_features_in_ = len(self.names_)
        subset = self._select_rows(X, rows, memo)
        if y is not None:
            y = np.asarray(y)
            subset = replace(subset, y=y, cv=resolve_cv(cv, y, seed=0))
        self.encoders_: list[Encoder] = deepcopy(list(self.encoders or ())) or [
            encoder_class(names)
            for role, encoder_class in DEFAULT_ENCODERS.items()
            if (names := _get_column_names(self.columns, role))
        ]
        if self.add_indicator and not self.native:
            names = _get_column_names(self.columns, "number", "angle", "date")
            self.encoders_.append(MissingIndicator(names))
        for encoder in self.encoders_:
            encoder.fit(subset)
        self.scaler_ = Scaler(self.scale, len(self._get_output_names("scaled")))
        return self._encode_rows(subset, fit=True)

    def transform(
        self, X: Any, rows: np.ndarray | None = None, memo: dict[Hashable, Any] | None = None
    ) -> Any:
        """Encode `X`. `rows` and `memo` are as in `fit_transform`."""
        return self._encode_rows(self._select_rows(X, rows, memo), fit=False)

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        """Convert encoded rows `X`, such as cluster centers, to the table's units. Text is None."""
        matrix = X.toarray() if sparse.issparse(X) else np.array(X, dtype=float)
        if not self.native:
            self.scaler_.inverse_transform_inplace(matrix)
        columns = dict.fromkeys(self.names_)
        for encoder, *slices in self._iter_slices():
            columns |= encoder.inverse_transform(*(matrix[:, indices] for indices in slices))
        return pd.DataFrame(columns, index=range(len(matrix)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._get_output_names(*OUTPUT_KINDS), dtype=object)

    @property
    def levels_(self) -> dict[str, Levels]:
        """The levels of each categorical column."""
        return {
            name: levels
            for encoder in self.encoders_
            for name, levels in getattr(encoder, "levels", {}).items()
        }

    def _select_rows(self, X: Any, rows: np.ndarray | None, memo: Any) -> RowSubset:
        table = _to_frame(X, self.names_)
        indices = np.arange(len(table)) if rows is None else rows
        return RowSubset(table, indices, is_classification=self.is_classification, memo=memo)

    def _get_output_names(self, *kinds: str) -> list[str]:
        return [
            name for kind in kinds for encoder in self.encoders_ for name in getattr(encoder, kind)
        ]

    def _iter_slices(self) -> Iterator[tuple[Any, ...]]:
        """Yield each encoder, followed by its slice of the matrix's columns for each kind."""
        widths = np.array(
            [[len(getattr(encoder, kind)) for encoder in self.encoders_] for kind in OUTPUT_KINDS]
        )
        ends = widths.cumsum().reshape(widths.shape)
        starts = ends - widths
        for index, encoder in enumerate(self.encoders_):
            yield encoder, *map(slice, starts[:, index], ends[:, index], strict=True)

    def _encode_rows(self, rows: RowSubset, fit: bool) -> Any:
        dense_width = len(self._get_output_names("scaled", "unscaled"))
        sparse_width = sum(len(encoder.sparse) for encoder in self.encoders_)
        is_wide = any(encoder.is_wide for encoder in self.encoders_)
        matrix = np.zeros((len(rows), dense_width if is_wide else dense_width + sparse_width))
        sparse_block: Any = sparse.csr_matrix((len(rows), sparse_width)) if is_wide else None
        for encoder, scaled_slice, unscaled_slice, sparse_slice in self._iter_slices():
            encoder.write_dense(rows, matrix[:, scaled_slice], matrix[:, unscaled_slice])
            for row_indices, offsets, values in encoder.iter_sparse(rows):
                if is_wide:
                    coordinates = row_indices, sparse_slice.start - dense_width + offsets
                    data = np.broadcast_to(values, len(row_indices))
                    sparse_block += sparse.csr_matrix((data, coordinates), sparse_block.shape)
                else:
                    matrix[row_indices, sparse_slice.start + offsets] = values
        if not self.native:
            self.scaler_.transform_inplace(matrix[:, :dense_width], fit)
        if is_wide:
            return sparse.hstack([sparse.csr_matrix(matrix), sparse_block], "csr")
        return self._restore_categories(matrix) if self.native else matrix

    def _restore_categories(self, matrix: np.ndarray) -> Any:
        """Return `matrix` as a DataFrame with categorical columns, if it holds any codes."""
        categoricals = {
            name: pd.Categorical.from_codes(matrix[:, index].astype(int), range(len(levels.labels)))
            for encoder, _, unscaled_slice, _ in self._iter_slices()
            if isinstance(encoder, CodeEncoder)
            for index, (name, levels) in enumerate(encoder.levels.items(), unscaled_slice.start)
        }
        if not categoricals:
            return matrix
        columns = dict(zip(self._get_output_names(*OUTPUT_KINDS), matrix.T, strict=True))
        return pd.DataFrame(columns | categoricals)
