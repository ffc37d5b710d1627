"""Converts raw cells to typed values, in the same way when loading data and in a stored model.

A column's parse options hold what its cells do not determine. The keys are stored in models:

- `na_values`: additional markers of a missing value.
- `strays`: whether a cell of another type is missing, not an error.
- `codes`: the column's sentinel numbers for a missing value.
- `range`: the bounds outside which the common sentinels are missing values too.
- `decimal`: the decimal mark.
- `grouped`: whether points separate thousands.
- `unit`: a symbol to strip, such as "$" or "%".
- `settled`: whether `decimal` was inferred from the rows that are being converted.
- `whole`: whether the training values were all integers, some of them in the thousands.
- `duration`: whether the values are durations.
- `date_format`, `date_order`: the format of dates, and the order of their fields.
- `first_year`: the start of the century that two-digit years are in.
- `zoned`: whether times have a time zone.
- `literal`: a default marker of a missing value, such as "None", that is a category here.
- `usual`: the canonical form of each label, by its `fold_label`.
- `exact`: labels that are not normalized as numbers, such as 3.10 beside 3.1.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from harness.estimators.preprocessing.durations import parse_durations
from harness.estimators.preprocessing.missing_codes import NUMBER_CODES, is_missing_code

ParseOptions = Mapping[str, Any]
Parser = Callable[[pd.Series, ParseOptions], tuple[np.ndarray, np.ndarray]]

MISSING_MARKERS = (
    *("", "?", "-", "--", "---", ".", "..", "\u2013", "\u2014", "\\n", "na", "n/a", "n.a.", "nan"),
    *("-nan", "nat", "null", "(null)", "none", "<na>", "#na", "#n/a", "#div/0!", "#value!"),
    *("#ref!", "#num!", "#name?", "#null!", "0000-00-00", "0000-00-00 00:00:00"),
    *("00/00/0000", "00.00.0000"),
)
MISSING_NUMBER_WORDS = ("missing", "unknown", "nil", "inf", "+inf", "-inf", "infinity", "-infinity")
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
AMBIGUOUS_NUMBER_PATTERN = r"[1-9]\d{0,2}[.,]\d{3}"  # a decimal mark, or a thousands separator
WIDTH_VARIANT_PATTERN = "[\u3000\uff01-\uff9f\uffe0-\uffe6]+"
THOUSANDS_SEPARATORS = " '\u2019\u00a0\u202f\u2009"  # besides the point and the comma


class CellError(ValueError):
    """A cell cannot be converted to its column's type.

    Attributes:
        row: The index label of the first such cell.
        count: The number of such cells.
        config_key: The `dataset` key that resolves the error, if there is one.
    """

    def __init__(
        self, message: str, row: Any = None, count: int = 1, config_key: str | None = "stray_values"
    ) -> None:
        super().__init__(message)
        self.row = row
        self.count = count
        self.config_key = config_key


def normalize_width(text: str) -> str:
    """Replace the East Asian full-width and half-width forms in `text` with standard ones."""
    if text.isascii():
        return text
    return re.sub(WIDTH_VARIANT_PATTERN, lambda run: unicodedata.normalize("NFKC", run[0]), text)


def normalize_column_name(label: Any) -> str:
    """Return the column `label` as a string, without padding or line breaks."""
    return unicodedata.normalize("NFC", " ".join(str(label).split()))


def normalize_label(value: Any) -> str:
    """Return the category `value` as a string that does not depend on how a reader typed it.

    >>> [normalize_label(value) for value in (1, 1.0, " 01", "TRUE")]
    ['1', '1', '1', 'True']
    """
    text = unicodedata.normalize("NFC", str(value).strip())
    digits = normalize_width(text)
    if INTEGER.fullmatch(digits):
        return str(int(digits))
    if NUMBER.fullmatch(digits) and abs(float(digits)) < 2**53:
        number = float(digits)
        return str(int(number)) if number.is_integer() else repr(number)
    return text.capitalize() if text.lower() in ("true", "false") else text


def normalize_spacing(label: str) -> str:
    """Return `label` with standard character widths and one space for each run of whitespace."""
    return " ".join(normalize_width(label).split())


def fold_label(label: str) -> str:
    """Return `label` without differences of case, width, whitespace or a trailing period."""
    return normalize_spacing(label).lower().rstrip(".")


def get_label_sort_key(label: str) -> tuple[float, str]:
    """Return a key that sorts a numeric `label` by its value, before any other label."""
    return (float(label) if NUMBER.fullmatch(label) else np.inf, label)


def convert_text(cells: pd.Series, options: ParseOptions, keep_width: bool = False) -> pd.Series:
    """Convert `cells` to stripped strings, with NA for each marker of a missing value.

    Character widths are normalized unless `keep_width` is set.
    """
    text = cells.astype("string[pyarrow]").str.strip()
    normalized = text
    if text.str.contains(WIDTH_VARIANT_PATTERN).any():
        normalized = text.map(normalize_width, na_action="ignore").astype(text.dtype)
    markers = (normalize_width(str(value)).lower() for value in options.get("na_values", ()))
    is_missing = normalized.str.lower().isin({*MISSING_MARKERS, *markers})
    if "literal" in options:
        is_missing &= ~text.isin([options["literal"]])
    return (text if keep_width else normalized).mask(is_missing)


def parse_numbers(text: pd.Series, options: ParseOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers in the stripped `text`, and a mask of the cells that are invalid."""
    text = text.mask(text.str.lower().isin(MISSING_NUMBER_WORDS))
    if options.get("duration"):
        seconds = parse_durations(text)
        return seconds, np.isnan(seconds) & text.notna().to_numpy()
    if options.get("unit"):
        text = text.str.replace(options["unit"], "", regex=False).str.strip()
    is_valid = text.str.fullmatch(NUMBER.pattern).to_numpy(bool, na_value=True)
    decimal = options.get("decimal", ".")
    if decimal == "," or not is_valid.all():
        text = _normalize_numbers(text, decimal)
        is_valid = text.str.fullmatch(NUMBER.pattern).to_numpy(bool, na_value=True)
    numbers = text.where(is_valid).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return numbers, ~is_valid


def _normalize_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Rewrite `text` with a leading minus, no thousands separators, and a point for `decimal`."""
    separator = f"[{'.' if decimal == ',' else ','}{THOUSANDS_SEPARATORS}]"
    text = text.str.replace("\u2212", "-", regex=False)
    text = text.str.replace(r"^\(([^()+-]+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([^+-]+)-$", r"-\1", regex=True)
    lakhs = "(?:,[0-9]{2})*" if decimal == "." else ""
    pattern = f"[+-]?[1-9][0-9]{{0,2}}{lakhs}(?:{separator}[0-9]{{3}})+(?:[{decimal}][0-9]*)?"
    is_grouped = text.str.fullmatch(pattern).to_numpy(bool, na_value=False)
    if is_grouped.any():
        text = text.mask(is_grouped, text.str.replace(separator, "", regex=True))
    return text.str.replace(decimal, ".", regex=False)


def has_numeric_dtype(cells: pd.Series) -> bool:
    """Return whether the dtype of `cells` is a real number, a boolean or a duration."""
    return cells.dtype.kind in "fiubm"


def convert_numbers(
    cells: pd.Series, options: ParseOptions, parse: Parser = parse_numbers
) -> np.ndarray:
    """Convert `cells` to floats, with `parse` for text. Missing and infinite values become NaN.

    Raises:
        CellError: A cell is not a number, and `options` do not allow `strays`.
    """
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if has_numeric_dtype(cells):
        numbers = cells.to_numpy(float, na_value=np.nan)
    else:
        numbers = _parse_cells(cells, options, parse)
    is_missing = np.isinf(numbers)
    if "range" in options:
        is_missing |= is_missing_code(numbers, options, NUMBER_CODES)
    codes = [float(value) for value in options.get("na_values", ()) if NUMBER.fullmatch(str(value))]
    if codes:
        is_missing |= np.isin(numbers, codes)
    return np.where(is_missing, np.nan, numbers) if is_missing.any() else numbers


def _parse_cells(cells: pd.Series, options: ParseOptions, parse: Parser) -> np.ndarray:
    """Apply `parse` and `options` to the strings in `cells`, but not to the numbers among them."""
    is_number = np.zeros(len(cells), bool)
    if cells.dtype == object:
        is_number[:] = [isinstance(cell, int | float | np.number) for cell in cells]
    numbers, is_invalid = parse(convert_text(cells, options).mask(is_number), options)
    if is_number.any():
        numbers = numbers.copy()
        numbers[is_number] = cells[is_number].to_numpy(float)
    if not options.get("strays"):
        expected = f"a number in {options['unit']}" if "unit" in options else "a number"
        if "duration" in options:
            expected = "a duration"
        reject_cells(cells, is_invalid, f"is not {expected}")
    return numbers


def convert_categories(cells: pd.Series, options: ParseOptions) -> pd.Categorical:
    """Convert `cells` to categories from `normalize_label`, sorted by `get_label_sort_key`."""
    codes, distinct = pd.factorize(cells.astype("string") if cells.dtype == object else cells)
    text = convert_text(pd.Series(distinct), options, keep_width=True).to_numpy(object, na_value="")
    exact_labels = set(options.get("exact", ()))
    labels = [value if value in exact_labels else normalize_label(value) for value in text]
    if options.get("usual"):
        canonical_labels = options["usual"]
        labels = [
            canonical_labels.get(fold_label(label), label) if label else label for label in labels
        ]
    markers = map(normalize_label, ("", *options.get("na_values", ()), *options.get("codes", ())))
    categories = sorted(set(labels).difference(markers), key=get_label_sort_key)
    code_by_label = {label: code for code, label in enumerate(categories)}
    new_codes = np.array([*(code_by_label.get(label, -1) for label in labels), -1])
    return pd.Categorical.from_codes(new_codes[codes], pd.Index(categories, dtype="str"))


def reject_cells(
    cells: pd.Series, is_invalid: np.ndarray, reason: str, config_key: str | None = "stray_values"
) -> None:
    """Raise a `CellError` with `reason` and `config_key` if any of `cells` `is_invalid`."""
    if is_invalid.any():
        index = int(is_invalid.argmax())
        message = f"column '{cells.name}' holds '{cells.iloc[index]}', which {reason}"
        raise CellError(message, cells.index[index], int(is_invalid.sum()), config_key)


def requires_text_dtype(options: ParseOptions) -> bool:
    """Return whether a CSV reader's type inference would corrupt a column with `options`."""
    return bool(options.get("grouped") or options.get("exact"))
