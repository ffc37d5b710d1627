"""A pyfunc loader whose model returns the prediction and a probability for each class.

`harness export --probabilities` copies this file into the model, where MLflow imports it. It must
therefore not import harness.
"""

from typing import Any

import mlflow.models
import mlflow.sklearn
import pandas as pd


class ProbabilityModel:
    def __init__(self, pipeline: Any, id_columns: list[str]) -> None:
        self.pipeline = pipeline
        self.id_columns = id_columns

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        table = rows[[name for name in self.id_columns if name in rows]].copy()
        names = ["prediction", *(f"probability_{label}" for label in self.pipeline.classes_)]
        outputs = [self.pipeline.predict(rows), *self.pipeline.predict_proba(rows).T]
        for name, values in zip(names, outputs, strict=True):
            while name in table:
                name += "_"
            table[name] = values
        return table


def _load_pyfunc(directory: str) -> ProbabilityModel:
    """Load the model in `directory`. MLflow calls this function of a model's `loader_module`."""
    metadata = mlflow.models.Model.load(directory).metadata
    return ProbabilityModel(mlflow.sklearn.load_model(directory), metadata["id_columns"])
