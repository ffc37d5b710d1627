"""Reads the rows that a model is to score. The model converts their cells to features."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from harness.core.dataset import Role
from harness.core.errors import InputError, suggest_choice
from harness.data.io.files import read_table
from harness.data.io.header import is_number_like
from harness.data.io.raw import RawTable, build_no_rows_error
from harness.data.options import DatasetOptions, check_keys, format_names, normalize_name
from harness.data.schema_inference.type_inference import TypeDetector
from harness.estimators.preprocessing.dates import TIME_FORMATS
from harness.estimators.preprocessing.table import ColumnSpecs
from harness.estimators.preprocessing.value_parsing import (
    convert_text,
    fold_label,
    normalize_label,
    requires_text_dtype,
)

LAYOUT_KEYS = ("sheet", "separator", "header")
OVERRIDE_KEYS = (*LAYOUT_KEYS, "encoding", "decimal", "date_order", "na_values", "stray_values")


def read_new_rows(
    source: Any,
    config: Mapping[str, Any],
    features: ColumnSpecs,
    column_orders: Sequence[Sequence[str]] = (),
    overrides: Mapping[str, Any] | None = None,
) -> RawTable:
    """Read a table that must have all of a model's features.

    Args:
        source: A file's path, or a DataFrame.
        config: The `dataset` config of the training data.
        features: The required columns.
        column_orders: The lists of names that a table without a header may follow.
        overrides: The `dataset` keys that the user set for these rows.
    """
    overrides = overrides or {}
    check_keys("dataset", overrides, OVERRIDE_KEYS)
    if isinstance(source, pd.DataFrame):
        table = _align_names(RawTable.from_frame(source, "The DataFrame"), column_orders)
    elif isinstance(source, str | os.PathLike):
        table = _read_file(Path(source).expanduser(), config, features, column_orders, overrides)
    else:
        raise InputError(
            f"data must be a file's path or a DataFrame, not {type(source).__name__}.",
            code="invalid-data-type",
        )
    _check_columns(table, [feature["name"] for feature in features])
    return table


def _read_file(
    path: Path,
    config: Mapping[str, Any],
    features: ColumnSpecs,
    column_orders: Sequence[Sequence[str]],
    overrides: Mapping[str, Any],
) -> RawTable:
    """Read `path` with the layout in `config`, or with a detected one if it has more `features`."""
    names = {feature["name"] for feature in features}
    numeric_names = {
        feature["name"]
        for feature in features
        if feature["role"] == Role.NUMBER and not requires_text_dtype(feature.get("spelling") or {})
    }
    training_layout = {key: config[key] for key in LAYOUT_KEYS if config.get(key) is not None}
    tables = []
    read_error = None
    for layout in [training_layout, {}] if training_layout else [{}]:
        options = DatasetOptions.from_config({**layout, **overrides})
        try:
            table = read_table(path, options, names, numeric_names, config.get("encoding"))
        except InputError as error:
            read_error = error
            continue
        tables.append(_align_names(table, column_orders))
        if names.issubset(tables[-1].cells):
            break
    if read_error and all(names.isdisjoint(table.cells) for table in tables):
        raise read_error
    return max(tables, key=lambda table: len(names.intersection(table.cells)))


def _align_names(table: RawTable, column_orders: Sequence[Sequence[str]]) -> RawTable:
    """Rename the columns of `table` to the names in `column_orders` that they match.

    A table without a header gets the first order that has its width.
    """
    names = table.cells.columns
    if list(names) != list(map(str, range(len(names)))):
        expected_names = set[str]().union(*column_orders)
        missing = _index_by_normalized_name(expected_names.difference(names))
        extra = _index_by_normalized_name(set(names) - expected_names)
        renames = {extra[key]: missing[key] for key in extra.keys() & missing.keys()}
        return replace(table, cells=table.cells.rename(columns=renames))
    # An empty column at an edge is more likely missing data than a stray separator.
    left_margin, right_margin = table.margins
    for left, right in [*((left_margin, right) for right in range(right_margin, -1, -1)), (0, 0)]:
        for order in column_orders:
            if len(order) == left + len(names) + right:
                cells = table.cells.set_axis(order[left : left + len(names)], axis=1)
                return replace(table, cells=cells.reindex(columns=order))
    return table


def _index_by_normalized_name(names: Iterable[str]) -> dict[str, str]:
    """Map each normalized name to the one in `names`, omitting those that are ambiguous."""
    keys = {name: normalize_name(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}


def _check_columns(table: RawTable, required_names: Sequence[str]) -> None:
    if table.cells.empty:
        raise build_no_rows_error(table.source)
    missing_names = [name for name in required_names if name not in table.cells]
    if not missing_names:
        return
    extra_names = table.cells.columns.difference(required_names, sort=False)
    hint = suggest_choice(missing_names[0], extra_names)
    if len(extra_names) and extra_names[0] == "0":
        hint = f"It has {table.cells.shape[1]:,} columns and no header; add one that names them."
    elif not hint.startswith("Did you"):
        hint = "Add them; their cells may be empty."
    raise InputError(
        f"{table.source} lacks column(s) that the model needs: "
        f"{format_names(missing_names, 30)}. {hint}",
        code="missing-columns",
    )


def drop_target_unit_row(table: RawTable, target: str | None, labels: Sequence[Any]) -> RawTable:
    """Drop the first row of `table` if its only value is a word in `target`, and not in `labels`.

    The file reader cannot detect this row of units, because new rows often have no target values.
    """
    if table.line_numbers is None or target not in table.cells or len(table.cells) < 2:
        return table
    first_row = table.cells.iloc[0].astype("string").fillna("").str.strip()
    unit = first_row.pop(target)
    is_value = is_number_like(unit) or fold_label(unit) in map(fold_label, map(str, labels))
    cells = table.cells.iloc[1:].reset_index(drop=True)
    if not unit or is_value or first_row.ne("").any() or cells[target].eq(unit).any():
        return table
    note = f"Left out 1 row of units below the header, first on line {table.line_numbers[0]}."
    return replace(
        table,
        cells=cells,
        line_numbers=table.line_numbers[1:],
        short_row_lengths={row - 1: length for row, length in table.short_row_lengths.items()},
        notes=(*table.notes, note),
    )


def adapt_column_specs(
    table: RawTable, features: ColumnSpecs, overrides: Mapping[str, Any]
) -> ColumnSpecs:
    """Update the parse options of `features` with `overrides` and the decimal separator of `table`.

    The separator is detected only in a file that is not comma-separated. Input that a served model
    also accepts is parsed by the model's options, so that both give the same result.
    """
    options = DatasetOptions.from_config(overrides)
    detector = TypeDetector(table, table.cells, options)
    decimals = {(feature.get("spelling") or {}).get("decimal") for feature in features} - {None}
    default_decimal = decimals.pop() if len(decimals) == 1 else None

    def adapt_parse_options(feature: Mapping[str, Any]) -> dict[str, Any]:
        fitted = feature.get("spelling") or {}
        adapted = {**fitted, **options.parse_options}
        if options.na_values:
            adapted["na_values"] = [*fitted.get("na_values", ()), *options.na_values]
        is_date = feature["role"] == Role.DATE and fitted.get("date_format") not in TIME_FORMATS
        if is_date and options.date_order:
            adapted |= {"date_format": "ISO8601", "date_order": options.date_order}
        if feature["role"] in (Role.NUMBER, Role.ANGLE) and not fitted.get("duration"):
            cells = table.cells[feature["name"]]
            if options.decimal:
                adapted |= {"decimal": options.decimal, "settled": True}
            elif cells.dtype.kind == "O" and table.separator not in (",", None):
                text = convert_text(cells, adapted).dropna()
                decimal = detector.detect_decimal(text, fitted.get("decimal", default_decimal))
                adapted |= {"decimal": decimal, "settled": True}
        return adapted

    return [{**feature, "spelling": adapt_parse_options(feature)} for feature in features]


def describe_unusual_values(
    table: RawTable, parsed: pd.DataFrame, features: ColumnSpecs, unseen_masks: Mapping[str, Any]
) -> Iterator[str]:
    """Describe the cells of `table` that are in `unseen_masks`, or that are missing in `parsed`."""
    has_missing = parsed.isna().any()
    for feature in features:
        name = feature["name"]
        if name in unseen_masks:
            values = parsed[name][unseen_masks[name]]
            problem = "a category that the model never saw"
        elif has_missing[name] and feature["role"] != Role.CATEGORY:
            cells = table.cells[name][parsed[name].isna()]
            values = convert_text(cells, feature["spelling"]).dropna().map(normalize_label)
            problem = "a value that counts as missing"
        else:
            continue
        if len(values):
            examples = format_names(values.unique())
            yield f"'{name}' has {problem} in {len(values):,} row(s): {examples}."
