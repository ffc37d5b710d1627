"""Selects the held-out rows: at random, stratified, by group or by time."""

import math
import warnings
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from harness.core.dataset import Advice, Dataset, Finding, Split
from harness.core.errors import InputError
from harness.data.split_options import MAX_FOLDS, SplitOptions

MAX_STRATIFIED_GROUPS = 2_000  # StratifiedGroupKFold loops over the groups in Python
MAX_GROUP_DRAWS = 20
SPANNING_GROUP_HELD_OUT_FRACTION = 0.3

type Folds = tuple[Split, ...]


class Partitioner:
    """Draws the test rows and folds of `dataset`. `findings` lists any deviation from `options`.

    The methods raise `ValueError` if there are too few rows, groups or times.
    """

    def __init__(self, dataset: Dataset, options: SplitOptions) -> None:
        self.dataset = dataset
        self.options = options
        self.rows = np.arange(len(dataset.features))
        self.time = dataset.time
        is_forward = isinstance(options.splitter, model_selection.TimeSeriesSplit)
        if self.time is None and (options.method == "ordered" or is_forward):
            self.time = self.rows
        self.strata = dataset.y if dataset.classes and options.stratify else None
        self.findings: list[Finding] = []

    def make_final_split(self) -> Split:
        """Split all rows into the training rows and the test rows."""
        options = self.options
        if self.dataset.test_row_count:
            return self._split_external_test_rows()
        if options.train_rows:
            return self._split_listed_rows(options.train_rows)
        if isinstance(options.outer_fold, int):
            return self._get_outer_fold(options.outer_fold)
        rows = self._sort_by_time(self.rows)
        size = options.test_size
        if options.method in ("none", "nested") or not size:
            return Split(rows, rows[:0])
        test_count = size if isinstance(size, int) else math.ceil(size * len(rows))
        if test_count >= len(rows):
            raise ValueError(f"{test_count:,} test rows leave none to train on")
        if self.time is not None:
            return self._split_forward(rows, self.time, [len(rows) - test_count])[0]
        if self.dataset.groups is not None:
            return self._split_by_group(size if size < 1 else size / len(rows))
        return self._split_randomly(test_count)

    def make_folds(self, rows: np.ndarray) -> Folds:
        """Split the training `rows` into folds."""
        options = self.options
        if options.splitter is not None:
            return self._make_custom_folds(rows, options.splitter)
        if self.time is not None:
            return self._make_time_folds(self._sort_by_time(rows), self.time)
        if self.dataset.groups is not None:
            return self._make_group_folds(rows, len(np.unique(self.dataset.groups[rows])))
        arguments = {"n_repeats": options.repeats, "random_state": options.seed}
        if self.strata is None:
            splitter = model_selection.RepeatedKFold(n_splits=options.folds, **arguments)
            return self._apply_splitter(splitter, rows)
        if options.folds > len(rows):
            raise ValueError(f"{len(rows)} training rows cannot fill {options.folds} folds")
        rows, singletons = _separate_singletons(rows, self.strata)
        fold_count = self._limit_fold_count(np.bincount(self.strata[rows], minlength=2))
        splitter = model_selection.RepeatedStratifiedKFold(n_splits=fold_count, **arguments)
        return tuple(
            Split(np.append(fold.train, singletons), fold.held_out)
            for fold in self._apply_splitter(splitter, rows)
        )

    def _add_finding(self, code: str, message: str, value: Any, advice: Advice) -> None:
        self.findings.append(Finding(code, self.dataset.name, message, value, advice))

    def _sort_by_time(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.time is None else rows[np.argsort(self.time[rows], kind="stable")]

    def _split_external_test_rows(self) -> Split:
        if self.options.train_rows or self.options.method in ("nested", "none"):
            key = "split.train_rows" if self.options.train_rows else f"split={self.options.method}"
            raise InputError(
                f"--test gives the test rows, so it cannot go with {key}.",
                code="conflicting-options",
            )
        train, test = np.split(self.rows, [-self.dataset.test_row_count])
        return Split(self._sort_by_time(train), test)

    def _get_outer_fold(self, index: int) -> Split:
        update = {"folds": self.options.outer_folds, "repeats": 1, "splitter": None}
        options = self.options.model_copy(update=update)
        folds = Partitioner(self.dataset, options).make_folds(self.rows)
        if len(folds) < max(options.folds, index + 1):
            raise InputError(
                f"The rows of {self.dataset.name} fill only {len(folds)} outer folds. "
                f"Set split.outer_folds={max(len(folds), 2)}, or use split=cv.",
                code="cannot-split",
            )
        return folds[index]

    def _split_listed_rows(self, source_rows: list[int]) -> Split:
        train = pd.Index(self.dataset.source_rows).get_indexer(source_rows)
        if train.min() < 0:
            raise InputError(
                f"split.train_rows: {self.dataset.name} has no row {source_rows[train.argmin()]}.",
                code="invalid-value",
            )
        split = Split(train, np.setdiff1d(self.rows, train))
        self._check_groups_and_time([split], "split.train_rows")
        return split

    def _split_randomly(self, test_count: int) -> Split:
        rows = self.rows
        singletons = rows[:0]
        strata = None
        if self.strata is not None:
            rows, singletons = _separate_singletons(rows, self.strata)
            strata = self.strata[rows]
            if min(test_count, len(rows) - test_count) < len(np.unique(strata)):
                strata = None
                message = "There are too few rows to stratify the test rows; they are random."
                advice = Advice("Add rows, or hold out none:", ("split=cv", "split.test_size=0"))
                self._add_finding("rare-class", message, test_count, advice)
        train, test = model_selection.train_test_split(
            rows, test_size=self.options.test_size, random_state=self.options.seed, stratify=strata
        )
        return Split(np.append(train, singletons), test)

    def _split_by_group(self, test_fraction: float) -> Split:
        """Return the first draw of groups that has the most classes on both sides."""
        y = self.strata
        splitter = model_selection.GroupShuffleSplit(
            MAX_GROUP_DRAWS, test_size=test_fraction, random_state=self.options.seed
        )
        split_by_class_count: dict[int, Split] = {}
        for train, test in splitter.split(self.rows, groups=self.dataset.groups):
            class_count = 0 if y is None else len(np.intersect1d(y[train], y[test]))
            split_by_class_count.setdefault(class_count, Split(train, test))
            if y is None or class_count == len(self.dataset.classes):
                break
        return split_by_class_count[max(split_by_class_count)]

    def _make_time_folds(self, rows: np.ndarray, time: np.ndarray) -> Folds:
        """Split the sorted `rows` into expanding windows, skipping those of a single class."""
        is_inferred = any(finding.code == "split-by-time" for finding in self.dataset.findings)
        if self.options.repeats > 1:
            reason = "Folds in time order cannot be repeated"
            if not is_inferred:
                raise InputError(f"{reason}. Set split.repeats=1.", code="conflicting-options")
            message = f"{reason}, so they ran once."
            advice = Advice(settings=("split.repeats=1",))
            self._add_finding("no-repeats", message, self.options.repeats, advice)
        fold_count = self.options.folds
        period_count = len(np.unique(time[rows]))
        if is_inferred and 2 < period_count <= fold_count:
            fold_count = period_count - 1
            message = f"The {period_count} training periods allow only {fold_count} folds."
            advice = Advice(settings=(f"split.folds={fold_count}",))
            self._add_finding("few-periods", message, fold_count, advice)
        starts = [test[0] for _, test in model_selection.TimeSeriesSplit(fold_count).split(rows)]
        folds = self._split_forward(rows, time, starts)
        if self.dataset.y is None or not self.dataset.classes:
            return folds
        return tuple(fold for fold in folds if np.ptp(self.dataset.y[fold.train])) or folds

    def _make_group_folds(self, rows: np.ndarray, group_count: int) -> Folds:
        options = self.options
        if group_count < options.folds:
            raise ValueError(
                f"{group_count} group(s) to train on cannot fill {options.folds} folds"
            )
        splitter_class = model_selection.GroupKFold
        if self.strata is not None and group_count <= MAX_STRATIFIED_GROUPS:
            splitter_class = model_selection.StratifiedGroupKFold
        random_state = np.random.RandomState(options.seed)
        splitter = splitter_class(options.folds, shuffle=True, random_state=random_state)
        return tuple(
            fold for _ in range(options.repeats) for fold in self._apply_splitter(splitter, rows)
        )

    def _limit_fold_count(self, class_counts: np.ndarray) -> int:
        """Reduce the number of folds until `class_counts` allow two classes in each."""
        fold_count = min(self.options.folds, int(np.sort(class_counts)[-2]))
        if fold_count < 2:
            raise ValueError("folds need two classes with at least 2 training rows each")
        if fold_count < self.options.folds:
            message = (
                f"Only {fold_count} folds can each hold two classes, so there are {fold_count} in "
                f"place of {self.options.folds}."
            )
            advice = Advice("Add rows of the rarer classes.")
            self._add_finding("rare-class", message, fold_count, advice)
        return fold_count

    def _apply_splitter(self, splitter: Any, rows: np.ndarray, features: Any = None) -> Folds:
        y, groups = (
            None if array is None else array[rows]
            for array in (self.dataset.y, self.dataset.groups)
        )
        # `audit_splits` reports the rare classes that scikit-learn warns about.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pairs = splitter.split(rows if features is None else features, y, groups)
            return tuple(
                Split(rows[train], rows[test]) for train, test in islice(pairs, MAX_FOLDS + 1)
            )

    def _make_custom_folds(self, rows: np.ndarray, splitter: Any) -> Folds:
        if self.time is None and getattr(splitter, "random_state", None) is None:
            rows = np.sort(rows)  # a splitter that does not shuffle relies on the source's order
        name = type(splitter).__name__
        folds = self._apply_splitter(splitter, rows, self.dataset.features.iloc[rows])
        if not 0 < len(folds) <= MAX_FOLDS:
            raise InputError(
                f"{name} must give from 1 to {MAX_FOLDS:,} folds.", code="invalid-splitter"
            )
        for fold in folds:
            is_empty = not (len(fold.train) and len(fold.held_out))
            if is_empty or np.isin(fold.held_out, fold.train).any():
                raise InputError(
                    f"{name} gave a fold that is empty or trains on held-out rows.",
                    code="invalid-splitter",
                )
        self._check_groups_and_time(folds, name)
        return folds

    def _check_groups_and_time(self, splits: Iterable[Split], origin: str) -> None:
        """Raise an `InputError` if `splits`, made by `origin`, leak groups or future rows."""
        groups = self.dataset.groups
        time = self.dataset.time
        for split in splits:
            if groups is not None and np.isin(groups[split.held_out], groups[split.train]).any():
                problem = "puts a group on both sides, against dataset.groups"
            elif time is not None and (time[split.held_out] <= time[split.train].max()).any():
                problem = "trains on rows as late as those it holds out, against dataset.time"
            else:
                continue
            raise InputError(f"{origin} {problem}. Plain split=cv respects it.", code="leaky-split")

    def _split_forward(self, rows: np.ndarray, time: np.ndarray, starts: list[int]) -> Folds:
        """Split the sorted `rows` at each of `starts`, moved to the nearest change of `time`."""
        changes = np.flatnonzero(np.diff(time[rows])) + 1
        if len(changes) < len(starts):
            raise ValueError(f"{len(changes) + 1} different time(s) are too few")
        boundaries: list[int] = []
        for start in starts:
            reserved_count = len(starts) - len(boundaries) - 1  # for the later boundaries
            index = np.abs(changes[: len(changes) - reserved_count] - start).argmin()
            boundaries.append(changes[index])
            changes = changes[index + 1 :]
        splits = tuple(
            Split(rows[:start], rows[start:end])
            for start, end in pairwise([*boundaries, len(rows)])
        )
        if self.dataset.groups is None:
            return splits
        splits = tuple(self._purge_spanning_groups(split, self.dataset.groups) for split in splits)
        unused_count = len(rows) - len(splits[-1].train) - len(splits[-1].held_out)
        if unused_count and all(finding.code != "unused-rows" for finding in self.findings):
            message = (
                f"To keep each group on one side of a boundary in time, {unused_count:,} of "
                f"{len(rows):,} rows are on neither side."
            )
            advice = Advice("If these groups will recur in new data:", ("dataset.groups=null",))
            self._add_finding("unused-rows", message, unused_count, advice)
        return splits

    def _purge_spanning_groups(self, split: Split, groups: np.ndarray) -> Split:
        """Assign each of `groups` on both sides of `split` to one, and drop its other rows."""
        spanning = np.intersect1d(groups[split.train], groups[split.held_out])
        spanning = np.random.RandomState(self.options.seed).permutation(spanning)
        min_count = int(np.isin(groups[split.held_out], spanning).all())
        held_out_count = max(int(SPANNING_GROUP_HELD_OUT_FRACTION * len(spanning)), min_count)
        train = split.train[~np.isin(groups[split.train], spanning[:held_out_count])]
        if not len(train):
            raise ValueError("there are too few groups to respect both groups and time")
        is_purged = np.isin(groups[split.held_out], spanning[held_out_count:])
        return Split(train, split.held_out[~is_purged])


def _separate_singletons(rows: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split off the `rows` that are the only one of their class in `y`. They always train."""
    is_singleton = np.bincount(y[rows])[y[rows]] == 1
    return rows[~is_singleton], rows[is_singleton]
