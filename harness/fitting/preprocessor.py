"""Fit the preprocessing on the training rows of a split, once for all the jobs that use it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from harness.core.dataset import Dataset, Split, Task
from harness.core.job import Encoding, Job, TabularSpec
from harness.estimators.log_target import LogScale
from harness.estimators.preprocessing.encoders import RowSubset
from harness.estimators.preprocessing.table import TableEncoder
from harness.estimators.wrappers import DataFrameAdapter
from harness.fitting.cache import FIT_CACHE
from harness.fitting.encoder_selection import select_encoders
from harness.fitting.training_data import build_inner_cv


class PreprocessedSplit(NamedTuple):
    steps: tuple[tuple[str, Any], ...]  # fitted
    feature_names: tuple[str, ...]
    train: Any
    held_out: Any  # None if the split has no held-out rows
    memo: dict[Any, Any]  # from `FitCache.get_text_memo`

    def transform(self, rows: pd.DataFrame) -> Any:
        if not self.steps or not isinstance(encoder := self.steps[0][1], TableEncoder):
            return _apply_steps(self.steps, rows)
        table_memo = {key: value for key, value in self.memo.items() if key[1] is None}
        return _apply_steps(self.steps[1:], encoder.transform(rows, memo=table_memo))

    @property
    def is_invertible(self) -> bool:
        steps = [step for _, step in self.steps if not isinstance(step, DataFrameAdapter)]
        # A FunctionTransformer without `inverse_func` would silently apply the identity.
        return bool(steps) and all(
            hasattr(step, "inverse_transform") and getattr(step, "inverse_func", True)
            for step in steps
        )

    def inverse_transform(self, matrix: Any) -> pd.DataFrame:
        for _, step in reversed(self.steps):
            if not isinstance(step, DataFrameAdapter):
                matrix = step.inverse_transform(matrix)
        return matrix


def describe_feature_columns(dataset: Dataset) -> list[dict[str, Any]]:
    """Return the feature columns of `dataset` as built-in types, which a stored model can hold."""
    columns = {column.name: column for column in dataset.columns if column.role.is_feature}
    return [
        {
            "name": name,
            "role": columns[name].role.value,
            "spelling": dict(columns[name].parse_options),  # the key in stored models
        }
        for name in dataset.features.columns
    ]


def get_preprocessed_split(
    job: Job[TabularSpec], dataset: Dataset, split: Split
) -> PreprocessedSplit:
    """Return the result of `preprocess_split`, from the cache if possible."""
    key = (split, dataset, job.spec.preprocessing.key, job.task.is_supervised)
    return FIT_CACHE.preprocessed_splits.get_or_build(
        key, lambda: preprocess_split(job, dataset, split)
    )


def preprocess_split(job: Job[TabularSpec], dataset: Dataset, split: Split) -> PreprocessedSplit:
    """Fit the preprocessing of `job` on the training rows of `split`, and transform both sides."""
    preprocessing = job.spec.preprocessing
    y = dataset.y[split.train] if dataset.y is not None and job.task.is_supervised else None
    memo = FIT_CACHE.get_text_memo(dataset)
    steps: list[tuple[str, Any]] = []
    user_steps = [(f"step_{name}", clone(step)) for name, step in preprocessing.steps]
    if preprocessing.encode:
        encoder, train = _fit_encoder(job, dataset, split.train, y, memo)
        steps.append(("encode", encoder))
        names = list(encoder.get_feature_names_out())
        if user_steps:
            # The user's steps receive named columns.
            user_steps.insert(0, ("name", DataFrameAdapter(names)))
            user_steps.append(("unname", DataFrameAdapter()))
    else:
        train = dataset.features.take(split.train).reset_index(drop=True)
        names = list(train.columns)

    for _, step in user_steps:
        np.random.seed(job.settings["seed"])
        if hasattr(step, "fit_transform"):
            train = step.fit_transform(train, y)
        else:
            train = step.fit(train, y).transform(train)
        names = _get_output_names(step, train, names)
    if train.shape[0] != len(split.train):
        raise ValueError("A step in preprocess.steps changed the number of rows.")

    held_out = None
    if len(split.held_out):
        if preprocessing.encode:
            held_out = encoder.transform(dataset.features, split.held_out, memo)
        else:
            held_out = dataset.features.take(split.held_out).reset_index(drop=True)
        held_out = _apply_steps(user_steps, held_out)
    return PreprocessedSplit((*steps, *user_steps), tuple(map(str, names)), train, held_out, memo)


def _fit_encoder(
    job: Job[TabularSpec], dataset: Dataset, rows: np.ndarray, y: Any, memo: dict[Any, Any]
) -> tuple[TableEncoder, Any]:
    """Fit the encoder of `job` on `rows` of `dataset`, and return it with their matrix."""
    preprocessing = job.spec.preprocessing
    columns = describe_feature_columns(dataset)
    encoder = TableEncoder(
        columns,
        preprocessing.scale,
        select_encoders(columns, RowSubset(dataset.features, rows), preprocessing),
        add_indicator=y is not None,
        native=preprocessing.encoding is Encoding.NATIVE,
        is_classification=job.task is Task.CLASSIFICATION,
    )
    if preprocessing.log_target:
        y = LogScale.from_targets(y).transform(y)
    cv = None if y is None else build_inner_cv(job, dataset, rows, y)
    return encoder, encoder.fit_transform(dataset.features, y, rows, cv, memo)


def _apply_steps(steps: Iterable[tuple[str, Any]], rows: Any) -> Any:
    for _, step in steps:
        rows = step.transform(rows)
    return rows


def _get_output_names(step: Any, output: Any, input_names: list[str]) -> list[str]:
    """Return the column names of `output`, which `step` produced from `input_names`."""
    if isinstance(output, pd.DataFrame):
        return list(output.columns)
    try:
        names = list(step.get_feature_names_out(input_names))
    except AttributeError, TypeError, ValueError:
        names = input_names
    if len(names) == output.shape[1]:
        return names
    return [f"feature {index}" for index in range(output.shape[1])]
