"""The only interface through which harness reads a loaded model.

Each model carries a copy of this file, so the copy matches the estimators in that model however
they change later. The names of `ModelInterface` and its members are part of the stored format:
the copies in `releases/` and in stored models must keep working.
"""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from harness.estimators.preprocessing.table import ColumnSpecs, TableCleaner
from harness.estimators.preprocessing.value_parsing import CellError
from harness.estimators.wrappers import Projection


class ModelInterface:
    """Exposes the stages of `pipeline`, which maps raw rows to predictions.

    Attributes:
        pipeline: The whole model.
        columns: The `name`, `role` and `spelling` of each feature.
        transformers: The fitted steps between `parse_rows` and `estimator`.
        estimator: The last step. Callers use only its scikit-learn API.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        cleaner, *self.transformers, self.estimator = (step for _, step in pipeline.steps)
        self.columns = cleaner.columns

    def parse_rows(self, rows: pd.DataFrame, columns: ColumnSpecs) -> pd.DataFrame:
        """Convert raw `rows` to typed features, with `columns` in place of `self.columns`."""
        return TableCleaner(columns).transform(rows)

    def describe_cell_error(self, error: Exception) -> tuple[str, Any, int, str | None] | None:
        """Return the message, row, cell count and `dataset` key of `error` from `parse_rows`."""
        if isinstance(error, CellError):
            return str(error), error.row, error.count, error.config_key
        return None

    def find_unseen_categories(self, features: pd.DataFrame) -> dict[str, Any]:
        """Return a mask of the values absent from training for each category in `features`."""
        levels_by_column = getattr(self.pipeline.named_steps.get("encode"), "levels_", {})
        return {
            name: levels.find_unseen(features[name]) for name, levels in levels_by_column.items()
        }

    def is_decomposition(self) -> bool:
        """Return whether `estimator.predict` returns components."""
        return isinstance(self.estimator, Projection)

    def get_positive_index(self) -> int | None:
        """Return the index in `estimator.classes_` of a binary classifier's positive class."""
        return getattr(self.estimator, "positive", None)
