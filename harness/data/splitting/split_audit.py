"""Findings on the folds and the test set: rare classes, unseen categories and duplicates."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.core.dataset import Advice, Dataset, Finding, Role, Split
from harness.core.errors import InputError
from harness.data.audit.duplicates import MIN_DUPLICATE_FRACTION, encode_rows, find_duplicates
from harness.data.options import format_names, format_override

MAX_AUDITED_FOLDS = 10
MAX_LISTED_CLASSES = 30
SUFFICIENT_ROWS_PER_SPLIT = 5  # of a class, so that its size is not why a split lacks it


def audit_splits(dataset: Dataset, folds: Sequence[Split], final: Split) -> Iterator[Finding]:
    splits = [split for split in (*folds[:MAX_AUDITED_FOLDS], final) if len(split.held_out)]
    if not splits:
        return
    if dataset.y is not None and dataset.classes:
        yield from _find_rare_classes(dataset, dataset.y, splits)
        if dataset.test_row_count:
            yield from _find_untested_classes(dataset, dataset.y[final.held_out])
    yield from _find_unseen_categories(dataset, splits)
    yield from _find_duplicate_rows(dataset, splits)


def _find_rare_classes(dataset: Dataset, y: np.ndarray, splits: list[Split]) -> Iterator[Finding]:
    """Yield a finding if either side of one of `splits` lacks a class of `y`."""

    def get_class_mask(rows: np.ndarray) -> np.ndarray:
        return np.bincount(y[rows], minlength=len(dataset.classes)) > 0

    is_trained = np.array([get_class_mask(split.train) for split in splits])
    if (is_trained.sum(axis=1) < 2).any():
        raise InputError(
            f"This split leaves only one class of {dataset.name} to train on. If the rows are "
            "sorted by class, use split=cv dataset.time=null; otherwise add rows of the others.",
            code="single-training-class",
        )
    # `_find_untested_classes` checks the user's test rows.
    drawn_splits = splits[:-1] if dataset.test_row_count else splits
    is_scored = np.array([get_class_mask(split.held_out) for split in drawn_splits], bool)
    is_rare = ~(is_trained.all(axis=0) & is_scored.all(axis=0))
    are_folds_tiny = all(len(split.held_out) < len(is_rare) for split in splits[:-1] or splits)
    if not is_rare.any() or are_folds_tiny:
        return
    counts = np.bincount(y)
    classes = np.array(dataset.classes, dtype=object)
    names = format_names(f"{classes[code]} ({counts[code]:,})" for code in np.flatnonzero(is_rare))
    message = f"Too few rows to be both learnt and scored in every fold and the test: {names}."
    if counts[is_rare].min() >= SUFFICIENT_ROWS_PER_SPLIT * len(splits):
        message = (
            "The split's order or groups leave these classes out of the training or held-out rows "
            f"of a fold or of the test: {names}."
        )
    if (counts == 1).any() and is_trained[:, counts == 1].all():
        message += " A class's only row is always trained on, and never scored."
    advice = Advice("Add rows of these classes, or merge them.")
    if 2 <= (~is_rare).sum() <= MAX_LISTED_CLASSES:
        override = format_override("classes", classes[~is_rare].tolist())
        advice = Advice("To leave them out:", (override,))
    yield Finding("rare-class", dataset.name, message, classes[is_rare].tolist(), advice)


def _find_untested_classes(dataset: Dataset, test_y: np.ndarray) -> Iterator[Finding]:
    """Yield a finding if `test_y`, the user's test targets, lacks a class of `dataset`."""
    if classes := [label for code, label in enumerate(dataset.classes) if code not in test_y]:
        message = (
            f"The test file has no row of class {format_names(classes)}, so the test scores cover "
            "only the other classes and are not comparable with the validation scores."
        )
        advice = Advice("Add test rows of every class.")
        yield Finding("untested-class", dataset.name, message, classes, advice)


def _is_seen_in_training(codes: np.ndarray, split: Split) -> np.ndarray:
    """Return, for each held-out row of `split`, whether a training row has its value of `codes`."""
    is_seen = np.zeros(int(codes.max()) + 2, bool)  # the last entry is for the code -1
    is_seen[codes[split.train]] = True
    return is_seen[codes[split.held_out]]


def _find_unseen_categories(dataset: Dataset, splits: list[Split]) -> Iterator[Finding]:
    names = []  # of columns only: findings are stored, so they must not reveal rare values
    is_affected = np.zeros(len(dataset.features), bool)
    for name in (column.name for column in dataset.columns if column.role is Role.CATEGORY):
        codes = dataset.features[name].array.codes
        rows = np.concatenate(
            [split.held_out[~_is_seen_in_training(codes, split)] for split in splits]
        )
        rows = rows[codes[rows] >= 0]
        if len(rows):
            is_affected[rows] = True
            names.append(name)
    if names:
        message = (
            f"{is_affected.sum():,} held-out row(s) have a category that their training rows lack, "
            f"which is encoded as unknown, in {format_names(names)}."
        )
        advice = Advice(
            "New rows will have unseen categories too, and the scores allow for it. If these are "
            "other spellings of known values, correct them in the table."
        )
        yield Finding("unseen-categories", dataset.name, message, names, advice)


def _find_duplicate_rows(dataset: Dataset, splits: list[Split]) -> Iterator[Finding]:
    codes = encode_rows(dataset.features, dataset.y, tolerance=MIN_DUPLICATE_FRACTION / 4)
    fraction = float(
        np.concatenate([_is_seen_in_training(codes, split) for split in splits]).mean()
    )
    if fraction >= MIN_DUPLICATE_FRACTION and find_duplicates(dataset) is not None:
        message = (
            f"{fraction:.1%} of held-out rows have an exact copy among their training rows, which "
            "inflates the scores of models that memorize."
        )
        advice = Advice(settings=("dataset.deduplicate=true",))
        yield Finding("duplicate-rows", dataset.name, message, fraction, advice)
