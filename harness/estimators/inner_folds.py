"""The inner cross-validator, which splits the training rows of one fit.

Early stopping, cross-fitted encodings, thresholds and calibration all use it, so they all respect
the groups and the time order that the outer split respects.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split

Fold = tuple[np.ndarray, np.ndarray]  # training indices, validation indices


class InnerCVEstimator(BaseEstimator):
    """An estimator whose `fit` takes an `InnerCV` as `cv`, for early stopping or tuning."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RowStructure:
    """The dependence between rows that a split must respect. Each array has one item per row."""

    groups: np.ndarray | None = None  # a group is never on both sides of a split
    time: np.ndarray | None = None  # training rows precede validation rows
    strata: np.ndarray  # classes or numeric targets, balanced across folds

    @property
    def is_exchangeable(self) -> bool:
        return self.groups is None and self.time is None

    def take(self, indices: np.ndarray) -> RowStructure:
        """Return the structure of the rows at `indices`."""
        arrays = {name: array[indices] for name, array in vars(self).items() if array is not None}
        return RowStructure(**arrays)

    def assign_blocks(self, block_count: int) -> np.ndarray:
        """Assign each row to one of `block_count` blocks, without randomness, for a jackknife."""
        if self.groups is not None:
            return np.unique(self.groups, return_inverse=True)[1] % block_count
        if self.time is not None:
            return self.time.argsort(kind="stable").argsort() * block_count // len(self.time)
        return self.strata.argsort(kind="stable").argsort() % block_count


@dataclass(frozen=True, eq=False)
class InnerCV:
    """A scikit-learn cross-validator over the rows that `structure` describes.

    It yields at most `n_splits` folds. With `structure.time`, the latest fold comes first and the
    earliest block is never validated. Folds are stratified unless `repetition` is set; different
    repetitions are independent. `exchangeable_cv` replaces it for rows without groups or time.
    """

    structure: RowStructure
    seed: int = 0
    n_splits: int = 5
    repetition: int | None = None
    exchangeable_cv: Any = None

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> list[Fold]:
        """Return the folds. `X`, `y` and `groups` are ignored, since `structure` replaces them."""
        structure = self.structure
        if self.exchangeable_cv is not None and structure.is_exchangeable:
            return list(self.exchangeable_cv.split(structure.strata, structure.strata))
        fold_ids = self._assign_folds()
        folds = []
        for fold_id in np.flatnonzero(np.bincount(fold_ids))[::-1]:
            is_validation = fold_ids == fold_id
            is_train = ~is_validation if structure.time is None else fold_ids < fold_id
            if structure.time is not None and structure.groups is not None:
                is_purged = np.isin(structure.groups, structure.groups[is_validation])
                if (is_train & ~is_purged).any():
                    is_train &= ~is_purged
            if is_train.any():
                folds.append((np.flatnonzero(is_train), np.flatnonzero(is_validation)))
        return folds

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds. `X`, `y` and `groups` are ignored."""
        return len(self.split())

    def split_holdout(self, validation_fraction: float, is_classification: bool) -> Fold:
        """Hold out about `validation_fraction` of the rows, for early stopping.

        With `is_classification`, exchangeable rows are stratified where each class fits on both
        sides, and other rows keep every class in the training indices.
        """
        strata = self.structure.strata
        if not self.structure.is_exchangeable:
            n_splits = max(round(1 / validation_fraction), 2)
            for train, validation in replace(self, n_splits=n_splits).split():
                if is_classification:
                    is_new_class = ~np.isin(strata[validation], strata[train])
                    train = np.union1d(train, validation[is_new_class])
                    validation = validation[~is_new_class]
                if len(validation) > 1:
                    return train, validation
        validation_count = math.ceil(validation_fraction * len(strata))
        class_counts = np.unique(strata, return_counts=True)[1]
        smaller_side = min(validation_count, len(strata) - validation_count)
        can_stratify = class_counts.min() > 1 and len(class_counts) <= smaller_side
        train, validation = train_test_split(
            np.arange(len(strata)),
            test_size=validation_count,
            stratify=strata if is_classification and can_stratify else None,
            random_state=self.seed,
        )
        return train, validation

    def _assign_folds(self) -> np.ndarray:
        """Return each row's fold number."""
        time = self.structure.time
        if time is not None:  # equal times share a fold
            return np.sort(time).searchsorted(time) * self.n_splits // len(time)
        if self.structure.groups is None:
            return self._assign_units(self.structure.strata)
        codes = np.unique(self.structure.groups, return_inverse=True)[1]
        group_means = np.bincount(codes, self.structure.strata) / np.bincount(codes)
        return self._assign_units(group_means)[codes]

    def _assign_units(self, strata: np.ndarray) -> np.ndarray:
        """Assign rows or groups round-robin, in the order of their `strata` or at random."""
        if self.repetition is not None:
            rng = np.random.default_rng([self.seed, 1 + self.repetition])
            return rng.permutation(len(strata)) % self.n_splits
        tie_breakers = np.random.default_rng(self.seed).random(len(strata))
        return np.lexsort((tie_breakers, strata)).argsort() % self.n_splits


def resolve_cv(cv: InnerCV | None, y: np.ndarray, seed: int | None) -> InnerCV:
    """Return `cv`, or if it is None a shuffled cross-validator with `seed`, stratified by `y`."""
    return cv or InnerCV(RowStructure(strata=y), seed or 0)
