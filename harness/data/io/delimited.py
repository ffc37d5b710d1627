"""Reads CSV and other delimited text."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import TextIO

import numpy as np
import pandas as pd

from harness.core.errors import InputError
from harness.data.io.cleanup import build_table
from harness.data.io.header import HEAD_ROWS, Row, find_layout, is_number_like
from harness.data.io.limits import (
    DELIMITED_SYNTAX,
    MAX_ROW_CHARACTERS,
    build_row_length_error,
    check_frame,
    check_table_size,
    has_long_quoted_span,
    scan_text,
)
from harness.data.io.raw import RawTable, build_no_rows_error, is_position
from harness.data.options import DatasetOptions, match_name

SEPARATORS = ("\t", ";", "|", ",", " ")  # by preference; a space stands for a run of whitespace
SEPARATOR_PATTERN = re.compile(r"[\t;|,]")
HEAD_CHARACTERS = 1_000_000
MIN_HEAD_LINES = 10
MIN_SPACE_CONSISTENCY = 0.6  # fraction of rows of equal width, for a space to be the separator
DECIMAL_COMMA_PATTERN = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")  # cannot be thousands
COMMA_NUMBER_PATTERN = re.compile(r"-?(\d+|\d{1,3}(\.\d{3})+),\d+")
THOUSANDS_POINT_PATTERN = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d*)")


def read_delimited(
    stream: TextIO,
    source: str,
    options: DatasetOptions,
    expected_names: Collection[str],
    numeric_names: Collection[str] | None,
) -> RawTable:
    """Read `stream`, the file `source`, whose header may be identified by `expected_names`.

    Columns of unambiguous numbers are parsed, but only those in `numeric_names` unless it is None.
    """
    size = scan_text(source, stream, DELIMITED_SYNTAX)
    head = _read_head(stream, source)
    separator = options.separator or _detect_separator(head)
    if size.character_count > MAX_ROW_CHARACTERS and has_long_quoted_span(_seek_line(stream, 1)):
        _check_quoted_cells(_seek_line(stream, 1), source, separator)
    line_numbers, rows = zip(*islice(_iter_records(head, separator), HEAD_ROWS), strict=True)
    if not any(map(any, rows)):
        raise build_no_rows_error(source)
    check_table_size(source, replace(size, column_count=max(map(len, rows))))

    layout = find_layout(rows, line_numbers, options, expected_names)
    sample = [row for row in rows[layout.data_start :] if any(row)]
    if not sample:
        raise InputError(f"{source} has a header but no rows of data.", code="no-rows")
    header = _align_header(layout.names, sample)
    width = max(len(header), *map(len, sample))
    numeric_indices, decimal = _find_numeric_columns(sample, separator, options.decimal)
    numeric_indices -= _find_label_columns(sample, header, width, options)
    if numeric_names is not None:
        numeric_indices &= {index for index, name in enumerate(header) if name in numeric_names}

    first_line = line_numbers[layout.data_start]
    body = _parse_body(stream, source, first_line, separator, decimal, width, numeric_indices)
    check_frame(source, body.set_axis([*header, *range(width)][:width], axis=1))
    table = build_table(body, header, _get_line_numbers(body, first_line), source, layout.notes)
    expected_length = _get_expected_length(header, sample)
    if width > expected_length or body.iloc[:, -1].isna().any():
        records = _iter_records(_seek_line(stream, first_line), separator, first_line)
        table = _check_row_lengths(table, records, expected_length, separator)
    return replace(table, separator=separator, decimal=decimal)


def _read_head(stream: TextIO, source: str) -> list[str]:
    head = stream.readlines(HEAD_CHARACTERS)[: 2 * HEAD_ROWS]
    if len(head) < MIN_HEAD_LINES:
        head += islice(iter(stream.readline, ""), MIN_HEAD_LINES)
    if not head:
        raise InputError(f"{source} is empty.", code="empty-file")
    if "\0" in "".join(head):
        raise InputError(
            f"{source} holds NUL bytes, so it is not a text table. If it is, set dataset.encoding.",
            code="binary-file",
        )
    return head


def _seek_line(stream: TextIO, line_number: int) -> TextIO:
    stream.seek(0)
    for _ in range(line_number - 1):
        stream.readline()
    return stream


def _check_quoted_cells(stream: TextIO, source: str, separator: str) -> None:
    """Raise an `InputError` if a quoted cell of `stream` spans more than `MAX_ROW_CHARACTERS`."""
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line_number = 1
    try:
        for _ in reader:
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise build_row_length_error(f"{source}, line {line_number}") from error


def _iter_records(
    lines: Iterable[str], separator: str, first_line: int = 1
) -> Iterator[tuple[int, Row]]:
    """Yield the line number, from `first_line`, and the stripped cells of each row in `lines`."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line_number = first_line
    for row in reader:
        yield line_number, [cell.strip() for cell in row]
        line_number = first_line + reader.line_num


def _detect_separator(head: list[str]) -> str:
    first_line, *lines = [line.strip() for line in head if line.strip()] or [""]
    comma_lines = [line for line in lines if "," in line]
    is_one_column = not SEPARATOR_PATTERN.search(first_line)
    if comma_lines and is_one_column and all(map(COMMA_NUMBER_PATTERN.fullmatch, comma_lines)):
        return ";"  # the commas are decimal separators, as in 3,25
    scores = {separator: _score_separator(head, separator) for separator in SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _score_separator(head: list[str], separator: str) -> float:
    """Score `separator` by rows of equal width in `head`, and cells without other separators."""
    rows = [row for _, row in islice(_iter_records(head, separator), 60) if any(row)]
    width_counts = Counter(map(len, rows))
    row_count, width = max(
        ((count, width) for width, count in width_counts.items()), default=(0, 0)
    )
    if width < 2 or (separator == " " and row_count < MIN_SPACE_CONSISTENCY * len(rows)):
        return 0.0
    cells = [cell for row in rows for cell in row[:50]]
    unsplit_count = sum(
        not is_number_like(cell) for cell in filter(SEPARATOR_PATTERN.search, cells)
    )
    return row_count / len(rows) + 1 - unsplit_count / len(cells)


def _align_header(names: Row, sample: list[Row]) -> list[str]:
    """Strip a comment prefix from `names`, and align them with the rows in `sample`."""
    if not names:
        return []
    header = [names[0].removeprefix("# "), *names[1:]]
    widths = set(map(len, sample))
    if names[0] == "#" and widths == {len(names) - 1}:
        return header[1:]
    # R omits the column of row names from the header.
    has_extra_column = widths == {len(names) + 1} and any(row[-1] for row in sample)
    if has_extra_column and len({row[0] for row in sample}) == len(sample) > 1:
        return ["", *header]
    return header


def _get_expected_length(header: list[str], sample: list[Row]) -> int:
    """Return the cell count of a row, ignoring empty last columns of `header` and `sample`."""
    if not header:
        return mode(map(len, sample))
    length = len(header)
    while not header[length - 1] and not any(any(row[length - 1 :]) for row in sample):
        length -= 1
    return length


def _find_numeric_columns(
    sample: list[Row], separator: str, decimal: str | None
) -> tuple[set[int], str]:
    """Return the columns of `sample` that pandas parses losslessly, and their decimal separator."""
    rows = [row for row in sample[:50] if len(row) == len(sample[0])]
    comma_numbers = [cell for row in rows for cell in row if "," in cell and is_number_like(cell)]
    has_decimal_comma = decimal == "," or (
        decimal is None and any(map(DECIMAL_COMMA_PATTERN.fullmatch, comma_numbers))
    )
    decimal = "," if has_decimal_comma and separator != "," else "."
    is_point_ambiguous = decimal == "." and (has_decimal_comma or comma_numbers or separator == ";")
    number_pattern = re.compile(rf"-?(0|[1-9]\d{{0,13}})([{decimal}]\d*)?([eE][-+]?\d+)?|")
    indices = {
        index
        for index, cells in enumerate(zip(*rows, strict=True))
        if all(map(number_pattern.fullmatch, cells))
        and not (is_point_ambiguous and all(map(THOUSANDS_POINT_PATTERN.fullmatch, cells)))
    }
    return indices, decimal


def _find_label_columns(
    sample: list[Row], header: list[str], width: int, options: DatasetOptions
) -> set[int]:
    """Return the columns of `sample` whose numbers may be labels, where 3.10 differs from 3.1."""
    indices = set()
    for query in options.label_columns:
        if (name := match_name(query, header)) is not None:
            indices.add(header.index(name))
        elif is_position(query):
            indices.add(int(query) % width)
    rows = [row for row in sample if len(row) == len(sample[0])]
    for index, values in enumerate(map(set, zip(*rows, strict=True))):
        if 2 * len(values) < len(rows) and any("." in v and f"{v}0" in values for v in values):
            indices.add(index)
    return indices


def _parse_body(
    stream: TextIO,
    source: str,
    first_line: int,
    separator: str,
    decimal: str,
    width: int,
    numeric_indices: set[int],
) -> pd.DataFrame:
    try:
        # Type inference handles a numeric column that has text after the sampled rows.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                _seek_line(stream, first_line),
                sep=separator.replace(" ", r"\s+"),
                decimal=decimal,
                header=None,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(set(range(width)) - numeric_indices, "str"),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw (\d+)", str(error)):
            line_number = first_line + int(match[1]) - 1
            raise _build_ragged_row_error(source, line_number, int(match[2]), width) from error
        if match := re.search(r"starting at row (\d+)", str(error)):
            raise InputError(
                f"{source}, line {first_line + int(match[1])}: a quote is never closed.",
                code="unclosed-quote",
            ) from error
        raise


def _get_line_numbers(body: pd.DataFrame, first_line: int) -> np.ndarray:
    """Return the line on which each row of `body` starts. A quoted cell may span several lines."""
    line_counts = np.ones(len(body), np.int64)
    for _, cells in body.select_dtypes("string").items():
        if cells.str.contains("\n", regex=False).any():
            line_counts += cells.str.count("\n").fillna(0).to_numpy(np.int64)
    return first_line + np.cumsum(line_counts) - line_counts


def _build_ragged_row_error(
    source: str, line_number: int, length: int, expected_length: int
) -> InputError:
    return InputError(
        f"{source}, line {line_number}: {length} cells where {expected_length} are expected. Put "
        "quotes around any value that holds the separator, or set dataset.separator or "
        "dataset.header.",
        code="ragged-row",
    )


def _check_row_lengths(
    table: RawTable, records: Iterable[tuple[int, Row]], expected_length: int, separator: str
) -> RawTable:
    """Record the rows of `table` that are shorter than `expected_length`, and reject longer ones.

    If `separator` is a space, a short row is an error too, because any cell could be missing.
    """
    lengths = {
        line_number: len(row)
        for line_number, row in records
        if len(row) < expected_length or any(cell.strip(",;") for cell in row[expected_length:])
    }
    short_row_lengths = {}
    for row_index in np.flatnonzero(np.isin(table.line_numbers, list(lengths))).tolist():
        line_number = table.line_numbers[row_index]
        length = short_row_lengths[row_index] = lengths[line_number]
        if length > expected_length or separator == " ":
            raise _build_ragged_row_error(table.source, line_number, length, expected_length)
    if not short_row_lengths:
        return table
    note = (
        f"{len(short_row_lengths):,} row(s) end early, first on line "
        f"{table.line_numbers[min(short_row_lengths)]}; their last cells count as missing."
    )
    return replace(table, notes=(*table.notes, note), short_row_lengths=short_row_lengths)
