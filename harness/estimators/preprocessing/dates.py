"""Converts raw cells to dates. A cell's value never depends on other rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.missing_codes import (
    DAY_CODES,
    is_missing_code,
    is_out_of_range,
    to_day_numbers,
)
from harness.estimators.preprocessing.value_parsing import (
    ParseOptions,
    convert_numbers,
    convert_text,
    has_numeric_dtype,
    parse_numbers,
    reject_cells,
)

SERIAL_DAYS = "a spreadsheet's day numbers"  # a `date_format`, stored in models
SERIAL_PATTERN = r"\d{5}([.,]\d+)?"
SERIAL_EPOCH = np.datetime64("1899-12-30", "us")
SERIAL_RANGE = (3_000, 80_000)
MAX_SERIAL_DAY = 2_958_465  # 9999-12-31
UNIX_TIME_UNITS = {"Unix seconds": 1, "Unix milliseconds": 1_000}  # date_format: ticks per second
UNIX_TIME_RANGE = (631_152_000, 2_524_608_000)  # in seconds, from 1990 to 2050
AMBIGUOUS_DATE_REASON = "could put the day or the month first"
MAX_FALLBACK_ATTEMPTS = 20
MAX_DATE_LENGTH = 45
TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z")
TEXTUAL_FORMATS = (
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%m/%Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
FIELD_PATTERNS = {"%Y": r"\d{4}", "%f": r"\d+", "%z": r"\S+"}  # other fields have two digits
TIME_ZONE_PATTERN = r"(?::|T\d{4})\d\d(?:[.,]\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
DAY_MONTH_PREFIX = re.compile(r"^(%[dm])([-/.])(%[dm])")  # of a format
NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})\b")
COMPACT_TIMESTAMP = re.compile(
    r"\d{8}(?P<separator>[T _:-]?)(?P<time>\d\d(:?\d\d){0,2})"
    r"(?P<fraction>\.\d+)?(?P<zone>Z|[+-]\d\d:?\d\d)?"
)


def convert_dates(cells: pd.Series, options: ParseOptions) -> np.ndarray:
    """Convert `cells` to dates, in the format of `options` or any other unambiguous one.

    Raises:
        CellError: A cell is not a date, or differs from the training table in having a time zone.
    """
    if cells.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    else:
        dates = _parse_cells(cells, options)
    if "range" in options:
        is_missing = is_missing_code(to_day_numbers(dates), options, DAY_CODES)
        dates = np.where(is_missing, np.datetime64("NaT", "us"), dates)
    if options.get("zoned") is not None:
        if options["zoned"]:
            reason = "has no time zone, unlike the training table. Add one, such as Z or +02:00"
        else:
            reason = "has a time zone, unlike the training table. Use local time without a zone"
        is_mismatch = (has_time_zone(cells) != options["zoned"]) & ~np.isnat(dates)
        reject_cells(cells, is_mismatch, reason, None)
    return dates


def has_time_zone(cells: pd.Series) -> np.ndarray:
    """Return a mask of the `cells` that specify a time zone."""
    if cells.dtype.kind == "M":
        return np.full(len(cells), cells.dt.tz is not None)
    text = cells.astype("string[pyarrow]").str.strip()
    return text.str.contains(TIME_ZONE_PATTERN).to_numpy(bool, na_value=False)


def parse_dates(text: pd.Series, date_format: str) -> pd.Series:
    """Parse the stripped `text`, as UTC if it has a zone. Return NaT where `date_format` fails."""
    if date_format == SERIAL_DAYS:
        # Only one decimal mark yields a value in range: 44,740 and 44740,5 are both unambiguous.
        readings = (parse_numbers(text, {"decimal": decimal})[0] for decimal in ".,")
        days = pd.Series(np.fmax(*readings), text.index)
        days = days.where(days.between(*SERIAL_RANGE) | days.eq(MAX_SERIAL_DAY))
        return SERIAL_EPOCH + (days * 86_400).round().astype("timedelta64[s]")
    if date_format in UNIX_TIME_UNITS:
        seconds = pd.Series(parse_numbers(text, {})[0], text.index) / UNIX_TIME_UNITS[date_format]
        milliseconds = seconds.where(seconds.between(*UNIX_TIME_RANGE)) * 1_000
        return np.datetime64(0, "us") + milliseconds.round().astype("timedelta64[ms]")
    if date_format.startswith("%Y%m%d"):
        if "%f" not in date_format:  # a column with missing values is parsed as floats
            text = text.astype("string").str.removesuffix(".0")
        # strptime accepts fields without their leading zeros, which would shift the later ones.
        pattern = re.sub("%.", lambda field: FIELD_PATTERNS.get(field[0], r"\d\d"), date_format)
        text = text.where(text.str.fullmatch(pattern, na=False))
    elif date_format == "ISO8601":  # pandas would parse a bare 2021 as 2021-01-01
        text = text.where(text.str.len() >= len("2022-06"))
    dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).astype("datetime64[us]")


def _parse_cells(cells: pd.Series, options: ParseOptions) -> np.ndarray:
    """Parse `cells` in the format of `options`, and the remaining ones in fallback formats."""
    missing_options = {"na_values": options.get("na_values", ())}
    values = cells
    if has_numeric_dtype(cells):
        values = pd.Series(convert_numbers(cells, missing_options))
    text = convert_text(values, missing_options).reset_index(drop=True)
    column_format = options.get("date_format", "ISO8601")
    dates = _parse_with_century(text, column_format, options)
    is_ambiguous = np.zeros(len(text), bool)
    unparsed = text[dates.isna()].dropna()
    for _ in range(MAX_FALLBACK_ATTEMPTS):
        if unparsed.empty:
            break
        for date_format in _list_fallback_formats(unparsed.iloc[0], options):
            parsed = _parse_with_century(unparsed, date_format, options).dropna()
            if date_format in (SERIAL_DAYS, *UNIX_TIME_UNITS):  # these match almost any number
                parsed = parsed[~is_out_of_range(to_day_numbers(parsed.to_numpy()), options)]
            previous = dates[parsed.index]
            is_ambiguous[parsed.index[previous.notna() & (previous != parsed)]] = True
            dates = dates.fillna(parsed)
        unparsed = unparsed.iloc[1:][dates[unparsed.index[1:]].isna()]
    reject_cells(cells, is_ambiguous, AMBIGUOUS_DATE_REASON, "date_order")
    if not options.get("strays"):
        _reject_invalid(cells, text, (dates.isna() & text.notna()).to_numpy(bool), column_format)
    return dates.to_numpy()


def _reject_invalid(
    cells: pd.Series, text: pd.Series, is_invalid: np.ndarray, date_format: str
) -> None:
    """Raise the most specific `CellError` for the `cells` whose `text` `is_invalid`, if any."""
    if prefix := DAY_MONTH_PREFIX.match(date_format):
        is_swapped = parse_dates(text[is_invalid], _swap_day_month(date_format)).notna().to_numpy()
        field, other_order = ("day", "mdy") if prefix[1] == "%d" else ("month", "dmy")
        reason = f"does not put the {field} first, unlike the dates before it"
        reject_cells(cells[is_invalid], is_swapped, reason, f"date_order={other_order}")
    reason = f"is not a date ({date_format})"
    is_serial = text.str.fullmatch(SERIAL_PATTERN).to_numpy(bool, na_value=False)
    reject_cells(
        cells,
        is_invalid & is_serial,
        f"{reason}. As a spreadsheet's day number, it is far from the other dates",
    )
    reject_cells(cells, is_invalid, reason)


def _parse_with_century(text: pd.Series, date_format: str, options: ParseOptions) -> pd.Series:
    """Parse `text`, with two-digit years in the century that starts at `options["first_year"]`."""
    dates = parse_dates(text, date_format)
    if "%y" not in date_format or not options.get("first_year"):
        return dates
    century = pd.DateOffset(years=100)
    offsets = dates.dt.year - options["first_year"]
    return dates.mask(offsets < 0, dates + century).mask(offsets >= 100, dates - century)


def _swap_day_month(date_format: str) -> str:
    return DAY_MONTH_PREFIX.sub(r"\3\2\1", date_format)


def _list_fallback_formats(value: str, options: ParseOptions) -> list[str]:
    """Return the formats of `value`, with both day-month orders unless `options` imply one."""
    column_format = options.get("date_format", "ISO8601")
    if column_format in TIME_FORMATS:
        return list(TIME_FORMATS)
    if re.fullmatch(r"\d+([.,]\d*)?", value):
        compact_format = infer_compact_format(value.removesuffix(".0"))
        return [compact_format] if compact_format else [SERIAL_DAYS, *UNIX_TIME_UNITS]
    order = options.get("date_order")
    prefix = DAY_MONTH_PREFIX.match(column_format)
    if prefix and prefix[2] in value[:3]:
        order = "dmy" if prefix[1] == "%d" else "mdy"
    formats = [item for item in iter_matching_formats(value, order) if item not in TIME_FORMATS]
    if not order and "." not in value[:3]:
        formats += [_swap_day_month(date_format) for date_format in formats]
    return list(dict.fromkeys(formats)) or ["ISO8601"]


def infer_compact_format(value: str) -> str | None:
    """Return the format of `value` if it is a valid date that starts with 8 digits.

    >>> infer_compact_format("202206281430"), infer_compact_format("20220628T14:30")
    ('%Y%m%d%H%M', '%Y%m%dT%H:%M')
    """
    if not re.match(r"(1[89]|2[01]|99)\d{6}", value):
        return None
    date_format = "%Y%m%d"
    if match := COMPACT_TIMESTAMP.fullmatch(value):
        fields = iter(("%H", "%M", "%S"))
        date_format += match["separator"] + re.sub(r"\d\d", lambda _: next(fields), match["time"])
        if match["fraction"]:
            date_format += ".%f"
        if match["zone"]:
            date_format += "%z"
    if parse_dates(pd.Series([value], dtype="string"), date_format).isna().all():
        return None
    return date_format


def iter_matching_formats(value: str, order: str | None) -> Iterator[str]:
    """Yield the formats that parse `value`. `order`, such as "dmy", restricts numeric ones."""
    if re.match(r"(1[6-9]|2[0-2])\d\d-[01]\d($|-\d\d)|(0001|9999)-\d\d-\d\d", value):
        yield "ISO8601"
    elif compact_format := infer_compact_format(value):
        yield compact_format
    elif len(value) <= MAX_DATE_LENGTH and re.search(
        r"\d.*[-/.: ,a-z].*\d\d|^[a-z]+ \d{4}$", value, re.IGNORECASE
    ):
        formats = _list_day_formats(value, order)
        if ":" in value:
            formats += map("".join, product(formats, (" ", ", "), TIME_FORMATS))
        for date_format in (*formats, *TIME_FORMATS):
            with suppress(ValueError):
                datetime.strptime(value, date_format)
                yield date_format


def _list_day_formats(value: str, order: str | None) -> list[str]:
    """Return the candidate formats of the date at the start of `value`, in the field `order`."""
    match = NUMERIC_DATE.match(value)
    if not match:
        return list(TEXTUAL_FORMATS)
    first, separator, second, last = match.groups()
    if len(first) == 4:
        return [separator.join(("%Y", "%m", "%d"))]
    if separator != "/" and len(last) < 4 and len(first + second + last) < 6:
        return []  # a version number or a code
    directives = {"d": "%d", "m": "%m", "y": "%Y" if len(last) == 4 else "%y"}
    default_orders = ["dmy"] if separator == "." else ["dmy", "mdy"]
    orders = [order] if order else default_orders
    return [separator.join(directives[letter] for letter in letters) for letters in orders]
