"""Parses the target column: infers the task, encodes the classes, and reports outliers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Advice, Finding, Role, Task
from harness.core.errors import InputError, suggest_choice
from harness.data.io.raw import RawTable
from harness.data.options import (
    DatasetOptions,
    format_names,
    format_override,
    format_shell_override,
    match_name,
)
from harness.data.schema_inference.positive import infer_positive_class
from harness.data.schema_inference.type_inference import ColumnType, has_fractions
from harness.estimators.preprocessing.value_parsing import (
    ParseOptions,
    convert_categories,
    convert_numbers,
    normalize_label,
)

CLASS_NAME_PATTERN = re.compile(
    r"class|label|categor|type|species|digit|cluster|segment|code", re.I
)
MAX_AMBIGUOUS_VALUES = 20  # distinct integers that could be either classes or quantities
MAX_CLASS_COUNT = 1_000

MIN_OUTLIER_TEST_ROWS = 20
MAX_OUTLIER_FRACTION = 0.02
MIN_DEVIATION_RATIO = 10  # of the nearest outlier to the farthest other value, from the median
MAX_LISTED_OUTLIERS = 5


@dataclass(frozen=True, eq=False)
class Target:
    task: Task
    row_mask: np.ndarray  # the rows that `y` holds
    y: np.ndarray | None = None
    classes: tuple[Any, ...] = ()
    positive_index: int | None = None
    notes: tuple[str, ...] = ()


def parse_target(
    table: RawTable,
    cells: pd.Series,
    column_type: ColumnType,
    options: DatasetOptions,
    implied_task: Task | None,
) -> Target:
    """Parse `cells`, the target of `table`. `implied_task` applies if they suit either task."""
    task = options.task
    notes: list[str] = []
    if task is None and not options.has_class_options:
        if column_type.role is Role.DATE:
            raise InputError(
                f"The target '{cells.name}' holds dates. Choose another, or set dataset.task.",
                code="invalid-target",
            )
        if column_type.role is Role.NUMBER:
            y = convert_numbers(cells, column_type.parse_options)
            task, notes = _infer_task(table, cells, y[~np.isnan(y)], implied_task)
    if task != Task.REGRESSION:
        if column_type.role is Role.NUMBER:
            labels = parse_labels(cells, column_type.parse_options)
        else:
            labels = convert_categories(cells, column_type.parse_options)
        return _encode_classes(str(cells.name), labels, options, notes)
    if options.has_class_options:
        raise InputError(
            "dataset.classes and dataset.positive do not apply to regression.",
            code="conflicting-options",
        )
    y = convert_numbers(cells, column_type.parse_options)
    row_mask = ~np.isnan(y)
    if len(pd.unique(y[row_mask])) < 2:
        raise InputError(
            f"The target '{cells.name}' needs at least two different values.",
            code="constant-target",
        )
    notes += _describe_unlabelled_rows(str(cells.name), row_mask)
    return Target(Task.REGRESSION, row_mask, y[row_mask], notes=tuple(notes))


def parse_labels(cells: pd.Series, parse_options: ParseOptions) -> pd.Categorical:
    """Parse `cells` as class labels, in which "1,5" equals 1.5 if `parse_options` say so."""
    if "decimal" in parse_options and "unit" not in parse_options:
        cells = pd.Series(convert_numbers(cells, parse_options), name=cells.name)
    return convert_categories(cells, parse_options)


def _describe_unlabelled_rows(name: str, row_mask: np.ndarray) -> Iterator[str]:
    if not row_mask.all():
        yield f"Left out {(~row_mask).sum():,} row(s) with no value for '{name}'."


def _infer_task(
    table: RawTable, cells: pd.Series, y: np.ndarray, implied_task: Task | None
) -> tuple[Task, list[str]]:
    """Return the task for the numbers `y` in `cells`, and a note if the other task is plausible."""
    values = np.unique(y)
    if len(values) <= 2:
        return Task.CLASSIFICATION, []
    if has_fractions(values) or 2 * len(values) > len(y):
        return Task.REGRESSION, []
    if table.is_curated and table.target == cells.name:
        return Task.CLASSIFICATION if cells.dtype.kind in "iu" else Task.REGRESSION, []
    are_codes = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    has_class_name = CLASS_NAME_PATTERN.search(str(cells.name)) and len(values) <= MAX_CLASS_COUNT
    is_ambiguous = len(values) <= MAX_AMBIGUOUS_VALUES or (are_codes and len(y) >= 10 * len(values))
    if not (has_class_name or is_ambiguous):
        return Task.REGRESSION, []
    has_few_values = len(values) <= 4 or (are_codes and len(values) <= 10)
    task = Task.CLASSIFICATION if has_class_name or has_few_values else Task.REGRESSION
    task = implied_task or task
    (other_task,) = {Task.CLASSIFICATION, Task.REGRESSION} - {task}
    return task, [
        f"'{cells.name}' holds {len(values)} integers from {values[0]:.0f} to {values[-1]:.0f}, "
        f"taken as {task}. For {other_task}, set {format_shell_override('task', other_task.value)}."
    ]


def _encode_classes(
    name: str, values: pd.Categorical, options: DatasetOptions, notes: list[str]
) -> Target:
    """Encode `values`, the target `name`, by the `classes` and `positive` of `options`."""
    labels = values.categories.tolist()
    row_mask = values.codes >= 0
    notes += _describe_unlabelled_rows(name, row_mask)
    if options.classes:
        selected_labels = {_resolve_label(name, query, labels) for query in options.classes}
        labels = [label for label in labels if label in selected_labels]
        values = values.set_categories(labels)
        notes.append(f"Left out {values[row_mask].isna().sum():,} row(s) of other classes.")
        row_mask = values.codes >= 0
    if len(labels) < 2:
        content = f"only {format_names(labels)}" if labels else "no values"
        raise InputError(
            f"The target '{name}' holds {content}; it needs two classes or more.",
            code="constant-target",
        )
    codes = values.codes[row_mask].astype(np.int64)
    positive = None if options.positive is None else _resolve_label(name, options.positive, labels)
    if positive is not None and len(labels) > 2:
        notes.append(f"'{positive}' is classified against the other {len(labels) - 1} classes.")
        codes = (codes == labels.index(positive)).astype(np.int64)
        labels = [f"not {positive}", positive]
    if len(labels) > MAX_CLASS_COUNT or len(labels) == len(codes) > 2:
        raise InputError(
            f"The target '{name}' has {len(labels):,} classes in {len(codes):,} rows; classes "
            f"must repeat, and the limit is {MAX_CLASS_COUNT:,}. Choose another target, some "
            "dataset.classes, or dataset.task=regression.",
            code="too-many-classes",
        )
    classes = _to_python_values(labels)
    order = sorted(range(len(classes)), key=classes.__getitem__)
    y = np.argsort(order)[codes]
    labels = [labels[code] for code in order]
    positive_index = None
    if positive is not None:
        positive_index = labels.index(positive)
    elif len(labels) == 2:
        positive_index = infer_positive_class(labels, y)
    return Target(
        Task.CLASSIFICATION, row_mask, y, tuple(sorted(classes)), positive_index, tuple(notes)
    )


def _resolve_label(name: str, query: Any, labels: list[str]) -> str:
    if (label := match_name(query, labels)) is not None:
        return label
    raise InputError(
        f"'{name}' has no class '{query}'. {suggest_choice(query, labels)}", code="unknown-class"
    )


def _to_python_values(labels: list[str]) -> list[Any]:
    """Convert `labels` to booleans or numbers, if all of them convert and stay distinct."""
    if set(labels) == {"False", "True"}:
        return [label == "True" for label in labels]
    if all(re.fullmatch(r"-?[0-9]+", label) for label in labels):
        return list(map(int, labels))
    are_floats = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) for label in labels)
    if are_floats and len(set(map(float, labels))) == len(labels):
        return list(map(float, labels))
    return labels


def find_target_outliers(
    table: RawTable, row_indices: np.ndarray, y: np.ndarray, options: DatasetOptions
) -> Iterator[Finding]:
    """Yield a finding if a few values of `y` are an order of magnitude beyond all the others.

    `row_indices` gives each value's row in `table`. `options` are those of the data set.
    """
    if len(y) < MIN_OUTLIER_TEST_ROWS:
        return
    deviations = np.abs(y - np.median(y))
    max_count = max(2, int(MAX_OUTLIER_FRACTION * len(y)))
    order = np.argsort(-deviations, kind="stable")[: max_count + 1]
    largest = deviations[order]
    jumps = np.flatnonzero((largest[:-1] > MIN_DEVIATION_RATIO * largest[1:]) & (largest[1:] > 0))
    if not len(jumps):
        return
    outliers = order[: jumps[-1] + 1]
    inliers = np.delete(y, outliers)
    examples = "; ".join(
        f"{normalize_label(y[index])} ({table.format_location(row_indices[index])})"
        for index in outliers[:MAX_LISTED_OUTLIERS]
    )
    message = (
        f"{len(outliers):,} target value(s) lie far from the others, which range from "
        f"{inliers.min():.4g} to {inliers.max():.4g}, and dominate the fits and the scores: "
        f"{examples}."
    )
    values = np.unique(y[outliers]).tolist()
    advice = Advice("Correct them if they are errors, or else rank by a robust metric such as mae.")
    if len(values) <= MAX_LISTED_OUTLIERS:
        override = format_override("na_values", [*options.na_values, *values])
        advice = Advice("If they are errors, correct them or skip their rows:", (override,))
    yield Finding("target-outlier", options.name, message, row_indices[outliers].tolist(), advice)
