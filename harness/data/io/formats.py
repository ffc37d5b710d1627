"""Reads Excel, Parquet, ARFF and JSON files."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from harness.core.errors import InputError, suggest_choice
from harness.data.io.cleanup import build_table
from harness.data.io.header import HEAD_ROWS, find_layout
from harness.data.io.limits import (
    ARFF_SYNTAX,
    EXCEL_SYNTAX,
    JSON_SYNTAX,
    MAX_JSON_DEPTH,
    TableSize,
    check_cell_length,
    check_file_size,
    check_frame,
    check_table_size,
    scan_text,
)
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names, match_name

ARFF_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ARFF_ATTRIBUTE_PATTERN = re.compile(rf"@attribute\s+({ARFF_STRING}|[^\s{{]+)\s*(.*)", re.I)
ARFF_VALUE_PATTERN = re.compile(rf"(?:^|,)\s*({ARFF_STRING}|[^,]*)\s*")
# A percent sign that ends an unquoted value, as in 12%, does not start a comment.
ARFF_COMMENT_PATTERN = re.compile(rf"({ARFF_STRING})|(?:(?<![^\s,'\"}}])%|%(?!\s*(?:[,}}%]|$))).*")
JSON_NON_BRACKET_PATTERN = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)++', re.DOTALL)
MAX_UNVERIFIED_SHEET_CELLS = 50_000_000


def read_parquet(path: Path) -> RawTable:
    """Read the Parquet file, or the directory of Hive partitions, at `path`."""
    from pyarrow import dataset

    parts = dataset.dataset(path, partitioning="hive")
    _check_parquet_size(parts, path.name)
    frame = pd.read_parquet(path)
    # A partition key, such as year=2024, is read as a category whatever its type.
    for name in set(parts.schema.names) - set(next(parts.get_fragments()).physical_schema.names):
        frame[name] = frame[name].astype(object).infer_objects()
    return RawTable.from_frame(frame, path.name)


def _check_parquet_size(parts: Any, source: str) -> None:
    """Check the Arrow dataset `parts` by its metadata, then by the decoded size of its strings."""
    from pyarrow import compute, dataset

    row_groups = [group for fragment in parts.get_fragments() for group in fragment.row_groups]
    check_file_size(source, sum(group.total_byte_size for group in row_groups))
    for group in row_groups:  # the mean size of its cells is a lower bound on the largest
        check_cell_length(
            source, group.total_byte_size // max(1, group.num_rows * len(parts.schema))
        )
    size = TableSize(parts.count_rows(), len(parts.schema))
    check_table_size(source, size)
    schema = next(parts.get_fragments()).physical_schema
    names = [field.name for field in schema if str(field.type).endswith(("string", "binary"))]
    # The metadata counts a repeated string once. Read as a dictionary, it is not expanded.
    encoded = dataset.dataset(
        parts.files, format=dataset.ParquetFileFormat(dictionary_columns=names)
    )
    character_count = 0
    for batch in encoded.to_batches(columns=names):
        for name, cells in zip(names, batch.columns, strict=True):
            lengths = compute.binary_length(cells.dictionary).take(cells.indices)
            check_cell_length(f"{source}, column '{name}'", compute.max(lengths).as_py() or 0)
            character_count += compute.sum(lengths, min_count=0).as_py()
    check_file_size(source, character_count)
    check_table_size(source, replace(size, character_count=character_count))


def read_excel(path: Path, options: DatasetOptions, expected_names: Collection[str]) -> RawTable:
    """Read `options.sheet`, or else the fullest visible sheet, of the workbook at `path`."""
    _check_workbook_size(path)
    with pd.ExcelFile(path, engine="openpyxl") as book:
        names = book.sheet_names
        candidates = [name for name in names if book.book[name].sheet_state == "visible"]
        if options.sheet is not None:
            candidates = [_resolve_sheet(options.sheet, names, path.name)]
        sheets = {name: _read_sheet(book, name, path.name) for name in candidates}
        name = max(sheets, key=lambda name: sheets[name].count().sum())
        sheet = sheets[name]
        _format_percentages(sheet, book.book[name])
    if sheet.empty:
        raise InputError(f"{path.name} has no rows of data in the sheet '{name}'.", code="no-rows")
    head = sheet.head(HEAD_ROWS).fillna("").to_numpy()
    rows = [[str(cell).strip() for cell in row] for row in head]
    start, header, notes = find_layout(rows, range(1, len(rows) + 1), options, expected_names)
    if len(sheets) > 1:
        notes.insert(
            0,
            f"Read '{name}', the fullest of {format_names(names)}; dataset.sheet selects another.",
        )
    line_numbers = np.arange(start, len(sheet)) + 1
    table = build_table(sheet.iloc[start:], header, line_numbers, path.name, notes)
    return replace(table, cells=table.cells.infer_objects())


def _check_workbook_size(path: Path) -> None:
    """Check the uncompressed XML of the workbook at `path`."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".xml")]
        check_file_size(path.name, sum(member.file_size for member in members))
        for member in members:
            with io.TextIOWrapper(archive.open(member), "latin-1") as stream:
                scan_text(path.name, stream, EXCEL_SYNTAX)


def _read_sheet(book: pd.ExcelFile, name: str, source: str) -> pd.DataFrame:
    """Return the untyped cells of the sheet `name` in `book`, which was opened from `source`."""
    worksheet = book.book[name]
    # pandas pads the sheet to a rectangle, so one distant cell can exhaust memory.
    if (worksheet.max_row or 0) * (worksheet.max_column or 0) > MAX_UNVERIFIED_SHEET_CELLS:
        worksheet.reset_dimensions()  # the declared ones include empty, formatted cells
        column_count = 0
        for row_count, row in enumerate(worksheet.values, 1):
            if filled := [index for index, value in enumerate(row, 1) if value is not None]:
                column_count = max(column_count, filled[-1])
                check_table_size(source, TableSize(row_count, column_count))
    sheet = pd.read_excel(
        book, name, header=None, dtype=object, keep_default_na=False, na_values=[""]
    )
    check_frame(source, sheet)
    return sheet


def _format_percentages(sheet: pd.DataFrame, worksheet: Any) -> None:
    """Replace 0.12 by "12%" in `sheet` where `worksheet` displays it so, as a CSV export does."""
    indices = {
        index
        for row in worksheet.iter_rows(max_row=HEAD_ROWS)
        for index, cell in enumerate(row)
        if type(cell.value) in (int, float) and re.search(r'(?<!["\\])%', cell.number_format)
    }
    for index in indices:
        sheet[index] = sheet[index].map(
            lambda value: f"{100 * value:.15g}%" if type(value) in (int, float) else value,
            na_action="ignore",
        )


def _resolve_sheet(query: object, names: list[str], source: str) -> str:
    if (name := match_name(query, names)) is not None:
        return name
    if isinstance(query, int) and 0 <= query < len(names):
        return names[query]
    raise InputError(
        f"{source} has no sheet '{query}'. {suggest_choice(query, names)}", code="unknown-sheet"
    )


def read_arff(stream: TextIO, source: str) -> RawTable:
    """Read `stream`. SciPy's reader rejects string attributes, sparse rows and non-ASCII text."""
    size = scan_text(source, stream, ARFF_SYNTAX)
    lines = _iter_arff_lines(stream)
    names = []
    is_nominal = []
    sparse_defaults = []
    for _, line in takewhile(lambda item: not item[1].lower().startswith("@data"), lines):
        if attribute := ARFF_ATTRIBUTE_PATTERN.match(line):
            levels = re.match(r"\{(.*)\}", attribute[2])
            names.append(_parse_arff_value(attribute[1]))
            is_nominal.append(levels is not None)
            default = ARFF_VALUE_PATTERN.findall(levels[1])[0] if levels else "0"
            sparse_defaults.append(_parse_arff_value(default))
    check_table_size(source, replace(size, column_count=len(names)))
    rows = {}
    for line_number, line in lines:
        row = rows[line_number] = _parse_arff_row(line, sparse_defaults)
        if len(row) != len(names):
            raise InputError(
                f"{source}, line {line_number}: {len(row)} values for {len(names)} attributes.",
                code="ragged-row",
            )
    frame = pd.DataFrame(list(rows.values()), columns=names, dtype="str")
    table = RawTable.from_frame(frame, source, line_numbers=list(rows))
    return replace(table, categorical=frozenset(table.cells.columns[is_nominal]))


def _iter_arff_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each nonempty line of `stream`, without comments."""
    for line_number, line in enumerate(map(str.strip, stream), 1):
        if "%" in line:
            line = ARFF_COMMENT_PATTERN.sub(r"\1", line).strip()
        if line:
            yield line_number, line


def _parse_arff_row(line: str, sparse_defaults: list[str]) -> list[str]:
    if not re.search("['\"{]", line):
        return line.split(",")
    if not line.startswith("{"):
        return [_parse_arff_value(value) for value in ARFF_VALUE_PATTERN.findall(line)]
    row = sparse_defaults.copy()
    for index, value in re.findall(rf"(\d+)\s+({ARFF_STRING}|[^,}}]*)", line):
        row[int(index)] = _parse_arff_value(value)
    return row


def _parse_arff_value(text: str) -> str:
    text = text.strip()
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(ARFF_STRING, text) else text


def read_json(stream: TextIO, source: str) -> RawTable:
    """Read an array of objects, or JSON Lines, from `stream`. Nested keys are joined with dots."""
    size = scan_text(source, stream, JSON_SYNTAX)
    text = stream.read()
    _check_json_depth(text, source)
    decoder = json.JSONDecoder()
    token_pattern = re.compile(r"\S")
    records = []
    position = 0
    while token := token_pattern.search(text, position):
        value, position = decoder.raw_decode(text, token.start())
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{source} must hold one JSON object for each row.", code="not-a-table")
    keys = {key for record in records for key in _iterate_leaf_keys(record)}
    check_table_size(source, replace(size, row_count=len(records), column_count=len(keys)))
    if any(isinstance(value, dict) for record in records for value in record.values()):
        return RawTable.from_frame(pd.json_normalize(records), source)
    return RawTable.from_frame(pd.DataFrame(records), source)


def _check_json_depth(text: str, source: str) -> None:
    """Raise an `InputError` if `text`, read from `source`, nests deeper than `MAX_JSON_DEPTH`.

    The decoder's own limit is the size of the C stack, which depends on the platform.
    """
    brackets = np.frombuffer(JSON_NON_BRACKET_PATTERN.sub("", text).encode(), "S1")
    depths = np.where(np.isin(brackets, [b"[", b"{"]), 1, -1).cumsum()
    if depths.max(initial=0) > MAX_JSON_DEPTH:
        raise InputError(
            f"{source} is nested {depths.max():,} levels deep; the limit is {MAX_JSON_DEPTH}.",
            code="nesting-too-deep",
        )


def _iterate_leaf_keys(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of each column of `record`, after `prefix`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _iterate_leaf_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key
