"""Infers the types of all columns, and reports their invalid cells in one error."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from harness.core.dataset import Role, Task
from harness.core.errors import InputError
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names, format_shell_override
from harness.data.schema_inference.dates import may_be_serial_dates
from harness.data.schema_inference.labels import find_exact_labels
from harness.data.schema_inference.missing_codes import add_missing_codes
from harness.data.schema_inference.roles import ColumnSelection, is_id_name
from harness.data.schema_inference.type_inference import ColumnType, ColumnTypes, TypeDetector
from harness.estimators.preprocessing.dates import SERIAL_DAYS, convert_dates
from harness.estimators.preprocessing.value_parsing import (
    CellError,
    convert_numbers,
    convert_text,
    normalize_label,
)

HINTS = {
    "stray_values": "Correct such cells, or set dataset.stray_values=missing to ignore them.",
    "decimal": "Set dataset.decimal=point or dataset.decimal=comma.",
    "date_order": "Set dataset.date_order=dmy or dataset.date_order=mdy.",
    "date_order=dmy": "If all of these rows put the day first, set dataset.date_order=dmy.",
    "date_order=mdy": "If all of these rows put the month first, set dataset.date_order=mdy.",
}
MAX_REPORTED_COLUMNS = 10


def infer_column_types(
    table: RawTable, cells: pd.DataFrame, selection: ColumnSelection, options: DatasetOptions
) -> ColumnTypes:
    """Return the type of each column of `cells`, the selected rows of `table`."""
    if options.serial_dates:
        serial_dates = tuple(map(table.resolve_column, options.serial_dates))
        options = options.model_copy(update={"serial_dates": serial_dates})
    detector = TypeDetector(table, cells, options)
    types = {}
    errors = []
    for name in cells.columns:
        try:
            types[name] = _infer_type(detector, name, selection)
        except CellError as error:
            errors.append(error)
    if errors:
        raise build_cell_error(table, errors)
    if options.serial_dates is None and not table.is_curated:
        _check_serial_dates(table, cells, types, selection)
    if options.missing_codes is not False and not table.is_curated:
        return add_missing_codes(table, cells, types, selection, options)
    return types


def _infer_type(detector: TypeDetector, name: str, selection: ColumnSelection) -> ColumnType:
    options = detector.options
    if name in selection.text:
        return ColumnType(Role.TEXT, options.parse_options)
    role = selection.get_special_role(name)
    is_unused = not role and bool(selection.get_exclusion_reason(name))
    is_class = role is Role.TARGET and options.task not in (None, Task.REGRESSION)
    is_identifier = role is Role.GROUPS or (not role and is_id_name(name))
    column_type = detector.detect_type(
        name,
        is_categorical=name in selection.categorical,
        is_lenient=is_unused or is_class or is_identifier,
    )
    if is_class and (labels := find_exact_labels(convert_text(detector.cells[name], {}).dropna())):
        return ColumnType(Role.CATEGORY, {**options.parse_options, "exact": labels})
    return replace(column_type, note="") if is_unused else column_type


def _check_serial_dates(
    table: RawTable, cells: pd.DataFrame, types: ColumnTypes, selection: ColumnSelection
) -> None:
    """Raise an `InputError` if a feature in `cells` could hold either dates or numbers."""
    ambiguous_names = [
        name
        for name, column_type in types.items()
        if column_type.is_unitless_number
        and selection.is_feature_candidate(name)
        and not is_id_name(name)
        and may_be_serial_dates(convert_numbers(cells[name], column_type.parse_options), name)
    ]
    if not ambiguous_names:
        return
    date_names = [
        name for name in types if types[name].parse_options.get("date_format") == SERIAL_DAYS
    ]
    name = ambiguous_names[0]
    values = pd.Series(
        convert_numbers(cells[name], types[name].parse_options), cells.index
    ).dropna()
    date = convert_dates(values.head(1), {"date_format": SERIAL_DAYS})[0].astype("datetime64[D]")
    raise InputError(
        f"{table.format_location(values.index[0])}: column '{name}' holds "
        f"{normalize_label(values.iloc[0])}, which could be a number or a spreadsheet's day number "
        f"for {date}. If the values of {format_names(ambiguous_names)} are dates, set "
        f"{format_shell_override('serial_dates', date_names + ambiguous_names)}; if they are "
        f"numbers, set {format_shell_override('serial_dates', date_names)}",
        code="ambiguous-serial-dates",
    )


def build_cell_error(table: RawTable, errors: Sequence[CellError]) -> InputError:
    """Combine `errors`, one for each column of `table`, with the settings that resolve them."""
    for error in errors:
        if length := table.short_row_lengths.get(error.row):
            return InputError(
                f"{table.format_location(error.row)} lacks a cell: it has only {length}, and "
                f"{error}. Add the cell where it belongs; it may be empty.",
                code="ragged-row",
            )
    lines = [
        f"{table.format_location(error.row)}: {error}"
        + (f" (the first of {error.count:,})." if error.count > 1 else ".")
        for error in errors[:MAX_REPORTED_COLUMNS]
    ]
    if len(errors) > MAX_REPORTED_COLUMNS:
        lines.append(f"Likewise in {len(errors) - MAX_REPORTED_COLUMNS:,} more columns.")
    keys = {error.config_key for error in errors}
    lines += [hint for key, hint in HINTS.items() if key in keys]
    return InputError(("\n" if len(errors) > 1 else " ").join(lines), code="invalid-cell")
