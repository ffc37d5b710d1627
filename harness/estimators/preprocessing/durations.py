"""Parses durations in words, in clock notation and in ISO 8601."""

import re

import numpy as np
import pandas as pd

SECONDS_BY_UNIT_PATTERN = {
    "y|yrs?|years?": 365.2425 * 86_400,
    "mos?|mons?|months?": 365.2425 * 7_200,
    "w|wks?|weeks?": 7 * 86_400,
    "d|days?": 86_400,
    "h|hrs?|hours?": 3_600,
    "m|mn|mins?|minutes?": 60,
    "s|secs?|seconds?": 1,
    "ms|msecs?|milliseconds?": 1e-3,
}
UNITS_PATTERN = "".join(
    rf"(?:(\d+(?:[.,]\d+)?) ?(?:{unit})(?![a-z])\.?,? ?(?:and )?)?"
    for unit in SECONDS_BY_UNIT_PATTERN
)
# Eight or more digits before a colon are a compact date, as in 2022062814:30.
CLOCK_PATTERN = r"(?:\+?(?:(\d{1,7}):)?(\d{1,7}):([0-5]\d(?:[.,]\d+)?))?"
DURATION = re.compile(f"(-?){UNITS_PATTERN}{CLOCK_PATTERN}")
SECONDS_BY_GROUP = np.array([*SECONDS_BY_UNIT_PATTERN.values(), 3_600, 60, 1])
MAX_DURATION_LENGTH = 80


def parse_durations(text: pd.Series) -> np.ndarray:
    """Return the seconds in each cell of `text`, or NaN. "90:00" is minutes and seconds.

    >>> parse_durations(pd.Series(["1h 30m", "0 days 01:30:00", "PT90M", "90:00", "90"])).tolist()
    [5400.0, 5400.0, 5400.0, 5400.0, nan]
    """
    codes, distinct = pd.factorize(text)
    return np.array([*map(_parse_duration, distinct), np.nan])[codes]


def _parse_duration(value: str) -> float:
    value = value.lower()
    if iso := re.fullmatch(r"(-?)p([\d.,ymwd]*)(?:t([\d.,hms]+))?", value):
        value = iso[1] + iso[2].replace("m", "mo") + (iso[3] or "")
    value = re.sub(r"(\d ?h ?[0-5]\d)$", r"\1m", value)  # 1h30
    match = DURATION.fullmatch(value) if len(value) <= MAX_DURATION_LENGTH else None
    if not match or not any(match.groups()[1:]):
        return np.nan
    sign, *amounts = match.groups("0")
    seconds = SECONDS_BY_GROUP * [float(amount.replace(",", ".")) for amount in amounts]
    if sign and seconds[3] and ":" in value:  # pandas writes -1 hour as "-1 days +23:00:00"
        return float(seconds[-3:].sum() - seconds[:-3].sum())
    return float(-seconds.sum() if sign else seconds.sum())
