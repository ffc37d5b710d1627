"""Writes a table of predictions as CSV or Parquet."""

from pathlib import Path

import pandas as pd

from harness.cli.output import print_text
from harness.core.errors import InputError
from harness.reporting.renderers.spreadsheet import render_csv
from harness.utils.console_logging import get_logger
from harness.utils.files import require_writable, write_file
from harness.utils.formatting import format_count

logger = get_logger(__name__)

_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".json", ".jsonl", ".tsv", ".arff", ".gz", ".zip")


def check_table_path(path: str | None) -> None:
    if path and Path(path).suffix.lower() in _UNSUPPORTED_SUFFIXES:
        message = f"Cannot write {path}: the file name must end in .csv or .parquet."
        raise InputError(message, code="unsupported-output-format")
    require_writable(path)


def write_table(table: pd.DataFrame, path: str | None) -> None:
    """Write `table` to `path` in the format of its suffix, or without a `path` to stdout as CSV."""
    if not path:
        print_text(render_csv(table), is_data=True)
        return
    if Path(path).suffix.lower() == ".parquet":
        dtypes = {name: "string" for name, dtype in table.dtypes.items() if dtype == "object"}
        write_file(path, table.astype(dtypes).to_parquet(index=False))
    else:
        write_file(path, render_csv(table))
    logger.info(f"Wrote {format_count(len(table), 'row')} to {path}.")
