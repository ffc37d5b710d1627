"""Infers the format of a date column."""

import re

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.dates import (
    MAX_SERIAL_DAY,
    SERIAL_DAYS,
    TIME_FORMATS,
    UNIX_TIME_UNITS,
    infer_compact_format,
    iter_matching_formats,
    parse_dates,
)

MAX_CATEGORICAL_TIMES = 48  # so few distinct times of day are categories
SAMPLE_SIZE = 500
RUNNING_TOTAL_NAME = re.compile(r"((?<![a-z])(?i:to)|To)[ _-]?(?i:date)$")
DATE_NAME = re.compile(r"(^|[^A-Za-z])(?i:date)$|[a-z]Date$")
DATETIME_NAME = re.compile(
    r"(^|[^a-z])(when|dob|datum|fecha|date ?time|timestamp|created|updated)$|_at$|^date[ _]", re.I
)
EVENT_WORD = (
    r"day|dt|dte|ds|ts|time|month|week|period|start|end|begin|from|to|until|since|due|expiry|birth"
    r"|born|sign|up|signup|login|seen|first|last|joined|hired|opened|closed|shipped|registered"
)
# Names that denote a date only if the values are in `LIKELY_SERIAL_RANGE`.
EVENT_NAME = re.compile(
    rf"^(({EVENT_WORD})[ _-]?){{1,3}}$|ed[ _]?on$|[ _](dt|ts)$|(^|[^a-z])dates?([^a-z]|$)", re.I
)
TIMESTAMP_NAME = re.compile(r"time|epoch|unix", re.I)
IDENTIFIER_NAME = re.compile(r"(?<![A-Za-z])(?i:id|no|nr|number|key|code|index|ref)$|[a-z]I[dD]$")
QUANTITY_NAME = re.compile(
    r"price|cost|salary|wage|income|revenue|sales|amount|balance|total|count|value|volume|mileage"
    r"|population|weight|area|usd|eur|gdp|close|open|high|low|load|demand|zip|post",
    re.I,
)
SERIAL_RANGE = (20_000, 60_000)  # a spreadsheet's day numbers from 1954 to 2064
LIKELY_SERIAL_RANGE = (25_569, 51_136)  # from 1970 to 2040
MIN_AMBIGUOUS_VALUES = 5
MINUTES_PER_DAY = 1_440


def find_date_formats(values: pd.Series, date_order: str | None) -> list[str]:
    """Return the formats that parse most of the distinct `values`, given `date_order`.

    Two formats mean that the order of day and month is ambiguous.
    """
    sample = values.iloc[:: max(1, len(values) // 4)]
    formats = [form for value in sample for form in iter_matching_formats(value, date_order)]
    parsed = {
        date_format: parse_dates(values, date_format)
        for date_format in dict.fromkeys(formats)
        if len(values) > MAX_CATEGORICAL_TIMES or date_format not in TIME_FORMATS
    }
    max_count = max((dates.count() for dates in parsed.values()), default=0)
    if max_count <= len(values) / 2:
        return []
    best, *tied = [form for form, dates in parsed.items() if dates.count() == max_count]
    return [best, *(form for form in tied if not parsed[form].equals(parsed[best]))]


def infer_numeric_date_format(numbers: np.ndarray, name: str, is_time: bool = False) -> str | None:
    """Return the date format of `numbers`, the column `name`, or None if they are not dates.

    20220628 and 202206281430 are dates by their digits. 44740 and 1656426600 also need a `name`
    that denotes a date, or `is_time`. A few invalid values are ignored here and reported later.
    """
    sample = _sample_numbers(numbers)
    if not len(sample):
        return None
    min_valid_fraction = 0.6 if DATE_NAME.search(name) else 0.9
    for date_format in _list_candidate_formats(sample, name, is_time):
        dates = parse_dates(pd.Series(sample).astype("string"), date_format)
        if dates.notna().mean() >= min_valid_fraction:
            return date_format
    return None


def _list_candidate_formats(sample: np.ndarray, name: str, is_time: bool) -> list[str]:
    """Return the formats that `name`, `is_time` and the magnitude of `sample` allow."""
    formats = []
    median = np.sort(sample)[len(sample) // 2]
    if 1800_00_00 < median < 2200_00_00 or median == 9999_12_31:
        formats.append("%Y%m%d")
    elif median > 1800_00_00_00 and not IDENTIFIER_NAME.search(name):
        formats += filter(None, [infer_compact_format(f"{median:.0f}")])
    if RUNNING_TOTAL_NAME.search(name):
        return formats
    is_timestamp_name = DATE_NAME.search(name) or DATETIME_NAME.search(name)
    is_event_name = is_time or EVENT_NAME.search(name)
    if (
        DATE_NAME.search(name)
        or (is_timestamp_name and _is_in_range(sample, SERIAL_RANGE))
        or (is_event_name and _is_in_range(sample, LIKELY_SERIAL_RANGE))
    ):
        formats.append(SERIAL_DAYS)
    if median > MAX_SERIAL_DAY and (
        is_timestamp_name or is_event_name or TIMESTAMP_NAME.search(name)
    ):
        formats += UNIX_TIME_UNITS
    return formats


def may_be_serial_dates(numbers: np.ndarray, name: str) -> bool:
    """Return whether `numbers` could be spreadsheet dates, and `name` does not rule that out."""
    sample = _sample_numbers(numbers)
    if not len(sample) or not _is_in_range(sample, LIKELY_SERIAL_RANGE):
        return False
    if (
        QUANTITY_NAME.search(name)
        or IDENTIFIER_NAME.search(name)
        or RUNNING_TOTAL_NAME.search(name)
    ):
        return False
    # A time of day is a whole minute, or needs at least five decimals.
    minutes = sample * MINUTES_PER_DAY
    has_whole_minutes = np.allclose(minutes, minutes.round(), rtol=0, atol=0.01)
    is_rounded = np.allclose(sample, sample.round(4), rtol=0, atol=1e-8)
    return len(np.unique(sample)) >= MIN_AMBIGUOUS_VALUES and (has_whole_minutes or not is_rounded)


def _sample_numbers(numbers: np.ndarray) -> np.ndarray:
    sample = numbers[:: max(1, len(numbers) // SAMPLE_SIZE)]
    return sample[~np.isnan(sample)]


def _is_in_range(sample: np.ndarray, bounds: tuple[int, int]) -> bool:
    """Return whether `sample` is within `bounds`, apart from the placeholder 9999-12-31."""
    values = sample[sample != MAX_SERIAL_DAY]
    return len(values) > 0 and bool(bounds[0] < values.min() and values.max() < bounds[1])


def infer_century_start(dates: pd.Series) -> int:
    """Return the first year of the century of the two-digit years in `dates`.

    It is the middle of the longest interval that contains none of them.
    """
    years = np.unique(dates.dropna().dt.year % 100)
    intervals = np.diff(years, prepend=years[-1] - 100)
    interval = int(intervals.max())
    earliest_year = 2000 + int(years[intervals.argmax()])
    if earliest_year >= 2040 or earliest_year + 100 - interval > 2055:
        earliest_year -= 100
    return earliest_year - interval // 2
