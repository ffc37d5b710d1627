"""Infers whether one column holds numbers, dates or categories, and how to parse them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Column, Role
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names, match_name
from harness.data.schema_inference.dates import (
    SERIAL_RANGE,
    find_date_formats,
    infer_century_start,
    infer_numeric_date_format,
)
from harness.data.schema_inference.labels import (
    are_versions,
    find_canonical_labels,
    find_exact_labels,
)
from harness.estimators.preprocessing.dates import (
    AMBIGUOUS_DATE_REASON,
    SERIAL_DAYS,
    SERIAL_PATTERN,
    convert_dates,
    has_time_zone,
    parse_dates,
)
from harness.estimators.preprocessing.durations import parse_durations
from harness.estimators.preprocessing.number_formats import (
    AMBIGUOUS_NUMBER_REASON,
    CURRENCY_PATTERN,
)
from harness.estimators.preprocessing.value_parsing import (
    AMBIGUOUS_NUMBER_PATTERN,
    CellError,
    ParseOptions,
    convert_numbers,
    convert_text,
    has_numeric_dtype,
    parse_numbers,
    reject_cells,
)

UNIT_PATTERN = re.compile(
    rf"^[-+(]?({CURRENCY_PATTERN})\s?[-.\d]|\d\s?([%$€£¥₹])\)?$"
    r"|\d ([A-Za-z°µ/²]{1,8}\.?)$|\d([a-z°µ/²]{2,8}|[°kMGT][A-Za-z]{1,2}|[mgshl])$"
)
# The numbers that imply each decimal separator, unless they match `AMBIGUOUS_NUMBER_PATTERN`.
DECIMAL_PATTERNS = {".": r"([\d,]*\.\d*|\d+(,\d+){2,})", ",": r"([\d.]*,\d*|\d+(\.\d+){2,})"}
POSTCODE_NAME_PATTERN = re.compile(r"(^|[^a-z])(zip|(zip|postal|post)[ _]?code|plz)$", re.I)
DECIMAL_COMMA_NOTE = "read with a decimal comma"
MAX_ORDINAL_LEVELS = 12  # so few distinct values are labels, such as "1", "2" and "3+"
SAMPLE_SIZE = 2_000


@dataclass(frozen=True)
class ColumnType:
    role: Role  # NUMBER, CATEGORY, DATE or TEXT
    parse_options: dict[str, Any]
    note: str = ""  # tells the user how the column was parsed

    @property
    def is_unitless_number(self) -> bool:
        return self.role is Role.NUMBER and not self.parse_options.keys() & {"unit", "duration"}

    def add_options(self, parse_options: ParseOptions) -> ColumnType:
        return replace(self, parse_options={**self.parse_options, **parse_options})

    def to_times(self, cells: pd.Series) -> np.ndarray:
        """Convert `cells` of this type to sortable numbers: dates to seconds, missing to NaN."""
        is_code = self.role is Role.CATEGORY and cells.astype("str").str.isdecimal().all()
        if self.role is Role.NUMBER or is_code:
            return convert_numbers(cells, self.parse_options)
        dates = convert_dates(cells, self.parse_options)
        return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


type ColumnTypes = Mapping[str, ColumnType]


def build_column_spec(name: str, role: Role, parse_options: ParseOptions) -> dict[str, Any]:
    """Describe the column `name` for a `TableCleaner`."""
    return {"name": name, "role": role.value, "spelling": dict(parse_options)}


def build_feature_specs(columns: Iterable[Column]) -> list[dict[str, Any]]:
    """Describe the features among `columns` for a `TableCleaner`."""
    return [
        build_column_spec(column.name, column.role, column.parse_options)
        for column in columns
        if column.role.is_feature
    ]


class TypeDetector:
    """Detects the type of each column of `cells`, the selected rows of `table`."""

    def __init__(self, table: RawTable, cells: pd.DataFrame, options: DatasetOptions) -> None:
        self.table = table
        self.cells = cells
        self.options = options

    def detect_type(
        self, name: str, *, is_categorical: bool = False, is_lenient: bool = False
    ) -> ColumnType:
        """Return the type of the column `name`, which is a category if `is_categorical`.

        An invalid or ambiguous cell raises a `CellError`. With `is_lenient`, it makes the column a
        category instead.
        """
        cells = self.cells[name]
        is_categorical |= name in self.table.categorical or cells.dtype.name == "category"
        if has_numeric_dtype(cells):
            column_type = self._detect_numeric_dtype(cells, is_categorical)
        elif cells.dtype.kind == "M" and not is_categorical:
            column_type = _add_time_zone(self._build_type(Role.DATE), cells)
        else:
            column_type = self._detect_text(cells, is_categorical, is_lenient)
        if is_categorical or self.table.is_curated:
            return column_type
        parse_options = column_type.parse_options
        if column_type.role is Role.CATEGORY:
            text = convert_text(cells, parse_options, keep_width=True).dropna()
            return _add_canonical_labels(column_type, text)
        if column_type.is_unitless_number:
            numbers = convert_numbers(cells, parse_options)
            if date_format := self._infer_numeric_date_format(numbers, name):
                return _build_date_type(parse_options, date_format)
            is_postcode = POSTCODE_NAME_PATTERN.search(name) and not has_fractions(numbers)
            if is_postcode and not column_type.note:
                return ColumnType(
                    Role.CATEGORY, parse_options, "postal codes are read as categories"
                )
        return column_type

    def detect_decimal(self, text: pd.Series, default: str | None = None) -> str:
        """Return the decimal separator of `text`, or `default` if the whole file is ambiguous."""
        if self.options.decimal:
            return self.options.decimal
        decimals, ambiguous = _find_decimals(text)
        if ambiguous.empty:
            return "," if "," in decimals else "."
        decimals = decimals or self._file_decimals
        if len(decimals) == 1:
            return min(decimals)
        # With these separators, a decimal point is conventional.
        safe_separators = {None, ","}
        if not ambiguous.str.contains(",", regex=False).any():
            safe_separators |= {"\t", " ", "|"}
        if not default and (decimals or self.table.separator not in safe_separators):
            reject_cells(
                ambiguous, np.ones(len(ambiguous), bool), AMBIGUOUS_NUMBER_REASON, "decimal"
            )
        return default or "."

    @cached_property
    def _file_decimals(self) -> set[str]:
        """The decimal separators that any column implies."""
        decimals = set()
        for _, cells in self.table.cells.head(SAMPLE_SIZE).items():
            if cells.dtype.kind == "f" and has_fractions(cells):
                decimals.add(self.table.decimal)
            elif cells.dtype.kind == "O" and _is_numeric(text := convert_text(cells, {}).dropna()):
                decimals |= _find_decimals(text)[0]
        return decimals

    def _build_type(self, role: Role, note: str = "", **parse_options: Any) -> ColumnType:
        return ColumnType(role, self.options.parse_options | parse_options, note)

    def _infer_numeric_date_format(self, numbers: np.ndarray, name: str) -> str | None:
        serial_dates = self.options.serial_dates
        if any(match_name(column, [name]) for column in serial_dates or ()):
            return SERIAL_DAYS
        is_time = match_name(self.options.time, [name]) is not None
        date_format = infer_numeric_date_format(numbers, name, is_time)
        if date_format == SERIAL_DAYS and serial_dates is not None:
            return None
        return date_format

    def _detect_numeric_dtype(self, cells: pd.Series, is_categorical: bool) -> ColumnType:
        if is_categorical or (cells.dtype.kind == "b" and not self.table.is_curated):
            return self._build_type(Role.CATEGORY)
        if cells.dtype.kind == "m":
            return self._build_type(Role.NUMBER, duration=True)
        if self.table.decimal == "," and has_fractions(cells):
            return self._build_type(Role.NUMBER, DECIMAL_COMMA_NOTE, decimal=",", grouped=False)
        if self.table.separator == ";" and has_fractions(cells):
            return self._build_type(Role.NUMBER, decimal=".")
        return self._build_type(Role.NUMBER)

    def _detect_text(self, cells: pd.Series, is_categorical: bool, is_lenient: bool) -> ColumnType:
        text = convert_text(cells, self.options.parse_options).dropna()
        if not is_categorical:
            try:
                for detect in (self._detect_duration, self._detect_number, self._detect_date):
                    if column_type := detect(text):
                        return column_type
            except CellError:
                if not is_lenient:
                    raise
        parse_options: dict[str, Any] = {}
        if exact_labels := find_exact_labels(text):
            parse_options["exact"] = exact_labels
        if marker := _find_literal_marker(cells, text, self.options.na_values):
            note = f"'{marker}' is read as a category, unless dataset.na_values lists it"
            return self._build_type(Role.CATEGORY, note, **parse_options, literal=marker)
        return self._build_type(Role.CATEGORY, **parse_options)

    def _detect_duration(self, text: pd.Series) -> ColumnType | None:
        if not _are_durations(text):
            return None
        column_type = self._build_type(Role.NUMBER, "durations are read as seconds", duration=True)
        convert_numbers(text, column_type.parse_options)  # raises for an invalid value
        return column_type

    def _detect_number(self, text: pd.Series) -> ColumnType | None:
        if text.empty:
            return self._build_type(Role.NUMBER)
        if not _is_numeric(text):
            return None
        is_zero_padded = text.str.match(r"0\d+$").any() and text.str.len().nunique() == 1
        if is_zero_padded and text.str.isdecimal().all():
            return self._build_type(Role.CATEGORY, "leading zeros mark these as codes")
        if are_versions(text):
            note = "numbers such as 3.1 and 3.10 are read as labels"
            return self._build_type(Role.CATEGORY, note, exact=find_exact_labels(text))

        column_type = self._detect_number_format(text)
        numbers, is_invalid = parse_numbers(text, column_type.parse_options)
        if is_invalid.any():
            # A spreadsheet converts only the cells that it recognizes as dates to day numbers.
            is_serial = pd.Series(numbers).dropna().between(*SERIAL_RANGE).all()
            if is_serial and (date_type := self._detect_date(text)):
                return date_type
            is_mixed = text[is_invalid].nunique() > 3 and is_invalid.mean() > 0.1
            level_count = len(pd.unique(numbers[~is_invalid]))
            is_ordinal = level_count <= min(MAX_ORDINAL_LEVELS, len(text) / 4)
            if is_mixed or (is_ordinal and is_invalid.mean() > 0.01):
                note = "numbers mixed with text are read as categories"
                return self._build_type(Role.CATEGORY, note)
            convert_numbers(text, column_type.parse_options)  # raises unless stray_values=missing
        return None if np.isnan(numbers).all() else column_type

    def _detect_number_format(self, text: pd.Series) -> ColumnType:
        parse_options = _detect_unit(text)
        notes = []
        if self.detect_decimal(text) == ",":
            is_grouped = bool(text.str.contains(r"\d\.\d{3}").any())
            parse_options |= {"decimal": ",", "grouped": is_grouped}
            notes.append(DECIMAL_COMMA_NOTE)
        elif text.str.contains(",", regex=False).any():
            parse_options["decimal"] = "."  # stored, because new rows may be ambiguous
            notes.append("commas are read as thousands separators (see dataset.decimal)")
        elif self.table.separator == ";" and text.str.contains(".", regex=False).any():
            parse_options["decimal"] = "."
        if "unit" in parse_options:
            notes.append(f"read as numbers without their '{parse_options['unit']}'")
        return self._build_type(Role.NUMBER, " and ".join(notes), **parse_options)

    def _detect_date(self, text: pd.Series) -> ColumnType | None:
        values = text[~text.str.fullmatch(SERIAL_PATTERN)].drop_duplicates()
        formats = find_date_formats(values, self.options.date_order)
        if not formats:
            return None
        if len(formats) > 1:
            dates = parse_dates(text, formats[0])
            is_ambiguous = dates.notna() & (dates != parse_dates(text, formats[1]))
            reject_cells(text, is_ambiguous.to_numpy(), AMBIGUOUS_DATE_REASON, "date_order")
        column_type = _build_date_type(self.options.parse_options, formats[0])
        parse_options = column_type.parse_options
        if self.options.date_order:
            parse_options["date_order"] = self.options.date_order
        if "%y" in formats[0]:
            parse_options["first_year"] = infer_century_start(parse_dates(values, formats[0]))
        try:
            convert_dates(text, parse_options)
        except CellError as error:
            error.config_key = "stray_values"  # the other values have determined the date order
            raise
        return _add_time_zone(column_type, values)


def has_fractions(numbers: np.ndarray | pd.Series) -> bool:
    """Return whether any of `numbers` is not an integer. The first rows usually suffice."""
    return bool((numbers[:100] % 1 > 0).any() or (numbers % 1 > 0).any())


def take_sample(values: pd.Series, size: int) -> pd.Series:
    """Return about `size` evenly spaced `values`."""
    return values.iloc[:: max(1, len(values) // size)]


def _build_date_type(parse_options: ParseOptions, date_format: str) -> ColumnType:
    note = "" if date_format == "ISO8601" else f"read as dates in {date_format}"
    return ColumnType(Role.DATE, {**parse_options, "date_format": date_format}, note)


def _add_time_zone(column_type: ColumnType, cells: pd.Series) -> ColumnType:
    has_zone = has_time_zone(cells)
    if has_zone.any() and not has_zone.all():
        return replace(
            column_type, note="only some times name a zone, and the others are taken as UTC"
        )
    return column_type.add_options({"zoned": bool(has_zone.any())})


def _add_canonical_labels(column_type: ColumnType, text: pd.Series) -> ColumnType:
    canonical_labels, merged_labels = find_canonical_labels(text)
    if canonical_labels:
        column_type = column_type.add_options({"usual": canonical_labels})
    if not merged_labels:
        return column_type
    note = (
        f"other spellings of {format_names(merged_labels, 3)} count as the same, unless "
        "dataset.categorical names the column"
    )
    return replace(column_type, note="; ".join(filter(None, (column_type.note, note))))


def _are_durations(text: pd.Series) -> bool:
    """Return whether `text` holds durations, and not times of day or numbers with one unit."""
    sample = take_sample(text, 200)
    if sample.empty or sample.str.match(r"-?[\dPp]").mean() < 0.8:
        return False
    is_invalid = np.isnan(parse_durations(sample))
    if is_invalid.mean() > 0.2 or text.nunique() <= MAX_ORDINAL_LEVELS:
        return False
    formats = set(sample[~is_invalid].str.replace(r"[\d.,\s-]", "", regex=True))
    if formats <= {":", "::"}:
        clocks = text[text.str.contains(":")]
        has_valid_hour = clocks.str.match(r"([01]?\d|2[0-3]):|24:00")
        return not (has_valid_hour & clocks.str.count(":").eq(len(max(formats)))).all()
    return len(formats) > 1 or not _detect_unit(sample) or not _is_numeric(text)


def _detect_unit(text: pd.Series) -> dict[str, Any]:
    """Return the `unit` option of `text`: a currency or percent sign, or a word in most values."""
    matches = list(map(UNIT_PATTERN.search, take_sample(text, 20)))
    counts = Counter(match[match.lastindex or 0] for match in matches if match)
    for unit, count in counts.most_common(1):
        if count >= 0.75 * counts.total() and (unit in "%$€£¥₹" or 2 * count > len(matches)):
            return {"unit": unit}
    return {}


def _is_numeric(text: pd.Series) -> bool:
    """Return whether most of `text` parses as numbers, with either decimal separator."""
    sample = take_sample(text, SAMPLE_SIZE)
    if sample.empty or sample.str.contains(r"\d").mean() < 0.3:
        return False
    unit = _detect_unit(sample)
    return any(parse_numbers(sample, unit | {"decimal": d})[1].mean() < 0.5 for d in ".,")


def _find_decimals(text: pd.Series) -> tuple[set[str], pd.Series]:
    """Return the decimal separators that values of `text` imply, and the ambiguous values."""
    digits = text.str.replace(r"[eE][-+]?\d+$|[^\d.,]", "", regex=True)
    is_ambiguous = digits.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN)
    is_ambiguous &= ~text.str.contains(r"\d[eE\s']\S*\d")
    decimals = {
        decimal
        for decimal, pattern in DECIMAL_PATTERNS.items()
        if digits[~is_ambiguous].str.fullmatch(pattern).any()
    }
    return decimals, text[is_ambiguous]


def _find_literal_marker(
    cells: pd.Series, text: pd.Series, na_values: Collection[Any]
) -> str | None:
    """Return a missing-value marker that is a category in `cells`, such as "NA" among regions.

    `text` holds the other values. A marker in `na_values` is always missing.
    """
    for marker in cells.drop(text.index).dropna().astype("str").str.strip().unique():
        labels = text.unique().tolist()
        are_codes = len(labels) > 1 and all(map(re.compile("(?!YES)[A-Z]{2,5}").fullmatch, labels))
        is_category = (
            marker.lower() == "none"
            or (marker == "NA" and are_codes)
            or (marker == "-" and "+" in labels)
        )
        if is_category and marker not in na_values:
            return str(marker)
    return None
