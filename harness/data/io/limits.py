"""Limits on a table's size, checked before the table is parsed."""

from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pandas as pd

from harness.core.errors import InputError
from harness.utils.memory import get_memory_limit

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 50_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 4_000_000
MAX_JSON_DEPTH = 100

# Terms of the estimate of peak memory while a table is parsed, typed and audited.
BYTES_PER_ROW = 100
BYTES_PER_CELL = 24
BYTES_PER_CHARACTER = 2
BYTES_PER_PYTHON_OBJECT = 100
CHUNK_CHARACTERS = 2**20


@dataclass(frozen=True)
class TableSize:
    """The counts that determine a table's memory use. A count that is not known yet is 0."""

    row_count: int = 0
    column_count: int = 0
    character_count: int = 0
    object_count: int = 0  # of values that the parser holds as Python objects


@dataclass(frozen=True)
class TextSyntax:
    """The substrings from which a text format's size is counted without parsing it."""

    row_marker: str  # occurs once in each row
    boundary: str  # occurs at least once in `MAX_ROW_CHARACTERS`
    object_marker: str | None = None  # occurs once for each Python object that parsing creates


DELIMITED_SYNTAX = TextSyntax("\n", "\n")
ARFF_SYNTAX = TextSyntax("\n", "\n", ",")
JSON_SYNTAX = TextSyntax("{", "{", ",")
EXCEL_SYNTAX = TextSyntax("<row ", "<", "</")


def check_file_size(source: str, byte_count: int) -> None:
    """Raise an `InputError` if `byte_count`, the size of `source`, exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(
            f"{source} is over the limit of {MAX_BYTES / 2**30:g} GiB. Use a sample of its rows.",
            code="file-too-large",
        )


def check_table_size(source: str, size: TableSize) -> None:
    """Raise an `InputError` if `size`, that of `source`, exceeds a limit or the memory."""
    if size.row_count > MAX_ROWS:
        raise InputError(
            f"{source} is over the limit of {MAX_ROWS:,} rows. Use a sample of its rows.",
            code="too-many-rows",
        )
    if size.column_count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {size.column_count:,} columns; the limit is {MAX_COLUMNS:,}.",
            code="too-many-columns",
        )
    required_bytes = (
        size.row_count * (BYTES_PER_ROW + size.column_count * BYTES_PER_CELL)
        + size.character_count * BYTES_PER_CHARACTER
        + size.object_count * BYTES_PER_PYTHON_OBJECT
    )
    if required_bytes > get_memory_limit():
        raise InputError(
            f"Loading {source} needs an estimated {required_bytes / 2**30:,.1f} GiB of memory or "
            f"more; the limit here is {get_memory_limit() / 2**30:,.1f} GiB. "
            "Use a sample of its rows or fewer columns.",
            code="table-exceeds-memory",
        )


def check_cell_length(location: str, character_count: int) -> None:
    """Raise an `InputError` if a cell at `location` with `character_count` is too long."""
    if character_count > MAX_CELL_CHARACTERS:
        raise InputError(
            f"{location}: a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters. "
            "Truncate it, or remove its column.",
            code="cell-too-long",
        )


def build_row_length_error(location: str) -> InputError:
    """Return the error for a row at `location` that exceeds `MAX_ROW_CHARACTERS`."""
    return InputError(
        f"{location}: a row is over the limit of {MAX_ROW_CHARACTERS:,} characters "
        f"({MAX_CELL_CHARACTERS:,} for one cell). Truncate its longest cell, or close its quote.",
        code="row-too-long",
    )


def check_frame(source: str, frame: pd.DataFrame) -> None:
    """Check the shape and the text cells of `frame`, which was read from `source`."""
    character_count = 0
    for name, cells in frame.select_dtypes(["object", "string"]).items():
        if cells.dtype == object:  # a conversion to strings would copy those that cells share
            lengths = np.fromiter((len(cell) for cell in cells if isinstance(cell, str)), int)
        else:
            lengths = cells.str.len().to_numpy(int, na_value=0)
        check_cell_length(f"{source}, column '{name}'", int(lengths.max(initial=0)))
        character_count += int(lengths.sum())
    check_table_size(source, TableSize(len(frame), frame.shape[1], character_count))


def scan_text(source: str, stream: TextIO, syntax: TextSyntax) -> TableSize:
    """Measure `stream` in constant memory and rewind it. Raise at the first exceeded limit.

    `source` names the file in errors, and `syntax` describes its format.
    """
    row_count = character_count = object_count = run_length = 0
    size = TableSize()
    while chunk := stream.read(CHUNK_CHARACTERS):
        head, boundary, _ = chunk.partition(syntax.boundary)
        run_length += len(head)
        if run_length > MAX_ROW_CHARACTERS:
            location = f"{source}, line {row_count + 1}" if syntax.row_marker == "\n" else source
            raise build_row_length_error(location)
        if boundary:
            run_length = len(chunk) - chunk.rindex(boundary) - 1
        row_count += chunk.count(syntax.row_marker)
        character_count += len(chunk)
        if syntax.object_marker:
            object_count += chunk.count(syntax.object_marker)
        size = TableSize(row_count, 0, character_count, object_count)
        check_file_size(source, character_count)
        check_table_size(source, size)
    stream.seek(0)
    return size


def has_long_quoted_span(stream: TextIO) -> bool:
    """Return whether a whole chunk of `stream` lies between an opening and a closing quote.

    A literal quote in an unquoted cell gives a false positive, so a CSV parser must confirm it.
    """
    is_quoted = False
    while chunk := stream.read(CHUNK_CHARACTERS):
        if is_quoted and '"' not in chunk.strip('"').replace('""', ""):
            return True
        if '"' in chunk:
            is_quoted ^= chunk.count('"') % 2 == 1
    return False
