"""A model's outputs for some rows of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Predictions:
    rows: np.ndarray  # indices into the dataset
    values: np.ndarray  # class indices, numbers, cluster labels, or components
    probabilities: np.ndarray | None = None  # a column for each class of the dataset
    decisions: np.ndarray | None = None  # likewise; for two classes, only that of the second

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.rows, self.values, self.probabilities, self.decisions

    def take(self, indices: np.ndarray) -> Predictions:
        """Return the predictions at `indices`, which may be a boolean mask."""
        arrays: list[Any] = [None if array is None else array[indices] for array in self.arrays]
        return Predictions(*arrays)


def concatenate_predictions(chunks: Sequence[Predictions]) -> Predictions:
    """Concatenate `chunks`. An output that one of them lacks is None in the result."""
    arrays: list[Any] = [
        None if any(array is None for array in outputs) else np.concatenate(outputs)
        for outputs in zip(*(chunk.arrays for chunk in chunks), strict=True)
    ]
    return Predictions(*arrays)


def merge_out_of_fold(folds: Sequence[Predictions]) -> Predictions | None:
    """Return the first prediction in `folds` for each row, ordered by row."""
    if not folds:
        return None
    predictions = concatenate_predictions(folds)
    return predictions.take(np.unique(predictions.rows, return_index=True)[1])
