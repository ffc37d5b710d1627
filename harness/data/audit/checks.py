"""Findings on a data set before any model is fitted: IDs, leaks, coded categories and imbalance."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from harness.core.dataset import Advice, Dataset, Finding, Role
from harness.data.audit.duplicates import find_duplicates
from harness.data.audit.label_leaks import find_indicator_leak, has_text_leak
from harness.data.audit.relations import (
    find_coded_categories,
    find_combination_leak,
    find_determining_columns,
    find_product_leak,
    find_sum_leak,
)
from harness.data.options import DatasetOptions, format_names, format_override
from harness.estimators.preprocessing.levels import get_min_frequency
from harness.estimators.preprocessing.value_parsing import fold_label

MIN_SAMPLE_ROWS = 300
MAX_SAMPLE_ROWS = 10_000
MAX_SAMPLE_CELLS = 2_000_000
MIN_IMBALANCE_RATIO = 4
MAX_LEAKS_PER_SEARCH = 5


def audit_dataset(dataset: Dataset, options: DatasetOptions, is_curated: bool) -> Iterator[Finding]:
    """Yield the findings on `dataset`. If it `is_curated`, only its class balance is checked."""
    if not is_curated:
        yield from _report_id_columns(dataset, options)
        yield from _find_similar_labels(dataset)
        if dataset.y is not None:
            yield from _audit_target_relations(dataset, dataset.y, options)
    if dataset.y is not None and dataset.classes:
        yield from _find_imbalance(dataset, np.bincount(dataset.y) / len(dataset.y))


def _report_id_columns(dataset: Dataset, options: DatasetOptions) -> Iterator[Finding]:
    for column in dataset.columns:
        if column.role is Role.ID:
            message = f"'{column.name}' is left out: it identifies rows ({column.reason})."
            advice = Advice("To use it:", (format_override("keep", [*options.keep, column.name]),))
            yield Finding("id-column", dataset.name, message, column.name, advice)


def _find_similar_labels(dataset: Dataset) -> Iterator[Finding]:
    labels_by_name = {dataset.target: pd.Index(dataset.classes, dtype="str")}
    for name, cells in dataset.features.loc[:, _get_role_mask(dataset, Role.CATEGORY)].items():
        counts = cells.value_counts(sort=False)
        totals = counts.groupby(list(map(fold_label, counts.index))).transform("sum").to_numpy()
        # Findings are stored, so they must not reveal rare values.
        labels_by_name[name] = cells.cat.categories[totals >= get_min_frequency(len(cells))]
    for name, labels in labels_by_name.items():
        if similar := labels[labels.map(fold_label).duplicated(keep=False)].tolist():
            message = (
                f"'{name}' has similar values that count as distinct: {format_names(similar)}."
            )
            advice = Advice("If they are the same, spell them one way.")
            yield Finding("similar-labels", dataset.name, message, name, advice)


def _audit_target_relations(
    dataset: Dataset, y: np.ndarray, options: DatasetOptions
) -> Iterator[Finding]:
    """Yield the findings on leaks and coded categories, from a random sample of `dataset`."""
    names = dataset.features.columns
    sample_size = min(len(y), MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(names)))
    rows = np.random.default_rng(0).choice(len(y), sample_size, replace=False)
    matrix = _to_matrix(dataset.features.iloc[rows])
    is_leak = _find_leaks(dataset, matrix, rows, y[rows])
    coded_names = []
    if len(dataset.classes) <= 2:
        is_candidate = _get_role_mask(dataset, Role.NUMBER) & ~is_leak
        indices = find_coded_categories(matrix[:, is_candidate], y[rows])
        coded_names = names[is_candidate][indices].tolist()
    recode_overrides: tuple[str, ...] = ()
    if coded_names:
        recode_overrides = (format_override("categorical", [*options.categorical, *coded_names]),)

    if leak_names := names[is_leak].tolist():
        override = format_override("drop", [*options.drop, *leak_names])
        if options.features:
            override = format_override("features", names[~is_leak].tolist())
        advice = Advice(settings=(override, *recode_overrides))
        if is_leak.all():
            advice = Advice("Check that the target was not computed from the features.")
        message = (
            f"'{dataset.target}' follows almost exactly from {format_names(leak_names)}. Unless "
            "that is known at prediction time, every score is inflated."
        )
        yield Finding("leak", dataset.name, message, leak_names, advice)
    if coded_names:
        message = (
            f"The integers in {format_names(coded_names)} look like codes: the target is not "
            "linear in them, so a linear model does better with them as categories."
        )
        advice = Advice(settings=recode_overrides)
        yield Finding("coded-categories", dataset.name, message, coded_names, advice)


def _to_matrix(features: pd.DataFrame) -> np.ndarray:
    """Convert `features` to floats, with categories as their codes and dates as their ranks."""
    numeric = features.copy(deep=False)
    for name, cells in features.select_dtypes(["category", "datetime"]).items():
        numeric[name] = cells.cat.codes if cells.dtype == "category" else cells.rank()
    return numeric.to_numpy(float)


def _get_role_mask(dataset: Dataset, role: Role) -> np.ndarray:
    return np.array([column.role is role for column in dataset.columns if column.role.is_feature])


def _find_leaks(
    dataset: Dataset, matrix: np.ndarray, rows: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Mask the features that determine `y`. `matrix` encodes the `rows` of `dataset`."""
    # Rows of one group, or duplicates, are not independent evidence: a patient's age determines
    # that patient's outcome, but only other patients can show a leak.
    clusters = find_duplicates(dataset) if dataset.groups is None else dataset.groups
    if clusters is not None:
        is_first = ~pd.DataFrame({"cluster": clusters[rows], "y": y}).duplicated().to_numpy()
        matrix = matrix[is_first]
        rows = rows[is_first]
        y = y[is_first]
    is_number = _get_role_mask(dataset, Role.NUMBER)
    is_not_date = ~_get_role_mask(dataset, Role.DATE)
    class_count = len(dataset.classes)
    by_order, by_value = find_determining_columns(matrix, y, class_count)
    is_leak = ((by_order & is_number) | by_value) & is_not_date
    labels = np.array(dataset.classes, object)[y] if class_count else y
    for index in np.flatnonzero(_get_role_mask(dataset, Role.TEXT)):
        is_leak[index] |= has_text_leak(dataset.features.iloc[rows, index], y, labels)

    def add_leaks(search: Callable[[np.ndarray], list[int]], is_eligible: np.ndarray) -> None:
        for _ in range(MAX_LEAKS_PER_SEARCH):  # each call of `search` finds one leak
            candidates = np.flatnonzero(is_eligible & ~is_leak)
            indices = search(matrix[:, candidates])
            if not indices:
                break
            is_leak[candidates[indices]] = True

    if not any(isinstance(label, str) for label in dataset.classes):
        add_leaks(partial(find_sum_leak, y=labels.astype(float)), is_number)
        add_leaks(partial(find_product_leak, y=labels.astype(float)), is_number)
    add_leaks(partial(find_indicator_leak, y=y), is_not_date)
    add_leaks(partial(find_combination_leak, y=y, class_count=class_count), is_not_date)
    return is_leak


def _find_imbalance(dataset: Dataset, fractions: np.ndarray) -> Iterator[Finding]:
    if fractions.max() < MIN_IMBALANCE_RATIO * fractions.min():
        return
    message = (
        f"'{dataset.classes[fractions.argmax()]}' is {fractions.max():.1%} of the rows and "
        f"'{dataset.classes[fractions.argmin()]}' {fractions.min():.1%}, so accuracy overrates a "
        "model that ignores the rarer class."
    )
    advice = Advice("Rank by balanced_accuracy, the default.")
    if len(fractions) == 2:
        advice = Advice(settings=("threshold=tune",))
    yield Finding("imbalance", dataset.name, message, float(fractions.min()), advice)
