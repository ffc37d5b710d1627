"""Tables of a model's output for each row, with the user's column names and class labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role, Task

_NULLABLE_DTYPES = {"i": "Int64", "b": "boolean"}  # by NumPy kind


def build_output_columns(
    task: Task, values: np.ndarray, probabilities: np.ndarray | None, labels: Sequence[Any]
) -> pd.DataFrame:
    """Name the columns of `values` for `task`, and those of `probabilities` by class `labels`."""
    if task is Task.DECOMPOSITION:
        return pd.DataFrame(values).rename(columns=lambda index: f"component_{index + 1}")
    columns = {"cluster" if task is Task.CLUSTERING else "prediction": np.ravel(values)}
    if probabilities is not None:
        names = [f"probability_{label}" for label in labels]
        columns |= dict(zip(names, probabilities.T, strict=True))
    return pd.DataFrame(columns)


def append_output_columns(inputs: pd.DataFrame, outputs: pd.DataFrame) -> pd.DataFrame:
    """Append `outputs` to `inputs`, with trailing underscores on the names that collide."""
    names = []
    for name in outputs.columns:
        while name in inputs.columns:
            name += "_"
        names.append(name)
    return pd.concat([inputs, outputs.set_axis(names, axis=1).set_axis(inputs.index)], axis=1)


def build_rows_table(dataset: Dataset, outputs: pd.DataFrame, with_target: bool) -> pd.DataFrame:
    """Join the ID columns of every row of `dataset` with `outputs`, indexed by position."""
    inputs = pd.concat([dataset.features, dataset.non_features], axis=1)
    inputs = inputs[list(dataset.id_columns)].copy()
    if with_target and dataset.y is not None:
        target = np.asarray(dataset.classes)[dataset.y] if dataset.classes else dataset.y
        inputs[dataset.target] = target
    if len(outputs) < len(inputs):  # missing values would convert integers and booleans to floats
        dtypes = {name: _NULLABLE_DTYPES.get(d.kind, d) for name, d in outputs.dtypes.items()}
        outputs = outputs.astype(dtypes)
    outputs = outputs.reindex(inputs.index)
    if "split" in outputs:
        outputs["split"] = outputs["split"].fillna("train")
    outputs.insert(0, "row", dataset.source_rows)
    table = append_output_columns(inputs, outputs)
    row_column = table.columns[inputs.shape[1]]
    return table[[row_column, *table.columns.drop(row_column)]]


def compute_cluster_profiles(dataset: Dataset, labels: np.ndarray) -> pd.DataFrame:
    """Return the size of each cluster in `labels`, and its mean or mode of each feature."""
    profiles = pd.DataFrame(
        {
            column.name: _aggregate_feature(dataset.features[column.name], column.role, labels)
            for column in dataset.columns
            if column.role.is_feature
        }
    )
    profiles.insert(0, "rows", dataset.features.groupby(labels).size(), allow_duplicates=True)
    return profiles.rename_axis("cluster")


def _aggregate_feature(values: pd.Series, role: Role, labels: np.ndarray) -> pd.Series:
    if role in (Role.CATEGORY, Role.TEXT):
        return values.groupby(labels).apply(lambda group: next(iter(group.mode()), None))
    if role is Role.ANGLE:  # the circular mean
        sine, cosine = (f(np.radians(values)).groupby(labels).mean() for f in (np.sin, np.cos))
        return np.degrees(np.arctan2(sine, cosine)) % 360
    means = values.groupby(labels).mean()
    return means.dt.round("s") if role is Role.DATE else means
