"""Adapts the splits to rows that are not independent: subjects, duplicates and time series.

`dataset.groups` and `dataset.time` select the behaviour: `auto` changes the splits, `warn` only
adds a finding, and null or a column disables the detection.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from harness.core.dataset import Advice, Column, Dataset, Finding, Role
from harness.data.audit.duplicates import find_duplicates
from harness.data.audit.keys import (
    MIN_GROUP_COUNT,
    Key,
    NameKind,
    find_keys,
    find_subject,
    is_related_to_target,
)
from harness.data.audit.near_duplicates import find_near_duplicates
from harness.data.audit.row_order import is_autocorrelated_in_row_order
from harness.data.audit.series import find_series
from harness.data.options import DatasetOptions, Inference, format_override
from harness.data.schema_inference.roles import ColumnSelection
from harness.data.schema_inference.type_inference import ColumnTypes
from harness.data.split_options import SplitConstraints

FIXED_SPLIT_ADVICE = Advice("The default split respects that. The one that you chose is unchanged.")
EARLY_ROW_FRACTION = 0.6  # these rows must hold two classes for a split by time


def apply_dependence_rules(
    dataset: Dataset,
    cells: pd.DataFrame,
    types: ColumnTypes,
    selection: ColumnSelection,
    options: DatasetOptions,
    constraints: SplitConstraints,
) -> Dataset:
    """Return the supervised `dataset` with inferred groups and time, and their roles and findings.

    `cells` are its raw columns, of `types`. Where `constraints` fix the rows, `auto` only warns.
    """
    keys = list(find_keys(dataset, cells, types))
    updater = _DatasetUpdater(dataset, types, selection, options, constraints)
    subject = duplicates = series = None
    if isinstance(options.groups, Inference):
        subject = find_subject(keys, dataset)
        duplicates = find_duplicates(dataset)
    infers_time = isinstance(options.time, Inference) and not constraints.is_forward
    if infers_time:
        series = find_series(
            dataset, cells, types, *_get_clusters(dataset, keys, subject, duplicates)
        )
    if not (subject or series) and dataset.groups is None and dataset.time is None:
        if updater.can_set_groups:
            duplicates = _add_near_duplicates(duplicates, dataset, keys)
        key_codes = {key.name: key.codes for key in keys}
        if infers_time and is_autocorrelated_in_row_order(dataset, duplicates, key_codes):
            # Duplicates get the time of their first row.
            times = np.arange(len(cells)) if duplicates is None else pd.factorize(duplicates)[0]
            series = (), times.astype(float)

    is_split_by_time = series is not None and updater.split_by_time(*series)
    if series and is_split_by_time and subject and _is_persistent_entity(subject, series[1]):
        keys[keys.index(subject)] = replace(subject, name_kind=NameKind.ITEM)
    elif subject:
        updater.split_by_group(subject, keys)
    if duplicates is not None and updater.dataset.time is None and updater.can_set_groups:
        updater.group_duplicates(duplicates)
    for key in keys:
        updater.convert_key_to_category(key)
    return replace(updater.dataset, columns=tuple(updater.columns.values()))


class _DatasetUpdater:
    """Applies each detected structure to `dataset` and `columns`, or warns if it must not."""

    def __init__(
        self,
        dataset: Dataset,
        types: ColumnTypes,
        selection: ColumnSelection,
        options: DatasetOptions,
        constraints: SplitConstraints,
    ) -> None:
        self.dataset = dataset
        self.columns = {column.name: column for column in dataset.columns}
        self.can_set_groups = options.groups is Inference.AUTO and not constraints.groups
        self._types = types
        self._selection = selection
        self._options = options
        self._constraints = constraints

    def split_by_time(self, names: tuple[str, ...], time: np.ndarray) -> bool:
        """Try to order the splits by `time`, from the columns `names` or else the row order."""
        name = next(iter(names), None)
        source = " and ".join(map(repr, names)) or "row order"
        evidence = f"the target is autocorrelated in {source}"
        early_y = np.asarray(self.dataset.y)[time <= np.quantile(time, EARLY_ROW_FRACTION)]
        if self._constraints.time:
            advice = FIXED_SPLIT_ADVICE
        elif self.dataset.classes and not np.ptp(early_y):
            advice = Advice(
                "The early rows are all of one class. Collect all classes in one period."
            )
        elif self._options.time is Inference.WARN:
            advice = Advice(settings=(format_override("time", "auto"),))
        else:
            self.dataset = replace(self.dataset, time=time, time_columns=names)
            if name is not None and self.columns[name].role is Role.ID:
                self._set_role(name, Role.TIME)
            self._add_step("split-by-time", f"Split by time, as {evidence}.", name, "time", None)
            return True
        message = (
            f"This is a time series: {evidence}. Folds that train on later rows inflate scores."
        )
        self._add_finding(Finding("needs-time", self.dataset.name, message, name, advice))
        return False

    def split_by_group(self, subject: Key, keys: list[Key]) -> None:
        """Group the rows by `subject`, and make it and its aliases in `keys` non-features."""
        name = subject.name
        size = f"{subject.value_count:,} values in {len(subject.codes):,} rows"
        if not self.can_set_groups or subject.value_count < MIN_GROUP_COUNT:
            advice = Advice(settings=(format_override("groups", "auto"),))
            if self._constraints.groups:
                advice = FIXED_SPLIT_ADVICE
            elif subject.value_count < MIN_GROUP_COUNT:
                advice = Advice(settings=(format_override("groups", name), "split.folds=3"))
            message = (
                f"Rows with the same '{name}' are correlated ({size}), so a split that separates "
                "them rewards memorizing them."
            )
            self._add_finding(Finding("needs-groups", self.dataset.name, message, name, advice))
            return
        self.dataset = replace(self.dataset, groups=subject.codes)
        for key in keys:
            if not self._can_exclude(key):
                continue
            if key is subject:
                self._set_role(name, Role.GROUPS)
            elif (
                key.value_count == subject.value_count
                and not key.is_number
                and _is_nested(key, subject.codes)
            ):
                self.columns[key.name] = Column(key.name, Role.ID, f"an alias of {name}")
        message = f"The rows of each '{name}' stay on one side of every split ({size})."
        self._add_step("split-by-group", message, name, "groups", None)

    def group_duplicates(self, duplicates: np.ndarray) -> None:
        """Merge the clusters `duplicates` into the groups, if enough small groups remain."""
        groups = duplicates
        previous_count = len(duplicates)
        if self.dataset.groups is not None:
            groups = _merge_clusters(self.dataset.groups, duplicates)
            previous_count = len(pd.unique(self.dataset.groups))
        sizes = np.unique_counts(groups).counts
        if MIN_GROUP_COUNT <= len(sizes) < previous_count and 3 * sizes.max() <= len(groups):
            self.dataset = replace(self.dataset, groups=groups)
            count = len(duplicates) - len(pd.unique(duplicates))
            message = (
                f"{count:,} exact or near duplicates stay with their originals in every split."
            )
            self._add_step("split-by-copies", message, count, "groups", None)

    def convert_key_to_category(self, key: Key) -> None:
        """Make `key` a category if it is an informative item code, or if `groups` is null."""
        name = key.name
        is_unchanged = self.columns[name] is key.column
        if not (is_unchanged and key.is_unused_as_category) or self._selection.is_required(name):
            return
        if self._options.groups is not None:
            is_item = self._options.groups is Inference.AUTO and key.name_kind is NameKind.ITEM
            if not (is_item and is_related_to_target(key, self.dataset)):
                return
            message = (
                f"'{name}' is a category, so scores hold for its {key.value_count:,} known values."
            )
            self._add_step("key-as-category", message, name, "groups", name)
        self._set_role(name, Role.CATEGORY, f"a key with {key.value_count:,} values")

    def _can_exclude(self, key: Key) -> bool:
        if key.column.role is Role.DROPPED or self._selection.is_required(key.name):
            return False
        return any(
            column.role.is_feature for column in self.columns.values() if column is not key.column
        )

    def _set_role(self, name: str, role: Role, reason: str = "") -> None:
        self.columns[name] = Column(name, role, reason, self._types[name].parse_options)

    def _add_step(
        self, code: str, message: str, value: object, undo_key: str, undo_value: str | None
    ) -> None:
        undo = (format_override(undo_key, undo_value),)
        self._add_finding(Finding(code, self.dataset.name, message, value, undo=undo))

    def _add_finding(self, finding: Finding) -> None:
        self.dataset = replace(self.dataset, findings=(*self.dataset.findings, finding))


def _get_clusters(
    dataset: Dataset, keys: list[Key], subject: Key | None, duplicates: np.ndarray | None
) -> tuple[np.ndarray | None, list[np.ndarray] | None]:
    """Return the `groups` and `entity_codes` arguments of `find_series`."""
    if dataset.groups is not None:
        return dataset.groups, None
    # Repeated measures of subjects are evaluated on new subjects, not on later periods.
    if subject and subject.name_kind is NameKind.SUBJECT:
        return subject.codes, None
    return subject.codes if subject else duplicates, [key.codes for key in keys]


def _add_near_duplicates(
    duplicates: np.ndarray | None, dataset: Dataset, keys: list[Key]
) -> np.ndarray | None:
    """Merge the near-duplicates of `dataset` into the codes of its exact `duplicates`.

    The rows of one product, a key in `keys`, are similar by design and are not duplicates.
    """
    clusters = find_near_duplicates(dataset)
    if clusters is None or any(
        key.name_kind is NameKind.ITEM and _is_nested(key, clusters) for key in keys
    ):
        return duplicates
    return clusters if duplicates is None else _merge_clusters(duplicates, clusters)


def _is_persistent_entity(key: Key, time: np.ndarray) -> bool:
    """Return whether the values of `key` persist over `time`, as sensors do, and are not people."""
    early_codes = key.codes[time <= np.median(time)]
    late_codes = key.codes[time >= np.quantile(time, 0.8)]
    is_persistent = bool(np.isin(late_codes, early_codes).mean() > 0.8)
    return is_persistent and key.name_kind is not NameKind.SUBJECT


def _is_nested(key: Key, groups: np.ndarray) -> bool:
    """Return whether each value of `key` occurs in only one of `groups`."""
    return bool(pd.Series(groups).groupby(key.codes).nunique().max() == 1)


def _merge_clusters(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the connected components of rows that have equal codes in `first` or `second`."""
    offset = first.max() + 1
    node_count = offset + second.max() + 1
    graph = coo_array((np.ones(len(first)), (first, offset + second)), (node_count, node_count))
    return connected_components(graph, directed=False)[1][first].astype(np.int64)
