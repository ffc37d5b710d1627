"""Reads a file into a `RawTable`: selects the format, decompresses, and decodes text."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import chardet
import pandas as pd

from harness.core.errors import InputError, suggest_choice
from harness.data.io.delimited import read_delimited
from harness.data.io.formats import read_arff, read_excel, read_json, read_parquet
from harness.data.io.limits import check_file_size
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names
from harness.utils.memory import release_freed_memory

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
EXCEL_SUFFIXES = {".xlsx", ".xlsm"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
SAS_SUFFIXES = {".sas7bdat", ".xpt"}
UNSUPPORTED_SUFFIXES = {
    *(".xls", ".xlsb", ".ods", ".pdf"),
    *(".pkl", ".pickle", ".npy", ".npz", ".sav", ".rds"),
}
BINARY_SUFFIXES = {".dta", ".zip", *DECOMPRESSORS}.union(
    EXCEL_SUFFIXES, PARQUET_SUFFIXES, SAS_SUFFIXES, UNSUPPORTED_SUFFIXES
)
CORRUPT_FILE_ERRORS = (
    *(OSError, ValueError, LookupError, EOFError, NotImplementedError, RecursionError),
    *(lzma.LZMAError, zipfile.error, zlib.error, struct.error),
)
IGNORED_MEMBER_PATTERN = re.compile(r"/$|(^|/)(\.|__MACOSX/)")
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
ENCODING_SAMPLE_BYTES = 32 * 2**20
MAX_CACHED_FILE_BYTES = 200 * 2**20
MAX_RETAINED_CELLS = 500_000

# Holds one entry, because a sweep loads all the variants of one file consecutively.
_table_cache: dict[tuple[Any, ...], RawTable] = {}


def read_cached_table(path: Path, options: DatasetOptions) -> RawTable:
    """Read `path`, unless the previous call read the same content with equivalent `options`."""
    expected_names = frozenset(name for name in [options.target] if isinstance(name, str))
    _check_path(path)
    if path.is_dir() or path.stat().st_size > MAX_CACHED_FILE_BYTES:
        return read_table(path, options, expected_names)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    dialect = (options.encoding, options.sheet, options.separator, options.header, options.decimal)
    key = (path.name, digest, repr((dialect, options.label_columns)), expected_names)
    table = _table_cache.get(key)
    if table is None:
        _table_cache.clear()
        table = _table_cache[key] = read_table(path, options, expected_names)
    return table


def evict_large_table() -> None:
    """Free the cached table if it has more than `MAX_RETAINED_CELLS` cells."""
    if any(table.cells.size > MAX_RETAINED_CELLS for table in _table_cache.values()):
        _table_cache.clear()
        release_freed_memory()


def read_table(
    path: Path,
    options: DatasetOptions,
    expected_names: Collection[str],
    numeric_names: Collection[str] | None = None,
    fallback_encoding: str | None = None,
) -> RawTable:
    """Read the file or Parquet directory at `path`.

    Args:
        path: Its suffix selects the format.
        options: The settings that replace detection, such as the separator.
        expected_names: Column names that identify the header row.
        numeric_names: The only columns of a text file that may be parsed as numbers. None: all.
        fallback_encoding: The code page of a text file that is not Unicode. None: Windows-1252.
    """
    _check_path(path)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path.name}: {suffix} files are not supported. Save it as CSV or .xlsx.",
            code="unsupported-format",
        )
    if options.sheet is not None and suffix not in EXCEL_SUFFIXES:
        raise InputError(
            f"dataset.sheet is for Excel files, and {path.name} is not one.",
            code="conflicting-options",
        )
    try:
        if suffix in EXCEL_SUFFIXES:
            return read_excel(path, options, expected_names)
        if suffix in PARQUET_SUFFIXES or path.is_dir():
            return read_parquet(path)
        if suffix == ".dta":
            return RawTable.from_frame(pd.read_stata(path), path.name)
        if suffix in SAS_SUFFIXES:
            return RawTable.from_frame(pd.read_sas(path, encoding="infer"), path.name)
        return _read_text(path, options, expected_names, numeric_names, fallback_encoding)
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not in the expected encoding ({error}). Set dataset.encoding, "
            "for example to cp1252.",
            code="wrong-encoding",
        ) from error
    except CORRUPT_FILE_ERRORS as error:
        raise InputError(f"Cannot read {path.name}: {error}", code="unreadable-file") from error


def _check_path(path: Path) -> None:
    """Raise an `InputError` unless `path` is a readable file or a Parquet directory."""
    if path.is_dir():
        parts = [file for file in path.glob("*") if not file.name.startswith((".", "_"))]
        if parts and all(file.suffix in PARQUET_SUFFIXES or "=" in file.name for file in parts):
            return
        raise InputError(
            f"{path} is a directory, and not of Parquet files. Name one file in it.",
            code="not-a-file",
        )
    if not path.is_file():
        message = f"There is no file {path}."
        if siblings := [file.name for file in path.parent.glob("*.*") if file.is_file()]:
            message += f" {suggest_choice(path.name, siblings)}"
        raise InputError(message, code="file-not-found")
    try:
        with path.open("rb") as file:
            _check_size(path, file.seek(0, io.SEEK_END))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", code="unreadable-file"
        ) from error


def _check_size(path: Path, byte_count: int) -> None:
    check_file_size(path.name, byte_count)
    if not byte_count:
        raise InputError(f"{path.name} is empty.", code="empty-file")


@contextmanager
def _open_decompressed(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the decompressed stream of `path`, and the file name of its content."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        with DECOMPRESSORS.get(suffix, open)(path, "rb") as stream:
            yield stream, path.stem if suffix in DECOMPRESSORS else path.name
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not IGNORED_MEMBER_PATTERN.search(name)]
        if len(names) != 1 or Path(names[0]).suffix.lower() in BINARY_SUFFIXES:
            raise InputError(
                f"{path.name} holds {format_names(names) or 'nothing'}, not one text table. "
                "Extract it, and name the file.",
                code="unsupported-archive",
            )
        member = archive.getinfo(names[0])
        _check_size(path, member.file_size)
        if member.flag_bits & 1:
            raise InputError(
                f"{path.name} is encrypted. Extract it, and name the file.",
                code="unsupported-archive",
            )
        with archive.open(member) as stream:
            yield stream, member.filename


def _read_text(
    path: Path,
    options: DatasetOptions,
    expected_names: Collection[str],
    numeric_names: Collection[str] | None,
    fallback_encoding: str | None,
) -> RawTable:
    with _open_decompressed(path) as (binary_stream, file_name):
        encoding = options.encoding or _detect_encoding(binary_stream, fallback_encoding)
        stream = io.TextIOWrapper(binary_stream, encoding)
        match Path(file_name).suffix.lower():
            case ".arff":
                table = read_arff(stream, path.name)
            case ".json" | ".jsonl" | ".ndjson":
                table = read_json(stream, path.name)
            case _:
                table = read_delimited(stream, path.name, options, expected_names, numeric_names)
    if encoding in (options.encoding, fallback_encoding) or _is_unicode(encoding):
        return table
    note = f"Read as {encoding}. If letters look wrong, set dataset.encoding."
    return replace(table, notes=(note, *table.notes))


def _detect_encoding(stream: IO[bytes], fallback_encoding: str | None) -> str:
    """Detect the encoding of `stream` and rewind it. `fallback_encoding` replaces Windows-1252."""
    sample = stream.read(ENCODING_SAMPLE_BYTES)
    stream.seek(0)
    result = chardet.detect(sample, max_bytes=len(sample), include_encodings=ENCODINGS)
    encoding = (result["encoding"] or "").replace("ascii", "utf-8")
    if fallback_encoding and not _is_unicode(encoding) and not _is_unicode(fallback_encoding):
        return fallback_encoding
    return encoding or "utf-8"


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")
