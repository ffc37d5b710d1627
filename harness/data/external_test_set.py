"""Appends the user's test rows to a data set, parsed with the training table's options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from harness.core.dataset import Dataset, Role
from harness.core.errors import InputError
from harness.data.io.raw import RawTable
from harness.data.new_rows import adapt_column_specs, read_new_rows
from harness.data.options import DatasetOptions, format_names, match_name
from harness.data.schema_inference.column_types import build_cell_error
from harness.data.schema_inference.target import find_target_outliers, parse_labels
from harness.data.schema_inference.type_inference import (
    ColumnTypes,
    build_column_spec,
    build_feature_specs,
)
from harness.estimators.preprocessing.table import TableCleaner
from harness.estimators.preprocessing.value_parsing import (
    CellError,
    ParseOptions,
    convert_numbers,
    normalize_label,
)


def append_test_rows(
    dataset: Dataset,
    source: Any,
    config: Mapping[str, Any],
    weight_name: str | None,
    types: ColumnTypes,
) -> Dataset:
    """Append the rows of `source`, a file's path or a DataFrame, to `dataset`.

    `config`, `weight_name` and `types` are those of the training table.
    """
    if dataset.y is None or dataset.target is None:
        raise InputError(
            f"Test rows need a target to predict, and {dataset.name} has none.",
            code="missing-target",
        )
    options = DatasetOptions.from_config(config)
    features = build_feature_specs(dataset.columns)
    names = list(filter(None, (dataset.target, weight_name)))
    specs = [build_column_spec(name, types[name].role, types[name].parse_options) for name in names]
    column_orders = [[column.name for column in dataset.columns]]
    try:
        table = read_new_rows(source, config, [*features, *specs], column_orders)
    except InputError:
        table = read_new_rows(source, config, features, column_orders)  # raises any other error
        raise InputError(
            f"{table.source} needs {format_names(names)} too, as test rows are scored. For rows "
            "whose target is unknown, run without --test and use `harness predict`.",
            code="missing-target",
        ) from None

    weight = None
    try:
        adapted_specs = adapt_column_specs(table, specs, {})
        y = _parse_targets(table, dataset, adapted_specs[0]["spelling"], options)
        cells = table.cells[~np.isnan(y)]
        test_features = TableCleaner(adapt_column_specs(table, features, {})).transform(cells)
        if weight_name:
            weight = convert_numbers(cells[weight_name], adapted_specs[1]["spelling"])
    except CellError as error:
        raise build_cell_error(table, [error]) from error
    if cells.empty:
        raise InputError(
            f"{table.source} has no row with a value for '{dataset.target}'.", code="no-rows"
        )
    if weight is not None:
        if not ((weight >= 0).all() and weight.any()):
            raise InputError(
                f"{table.source}: '{weight_name}' needs a weight of 0 or more in each row.",
                code="invalid-weights",
            )
        weight = np.append(np.asarray(dataset.weight), weight)

    y = y[~np.isnan(y)]
    rows = cells.index.to_numpy()
    findings = dataset.findings
    if not dataset.classes:
        findings += tuple(find_target_outliers(table, rows, y, options))
    note = f"The {len(y):,} test row(s) come from {table.source}"
    if len(y) < len(table.cells):
        note += f", without {len(table.cells) - len(y):,} that have none of the targets"
    return replace(
        dataset,
        features=_concat_frames(dataset.features, test_features),
        non_features=_concat_frames(dataset.non_features, _get_non_features(cells, dataset, types)),
        source_rows=_append_after_max(dataset.source_rows, rows),
        y=np.append(dataset.y, y.astype(dataset.y.dtype)),
        groups=_append_after_max(dataset.groups, _get_group_codes(dataset, cells)),
        time=_append_after_max(dataset.time, np.arange(len(y))),
        weight=weight,
        test_row_count=len(y),
        findings=findings,
        notes=(*dataset.notes, f"{note}."),
    )


def _parse_targets(
    table: RawTable, dataset: Dataset, parse_options: ParseOptions, options: DatasetOptions
) -> np.ndarray:
    """Return the targets of `table` as numbers or indices in `dataset.classes`, or NaN to skip."""
    cells = table.cells[dataset.target]
    if not dataset.classes:
        return convert_numbers(cells, parse_options)
    values = parse_labels(cells, parse_options)
    labels = values.categories.tolist()
    class_indices = {normalize_label(label): index for index, label in enumerate(dataset.classes)}
    rest_index = None  # of the class that stands for all others in a one-vs-rest task
    if dataset.positive_index is not None:
        rest_index = class_indices.get(f"not {dataset.classes[dataset.positive_index]}")
    indices = {
        label: class_indices.get(label, class_indices.get(normalize_label(label), rest_index))
        for label in labels
    }
    if options.classes:
        selected_labels = {match_name(query, labels) for query in options.classes}
        indices = {label: index for label, index in indices.items() if label in selected_labels}
    if unknown_labels := [label for label, index in indices.items() if index is None]:
        row = cells.index[np.asarray(values == unknown_labels[0]).argmax()]
        raise InputError(
            f"{table.format_location(row)}: the training rows have no class "
            f"{format_names(unknown_labels)} of '{dataset.target}', only "
            f"{format_names(class_indices)}. Correct it, or name the classes to use with "
            "dataset.classes.",
            code="unknown-class",
        )
    return np.array([*map(indices.get, labels), None], float)[values.codes]


def _get_non_features(cells: pd.DataFrame, dataset: Dataset, types: ColumnTypes) -> pd.DataFrame:
    """Select the non-feature columns of `dataset` from `cells`, where they are optional."""
    frame = cells.reindex(columns=dataset.non_features.columns)
    for name, dtype in dataset.non_features.dtypes.items():
        if dtype.kind in "iuf" and frame[name].dtype.kind == "O":
            frame[name] = convert_numbers(frame[name], types[name].parse_options | {"strays": True})
    return frame


def _get_group_codes(dataset: Dataset, cells: pd.DataFrame) -> np.ndarray:
    """Encode the groups in `cells`, for the test score's interval. The default is one per row."""
    for column in dataset.columns:
        if column.role is Role.GROUPS and column.name in cells:
            return pd.factorize(cells[column.name], use_na_sentinel=False)[0]
    return np.arange(len(cells))


def _append_after_max(values: np.ndarray | None, offsets: np.ndarray) -> Any:
    """Append `offsets` to `values`, if any, shifted so that they exceed all of `values`."""
    return None if values is None else np.append(values, values.max() + 1 + offsets)


def _concat_frames(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Concatenate `train` and `test`, with the union of their categories."""
    frame = pd.concat([train, test], ignore_index=True)
    for name, dtype in train.dtypes.items():
        if dtype == "category" and test[name].dtype == "category":
            values = test[name].array
            values = values.set_categories(values.categories.astype(dtype.categories.dtype))
            frame[name] = union_categoricals([train[name].array, values], sort_categories=True)
    return frame
