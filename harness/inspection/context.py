"""The inputs of inspection: a fitted job for plots and values, or any model for feature effects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Split, Splits
from harness.core.job import Job
from harness.core.predictions import Predictions
from harness.estimators.preprocessing.levels import INFREQUENT_LABEL, find_frequent
from harness.fitting.preprocessor import PreprocessedSplit

MAX_BATCH_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class InspectionContext:
    """A job after its final fit.

    Attributes:
        split: The split of the final fit.
        estimator: The estimator, fitted on `matrix`. A classifier's classes are integers.
        predict: Predicts preprocessed rows, with the job's threshold if it has one.
        predictions: The predictions to plot: held-out ones if there are any.
        predictions_label: "test rows", "out-of-fold rows", "training rows" or "all rows".
        score: Computes the job's metric from preprocessed rows and their indices in `dataset`.
        class_indices: The index in `dataset.classes` of each class of `estimator`.
    """

    job: Job
    dataset: Dataset
    split: Split
    estimator: Any
    prepared: PreprocessedSplit
    predict: Callable[[Any], np.ndarray]
    predictions: Predictions
    predictions_label: str
    score: Callable[[Any, np.ndarray], float]
    class_indices: Any = None

    @property
    def matrix(self) -> Any:
        """The preprocessed training rows; a DataFrame under `preprocess=none`."""
        return self.prepared.train

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.prepared.feature_names

    @property
    def inverse_transform(self) -> Callable[[np.ndarray], pd.DataFrame] | None:
        """The inverse of `transform`, or None if a preprocessing step has no inverse."""
        return self.prepared.inverse_transform if self.prepared.is_invertible else None

    def transform(self, table: pd.DataFrame) -> Any:
        """Preprocess `table`, which has the columns of `dataset.features`."""
        return self.prepared.transform(table)

    def mask_rare_values(self, name: str) -> pd.Series:
        """Return feature `name`, with its rare categories or texts replaced by one label."""
        column = self.dataset.features[name]
        if column.dtype != "category":
            return column
        categories = column.cat.categories
        is_frequent = find_frequent(column.array.codes, len(categories), self.dataset.groups)
        if is_frequent.all():
            return column
        return column.astype(object).mask(column.isin(categories[~is_frequent]), INFREQUENT_LABEL)


@dataclass(frozen=True)
class EffectInputs:
    """A model and the data on which to compute its feature effects.

    Attributes:
        predict: Maps a table of features to an array with a column for each of `output_names`.
        get_targets: Maps row indices to the true values of those outputs. None without a target.
    """

    dataset: Dataset
    splits: Splits
    predict: Callable[[pd.DataFrame], np.ndarray]
    get_targets: Callable[[np.ndarray], np.ndarray] | None
    output_names: Sequence[str]

    def predict_variants(
        self, table: pd.DataFrame, variants: Sequence[Mapping[str, Any]]
    ) -> Iterator[np.ndarray]:
        """Yield the predictions for `table` under each of `variants`: new values by column.

        The variants are stacked, since a few large calls of `predict` are faster than many small.
        """
        row_count = len(table)
        for batch in batched(variants, max(MAX_BATCH_CELLS // table.size, 1), strict=False):
            stacked = table.take(np.tile(np.arange(row_count), len(batch))).reset_index(drop=True)
            columns = {name: stacked[name].array.copy() for name in set().union(*batch)}
            for index, variant in enumerate(batch):
                for name, values in variant.items():
                    columns[name][index * row_count : (index + 1) * row_count] = values
            for name, values in columns.items():
                stacked[name] = pd.Series(values, dtype=table[name].dtype)
            yield from np.split(self.predict(stacked), len(batch))
