"""Converts the numbers in new rows, whose format may differ from the training table's.

A cell's value never depends on other rows. If they make it ambiguous, it is rejected.
"""

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.missing_codes import is_out_of_range
from harness.estimators.preprocessing.value_parsing import (
    ParseOptions,
    convert_numbers,
    convert_text,
    has_numeric_dtype,
    parse_numbers,
    reject_cells,
)

CURRENCY_PATTERN = r"[$€£¥₹]|Rs\.?|USD|EUR|GBP|CHF|INR"
AMBIGUOUS_NUMBER_REASON = "could hold a decimal mark or a thousands separator"


def convert_new_numbers(cells: pd.Series, options: ParseOptions) -> np.ndarray:
    """Convert `cells` to floats, and reject any whose unit or scale `options` leave ambiguous."""
    numbers = convert_numbers(cells, options, _parse_either_decimal)
    is_nonzero = np.nan_to_num(numbers) != 0
    if options.get("duration") and has_numeric_dtype(cells) and cells.dtype.kind != "m":
        reject_cells(cells, is_nonzero, "is a duration with no unit. Write it as in 1h 30m", None)
    if options.get("whole") and not options.get("settled"):
        reject_cells(cells, _may_be_thousands(numbers, options), AMBIGUOUS_NUMBER_REASON, "decimal")
    may_be_fractions = options.get("unit") == "%" and (np.abs(numbers[is_nonzero]) <= 1).all()
    if may_be_fractions and not convert_text(cells, options).str.contains("%").any():
        reason = "has no % sign, and values so small may be fractions. Write them as in 12%"
        reject_cells(cells, is_nonzero, reason, None)
    return numbers


def _may_be_thousands(numbers: np.ndarray, options: ParseOptions) -> np.ndarray:
    """Return a mask of the `numbers` like 12.345 that may mean 12345 within the range of `options`.

    A CSV reader may already have parsed the text, so only the value is available.
    """
    thousands = np.abs(np.nan_to_num(numbers)) * 1_000
    rounded = thousands.round()
    has_three_decimals = (np.abs(thousands - rounded) < 1e-6) & (rounded % 10 > 0)
    has_one_separator = (thousands > 1_000) & (thousands < 1e6)
    return has_three_decimals & has_one_separator & ~is_out_of_range(numbers * 1_000, options)


def _parse_either_decimal(text: pd.Series, options: ParseOptions) -> tuple[np.ndarray, np.ndarray]:
    """Parse `text` with the decimal mark of `options`, and where that fails with the other one."""
    digits = text
    if "unit" not in options:
        digits = text.str.replace(CURRENCY_PATTERN, "", regex=True).str.strip()
    decimal = options.get("decimal", ".")
    numbers, is_invalid = parse_numbers(digits, options)
    has_comma = digits.str.contains(",", regex=False).to_numpy(bool, na_value=False)
    if options.get("settled") or (decimal == "." and not is_invalid.any() and not has_comma.any()):
        return numbers, is_invalid
    other_options = {**options, "decimal": "," if decimal == "." else "."}
    other_numbers, is_other_invalid = parse_numbers(digits, other_options)
    is_ambiguous = np.abs(numbers - other_numbers) > 0
    uses_other_decimal = is_invalid & ~is_other_invalid
    if decimal == ",":
        has_point = digits.str.contains(".", regex=False).to_numpy(bool, na_value=False)
        has_only_point = has_point & ~has_comma
        if not options.get("grouped", True):  # a point is a decimal mark, as for a CSV reader
            numbers = np.where(has_only_point & is_ambiguous, other_numbers, numbers)
            is_ambiguous &= has_comma
        uses_other_decimal |= has_only_point & (numbers == other_numbers)
    if not uses_other_decimal.any():
        is_ambiguous &= (
            has_comma & is_out_of_range(numbers, options) & ~is_out_of_range(other_numbers, options)
        )
    reject_cells(text, is_ambiguous, AMBIGUOUS_NUMBER_REASON, "decimal")
    return np.where(is_invalid, other_numbers, numbers), is_invalid & is_other_invalid
