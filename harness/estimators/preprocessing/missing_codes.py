"""Sentinel numbers and dates that represent a missing value, such as -999 and 9999-12-31."""

from collections.abc import Mapping
from typing import Any

import numpy as np

NINES = (
    *(10.0**digits - 1 for digits in range(2, 11)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9, 99999.99, 999999.9),
)
INTEGER_LIMITS = (-32768, -32767, 32767, 65535, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)
NUMBER_CODES = np.array([*NINES, *np.negative(NINES), *INTEGER_LIMITS])
FILL_VALUE = 1e20  # any larger magnitude is a fill value, such as NetCDF's 9.97e36 or -3.4e38

SENTINEL_DATES = (
    *("0001-01-01", "1000-01-01", "1111-11-11", "1601-01-01", "1753-01-01", "1800-01-01"),
    *("1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1904-01-01", "1969-12-31"),
    *("1970-01-01", "2049-12-31", "2050-01-01", "2050-12-31", "2079-06-06", "2099-01-01"),
    *("2099-12-31", "2100-01-01", "2100-12-31", "2199-12-31", "2200-01-01", "2262-04-11"),
    *("2999-01-01", "2999-12-31", "3000-01-01", "3000-12-31", "4000-01-01", "4000-12-31"),
    *("4712-12-31", "8888-12-31", "9999-01-01", "9999-09-09", "9999-12-30", "9999-12-31"),
)
DAY_CODES = np.array(SENTINEL_DATES, "datetime64[D]").astype(float)


def to_day_numbers(dates: np.ndarray) -> np.ndarray:
    """Convert `dates` to integer days since 1970, with NaN for NaT."""
    return np.where(np.isnat(dates), np.nan, dates.astype("datetime64[D]").astype(float))


def is_out_of_range(values: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    """Return a mask of the `values` outside `options["range"]`, far from the training values."""
    low, high = options.get("range", (-np.inf, np.inf))
    return (values < low) | (values > high)


def is_missing_code(
    values: np.ndarray, options: Mapping[str, Any], common_codes: np.ndarray
) -> np.ndarray:
    """Return a mask of the `values` in `options["codes"]`, or in `common_codes` if out of range."""
    mask = is_out_of_range(values, options)
    outliers = values[mask]
    mask[mask] = np.isin(outliers, common_codes) | (np.abs(outliers) >= FILL_VALUE)
    return mask | np.isin(values, options["codes"]) if "codes" in options else mask
