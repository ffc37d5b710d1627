"""Encoders that expand dates into calendar fields, and numbers into splines."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.preprocessing import SplineTransformer

from harness.estimators.preprocessing.encoders import (
    Encoder,
    NumberEncoder,
    RowSubset,
    SparseEntries,
)

CALENDAR_FIELDS = ("year", "month", "day", "day_of_year", "day_of_week", "hour", "minute")
ONE_HOT_WIDTHS = {"month": 13, "day_of_week": 7, "hour": 24}  # months are numbered from 1


class CalendarEncoder(Encoder):
    """Outputs each calendar field that varies, from the year to the minute, for tree models."""

    def fit(self, rows: RowSubset) -> None:
        self.fields = _find_varying_fields(rows, self.names)
        self.scaled = [f"{name}=({field})" for name, field in self.fields]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        for index, (name, field) in enumerate(self.fields):
            scaled[:, index] = _get_field(rows[name], field)


class CalendarOneHotEncoder(Encoder):
    """Outputs an indicator for each month, weekday and hour, for linear models."""

    def fit(self, rows: RowSubset) -> None:
        fields = _find_varying_fields(rows, self.names)
        self.fields = [(name, field) for name, field in fields if field in ONE_HOT_WIDTHS]
        self.sparse = [
            f"{name}=({field} {value})"
            for name, field in self.fields
            for value in range(ONE_HOT_WIDTHS[field])
        ]

    def iter_sparse(self, rows: RowSubset) -> Iterator[SparseEntries]:
        start = 0
        for name, field in self.fields:
            values = _get_field(rows[name], field)
            row_indices = np.flatnonzero(~np.isnan(values))
            yield row_indices, start + values[row_indices].astype(int), 1.0
            start += ONE_HOT_WIDTHS[field]


class SplineEncoder(NumberEncoder):
    """Outputs each number, and a cubic spline basis with `knots` knots if it has enough values.

    All outputs are constant outside the training range.
    """

    def __init__(self, names: list[str], knots: int) -> None:
        super().__init__(names)
        self.knots = knots

    def fit(self, rows: RowSubset) -> None:
        super().fit(rows)
        self.splines = {}
        self.bounds = np.array([(rows[name].min(), rows[name].max()) for name in self.names]).T
        for name in self.names:
            values = rows[name].dropna().to_numpy(float)
            if len(np.unique(values)) > self.knots + 2:
                knots = np.unique(np.quantile(values, np.linspace(0, 1, self.knots)))[:, None]
                spline = SplineTransformer(knots=knots, include_bias=False, handle_missing="zeros")
                self.splines[name] = spline.fit(knots)
                self.unscaled += [f"{name}=(spline {n + 1})" for n in range(spline.n_features_out_)]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        super().write_dense(rows, scaled, unscaled)
        np.copyto(scaled, scaled.clip(*self.bounds), where=~np.isnan(self.bounds[0]))
        start = 0
        for name, spline in self.splines.items():
            end = start + spline.n_features_out_
            unscaled[:, start:end] = spline.transform(rows[name].to_numpy(float)[:, None])
            start = end


def _get_field(dates: pd.Series, field: str) -> np.ndarray:
    return getattr(dates.dt, field).to_numpy(float)


def _find_varying_fields(rows: RowSubset, names: list[str]) -> list[tuple[str, str]]:
    """Return each of the date columns `names` with each field that is not constant in `rows`."""
    dates = {name: rows[name].dropna() for name in names}
    return [
        (name, field)
        for name in names
        for field in CALENDAR_FIELDS
        if len(np.unique(_get_field(dates[name], field))) > 1
    ]
