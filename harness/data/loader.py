"""Builds a `Dataset` from a `dataset` config: reads, infers types and roles, and audits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from harness.core.dataset import Column, Dataset, Role, Task
from harness.core.errors import InputError
from harness.data.audit.checks import audit_dataset
from harness.data.audit.dependence import apply_dependence_rules
from harness.data.audit.duplicates import encode_rows
from harness.data.digests import compute_digest, is_generated
from harness.data.external_test_set import append_test_rows
from harness.data.io.raw import RawTable, build_no_rows_error
from harness.data.io.sources import read_source
from harness.data.options import DatasetOptions, Inference, format_names
from harness.data.schema_inference.column_types import build_cell_error, infer_column_types
from harness.data.schema_inference.missing_codes import report_missing_codes
from harness.data.schema_inference.roles import (
    ColumnSelection,
    assign_roles,
    ensure_feature,
    exclude_id_aliases,
)
from harness.data.schema_inference.target import Target, find_target_outliers, parse_target
from harness.data.schema_inference.type_inference import ColumnTypes, build_feature_specs
from harness.data.split_options import SplitConstraints
from harness.estimators.preprocessing.table import TableCleaner
from harness.estimators.preprocessing.value_parsing import (
    CellError,
    convert_categories,
    convert_numbers,
)


def load_dataset(
    config: Mapping[str, Any],
    frame: pd.DataFrame | None = None,
    constraints: SplitConstraints = SplitConstraints(),  # noqa: B008 (immutable)
    implied_task: Task | None = None,
    test_frame: pd.DataFrame | None = None,
) -> Dataset:
    """Read a data set, infer the types and roles of its columns, and audit it.

    Args:
        config: The `dataset` config.
        frame: Replaces the source in `config`.
        constraints: What the user's split determines, so that the audit must not change it.
        implied_task: The task for a target of a few integers, which would suit either task.
        test_frame: The test rows, if the value of `test` in `config` is True.
    """
    options = DatasetOptions.from_config(config)
    if options.test is True and test_frame is None:
        raise InputError(
            "The test rows were a DataFrame, which is not stored. Pass it as test=.",
            code="missing-test-frame",
        )
    table = read_source(config, options, frame)
    try:
        dataset, selection, types = _build_dataset(table, options, constraints, implied_task)
    except CellError as error:
        raise build_cell_error(table, [error]) from error
    findings = (*dataset.findings, *audit_dataset(dataset, options, table.is_curated))
    if dataset.y is not None and not dataset.classes and not table.is_curated:
        findings += tuple(find_target_outliers(table, dataset.source_rows, dataset.y, options))
    dataset = replace(dataset, findings=findings)
    del table
    if options.test:
        source = test_frame if options.test is True else str(options.test)
        dataset = append_test_rows(dataset, source, config, selection.weight, types)

    # Inferred groups and times follow from the table. The digest of the splits covers them.
    arrays = [
        None if isinstance(options.groups, Inference) else dataset.groups,
        None if isinstance(options.time, Inference) else dataset.time,
        dataset.weight,
    ]
    digest = exact_digest = compute_digest(dataset, arrays)
    if frame is None and is_generated(config):
        digest = compute_digest(dataset, arrays, is_rounded=True)
    pyarrow.default_memory_pool().release_unused()  # the memory of the raw table
    return replace(dataset, digest=digest, exact_digest=exact_digest)


def _build_dataset(
    table: RawTable,
    options: DatasetOptions,
    constraints: SplitConstraints,
    implied_task: Task | None,
) -> tuple[Dataset, ColumnSelection, ColumnTypes]:
    all_cells = _select_rows(table, options)
    selection = ColumnSelection.from_options(table, options)
    types = infer_column_types(table, all_cells, selection, options)
    target = _load_target(table, all_cells, selection.target, types, options, implied_task)
    raw_cells = all_cells if target.row_mask.all() else all_cells[target.row_mask]
    cells = _parse_numeric_columns(raw_cells, types)
    columns = assign_roles(table, cells, selection, types, target.task)
    features = _parse_features(cells, columns)
    y = target.y
    notes = [*table.notes, *target.notes]
    if options.deduplicate:
        is_first = ~pd.Series(encode_rows(features, y)).duplicated().to_numpy()
        raw_cells = raw_cells[is_first]
        cells = cells[is_first]
        features = features[is_first].reset_index(drop=True)
        y = None if y is None else y[is_first]
        notes.append(f"Left out {(~is_first).sum():,} row(s) that repeat an earlier one.")

    dataset = initial_dataset = Dataset(
        name=options.name,
        task=target.task,
        columns=columns,
        features=features,
        non_features=_get_non_features(raw_cells, cells, columns),
        source_rows=cells.index.to_numpy(),
        digest="",
        y=y,
        classes=target.classes,
        positive_index=target.positive_index,
        source=table.source,
        **_parse_special_columns(table, cells, selection, types),
    )
    if target.task.is_supervised:
        dataset = replace(dataset, target=selection.target)
        if not table.is_curated:
            dataset = apply_dependence_rules(dataset, cells, types, selection, options, constraints)
    elif selection.target is not None:
        labels = convert_categories(
            raw_cells[selection.target], types[selection.target].parse_options
        )
        if 1 < len(labels.categories) < len(labels) / 2 + 1:  # they are classes
            dataset = replace(dataset, reference_labels=labels.codes.astype(np.int64))

    columns = exclude_id_aliases(dataset.columns, cells, selection)
    columns = ensure_feature(table, columns, selection, types)
    if columns != initial_dataset.columns:
        features = _parse_features(cells, columns)
        non_features = _get_non_features(raw_cells, cells, columns)
        dataset = replace(dataset, columns=columns, features=features, non_features=non_features)
        if not options.test:
            arrays = [initial_dataset.groups, initial_dataset.time, initial_dataset.weight]
            dataset = replace(dataset, digest_before_audit=compute_digest(initial_dataset, arrays))

    dataset = replace(
        dataset,
        notes=(*notes, *_describe_parsing(dataset, types)),
        findings=(*report_missing_codes(dataset, all_cells, types), *dataset.findings),
        input_dtypes={
            name: dtype
            for name, dtype in table.cells.dtypes.items()
            if name in features or selection.is_feature_candidate(name)
        },
    )
    return dataset, selection, types


def _select_rows(table: RawTable, options: DatasetOptions) -> pd.DataFrame:
    if table.cells.empty:
        raise build_no_rows_error(table.source)
    cells = table.cells.iloc[options.rows or slice(None)]
    if len(cells) < 2:
        cause = "dataset.rows leaves" if options.rows else "there is"
        raise InputError(
            f"{table.source}: {cause} {len(cells)} of its {len(table.cells):,} row(s) to learn "
            "from; at least 2 are needed.",
            code="too-few-rows",
        )
    return cells


def _load_target(
    table: RawTable,
    cells: pd.DataFrame,
    name: str | None,
    types: ColumnTypes,
    options: DatasetOptions,
    implied_task: Task | None,
) -> Target:
    """Parse the target column `name`. Clustering uses it only to select `options.classes`."""
    is_clustering = options.task == Task.CLUSTERING
    if name is None:
        if (options.task and not is_clustering) or options.classes or options.positive:
            raise InputError(
                f"Name the column of {table.source} to predict with dataset.target.",
                code="missing-target",
            )
    elif not is_clustering or options.classes:
        target = parse_target(table, cells[name], types[name], options, implied_task)
        if is_clustering:
            return Target(Task.CLUSTERING, target.row_mask, notes=target.notes)
        return target
    return Target(Task.CLUSTERING, np.ones(len(cells), bool))


def _parse_numeric_columns(cells: pd.DataFrame, types: ColumnTypes) -> pd.DataFrame:
    parsed = cells.copy(deep=False)
    for name, dtype in cells.dtypes.items():
        if types[name].role is Role.NUMBER and dtype.kind == "O":
            parsed[name] = convert_numbers(cells[name], types[name].parse_options)
    return parsed


def _parse_features(cells: pd.DataFrame, columns: tuple[Column, ...]) -> pd.DataFrame:
    specs = build_feature_specs(columns)
    for spec in specs:  # the numbers in `cells` are already parsed, so they have no units
        spec["spelling"].pop("unit", None)
        spec["spelling"].pop("duration", None)
    return TableCleaner(specs).transform(cells)


def _parse_special_columns(
    table: RawTable, cells: pd.DataFrame, selection: ColumnSelection, types: ColumnTypes
) -> dict[str, Any]:
    """Return the `Dataset` fields for the groups, time and weight that `selection` names."""

    def check_rows(name: str, is_invalid: np.ndarray, rule: str) -> None:
        if is_invalid.any():
            raise InputError(
                f"{table.format_location(cells.index[is_invalid.argmax()])}: {rule}, but '{name}' "
                f"has none in {is_invalid.sum():,} row(s). Fill them in or remove those rows.",
                code="missing-row-value",
            )

    fields: dict[str, Any] = {}
    if name := selection.groups:
        groups = convert_categories(cells[name], types[name].parse_options)
        fields["groups"] = groups.codes.astype(np.int64)
        check_rows(name, groups.codes < 0, "dataset.groups needs a group for each row")
    if name := selection.time:
        fields |= {"time": types[name].to_times(cells[name]), "time_columns": (name,)}
        check_rows(name, np.isnan(fields["time"]), "dataset.time needs a time for each row")
    if name := selection.weight:
        fields["weight"] = convert_numbers(cells[name], types[name].parse_options)
        check_rows(name, ~(fields["weight"] >= 0), "dataset.weight needs a number of 0 or more")
        if not fields["weight"].any():
            raise InputError(f"dataset.weight: '{name}' is 0 in every row.", code="invalid-weights")
    return fields


def _get_non_features(
    raw_cells: pd.DataFrame, cells: pd.DataFrame, columns: tuple[Column, ...]
) -> pd.DataFrame:
    """Take identifiers from `raw_cells`, and other columns from `cells`, for metrics to sum."""
    series = {
        column.name: (raw_cells if column.role in (Role.ID, Role.GROUPS) else cells)[column.name]
        for column in columns
        if not column.role.is_feature and column.role is not Role.TARGET
    }
    return pd.DataFrame(series, index=cells.index).reset_index(drop=True)


def _describe_parsing(dataset: Dataset, types: ColumnTypes) -> Iterator[str]:
    """Yield the notes of `types`, and one on missing values. Text columns are not parsed."""
    text_names = [column.name for column in dataset.columns if column.role is Role.TEXT]
    names_by_note = defaultdict(list)
    for name, column_type in types.items():
        if column_type.note and name not in text_names:
            names_by_note[column_type.note].append(name)
    yield from (f"{format_names(names)}: {note}." for note, names in names_by_note.items())
    counts = dataset.features.drop(columns=text_names).isna().sum()
    if counts.any():
        names = format_names(counts.index[counts > 0])
        yield (
            f"{counts.sum():,} missing or infinite value(s) in {names} are imputed from each "
            "fit's training rows."
        )
