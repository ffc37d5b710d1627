"""Select the encoders for a table's columns, according to the algorithm's `Encoding`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import MAX_ONE_HOT_CATEGORIES, Role
from harness.core.job import Encoding, Preprocessing
from harness.estimators.preprocessing.basis_encoders import (
    CalendarEncoder,
    CalendarOneHotEncoder,
    SplineEncoder,
)
from harness.estimators.preprocessing.encoders import (
    AngleEncoder,
    CodeEncoder,
    DateEncoder,
    Encoder,
    NumberEncoder,
    OneHotEncoder,
    RowSubset,
    TextEncoder,
)
from harness.estimators.preprocessing.target_encoder import TargetEncoder
from harness.estimators.preprocessing.text import (
    ReducedTextEncoder,
    SparseTextEncoder,
    TextScoreEncoder,
)

MIN_ROWS_PER_CODE = 3  # on average
MIN_RANGE_PER_CODE = 10
MIN_MEDIAN_LETTERS = 5  # for the n-grams of a category to be informative
SAMPLED_VALUE_COUNT = 200


def select_encoders(
    columns: Sequence[dict[str, Any]], rows: RowSubset, preprocessing: Preprocessing
) -> list[Encoder]:
    """Return unfitted encoders for `columns` in output order, given the training `rows`."""
    numbers, angles, dates, categories, texts = (
        [column["name"] for column in columns if column["role"] == role]
        for role in (Role.NUMBER, Role.ANGLE, Role.DATE, Role.CATEGORY, Role.TEXT)
    )
    encoding = preprocessing.encoding
    knot_count = preprocessing.spline_knots
    is_native = encoding is Encoding.NATIVE
    uses_target = encoding is not Encoding.ONEHOT
    high_cardinality = [
        name for name in categories if uses_target and rows[name].nunique() > MAX_ONE_HOT_CATEGORIES
    ]
    low_cardinality = [name for name in categories if name not in high_cardinality]
    texts += [name for name in high_cardinality if _is_text_like(rows[name])]
    encodes_codes = is_native and preprocessing.encodes_integer_codes
    codes = [name for name in numbers if encodes_codes and _is_code_like(rows[name])]

    encoders = [
        SplineEncoder(numbers, knot_count) if knot_count else NumberEncoder(numbers),
        AngleEncoder(angles),
        DateEncoder(dates),
        CodeEncoder(low_cardinality) if is_native else OneHotEncoder(low_cardinality),
        # If most columns have a high cardinality, a model has no other source of interactions.
        TargetEncoder(high_cardinality + codes, pairs=len(high_cardinality) > len(columns) / 2),
        TextEncoder(texts),
    ]
    if encoding is Encoding.SPARSE:
        encoders.append(SparseTextEncoder(texts))
    else:
        encoders += [ReducedTextEncoder(texts), TextScoreEncoder(texts if uses_target else [])]
    if is_native or encoding is Encoding.TREES:
        encoders.append(CalendarEncoder(dates))
    elif knot_count:
        encoders.append(CalendarOneHotEncoder(dates))
    return [encoder for encoder in encoders if encoder.names]


def _is_text_like(column: pd.Series) -> bool:
    values = pd.Series(
        list(column.dropna().unique()[:SAMPLED_VALUE_COUNT]), dtype="string[pyarrow]"
    )
    return bool(values.str.count(r"\pL").median() >= MIN_MEDIAN_LETTERS)


def _is_code_like(column: pd.Series) -> bool:
    """Return whether `column` holds repeated integers that are sparse within their range."""
    values = column.to_numpy(float)
    if np.nansum(values[:SAMPLED_VALUE_COUNT] % 1):  # avoids sorting most numeric columns
        return False
    distinct = np.unique(values[~np.isnan(values)])
    return bool(
        MAX_ONE_HOT_CATEGORIES < len(distinct) <= len(values) / MIN_ROWS_PER_CODE
        and not (distinct % 1).any()
        and np.ptp(distinct) > MIN_RANGE_PER_CODE * len(distinct)
    )
