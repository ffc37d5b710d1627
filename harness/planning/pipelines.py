"""Plan the input of an estimator that contains its own transformers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing, get_tags

from harness.config.trees import compute_digest
from harness.core.dataset import Dataset, Role
from harness.core.errors import InputError
from harness.core.job import Job, Preprocessing, TabularSpec
from harness.estimators.composition import (
    find_column_selections,
    find_first_steps,
    find_pipelines,
    iter_steps,
)
from harness.estimators.preprocessing.source_table import SourceTableBuilder

SOURCE_STEP = "source_table"
BOOLEAN_LABELS = ("False", "True")
STRING_IMPUTER_STRATEGIES = ("most_frequent", "constant")


def find_selected_columns(estimators: Iterable[Any], dataset: Dataset) -> list[str]:
    """Return the columns of `dataset` that a `ColumnTransformer` in `estimators` selects."""
    names = list(dataset.input_dtypes)
    selected_names: list[str] = []
    for estimator in estimators:
        for selection in find_column_selections(estimator):
            try:
                selected = _safe_indexing(pd.DataFrame([names], columns=names), selection, axis=1)
            except (KeyError, IndexError, ValueError) as error:
                raise InputError(
                    f"A ColumnTransformer selects {selection!r}, but the input columns of "
                    f"{dataset.name} are {names}.",
                    code="unknown-pipeline-column",
                ) from error
            selected_names += np.ravel(selected).tolist()
    return list(dict.fromkeys(selected_names))


def select_preprocess_option(estimator: Any, dataset: Dataset) -> str:
    """Return the default `preprocess` option for `estimator`, which has its own transformers."""
    return "raw" if _requires_encoding(estimator, dataset) else "none"


def describe_pipeline_input(job: Job[TabularSpec]) -> str | None:
    """Return a note on the input of `job`, if that differs from the source table."""
    if not find_pipelines(job.spec.estimator):
        return None
    step = dict(job.spec.preprocessing.steps).get(SOURCE_STEP)
    if (
        step is None
        and "preprocess" not in job.explicit_keys
        and job.settings["preprocess"] == "raw"
    ):
        return (
            f"{job.algorithm} cannot take the strings or missing values in {job.dataset}, so it "
            "uses preprocess=raw. To pass the columns unchanged: preprocess=none"
        )
    if step is None:
        return None
    zeroed_names = [name for name, value in step.constants.items() if not value]
    if zeroed_names:
        return (
            f"{job.algorithm} receives 0 for the columns of {job.dataset} that are not features "
            f"({', '.join(zeroed_names)}). To pass their values, list them in dataset.keep."
        )
    return None


def _requires_encoding(estimator: Any, dataset: Dataset) -> bool:
    """Return whether scikit-learn would reject the strings or missing values in `dataset`.

    That is certain only where they reach a numeric scikit-learn step of a pipeline in `estimator`.
    """
    has_strings = not all(map(_is_numeric_dtype, _get_feature_dtypes(dataset).values()))
    has_missing = dataset.features.isna().to_numpy().any()
    for pipeline in find_pipelines(estimator):
        for step in iter_steps(pipeline):
            if not _is_numeric_step(step):
                break
            if has_strings or (has_missing and not get_tags(step).input_tags.allow_nan):
                return True
            if type(step).__module__.startswith("sklearn.impute"):
                break
    return False


def add_source_step(
    preprocessing: Preprocessing, estimator: Any, dataset: Dataset
) -> Preprocessing:
    """Prepend to `preprocessing` the step that gives `estimator` the source table of `dataset`."""
    dtypes = _get_feature_dtypes(dataset)
    if not _starts_with_vectorizer(estimator):
        dtypes = {name: dtypes.get(name) for name in dataset.input_dtypes}
    step = SourceTableBuilder(
        dtypes,
        {name: _get_constant(dataset, name) for name in dtypes if name not in dataset.features},
        [column.name for column in dataset.columns if column.role is Role.TEXT],
        dataset.is_array,
    )
    return replace(
        preprocessing,
        key=compute_digest([preprocessing.key, repr(step.get_params())]),
        steps=((SOURCE_STEP, step), *preprocessing.steps),
    )


def adapt_vectorizer_input(estimator: Any, dataset: Dataset) -> Any:
    """Return `estimator` with a step that flattens `dataset`, if it takes a list of texts."""
    if not _starts_with_vectorizer(estimator):
        return estimator
    feature_count = dataset.features.shape[1]
    if feature_count != 1:
        raise InputError(
            f"A pipeline that starts with a text vectorizer takes 1 column, but {dataset.name} has "
            f"{feature_count} features. Select it with dataset.features or a ColumnTransformer.",
            code="vectorizer-needs-one-column",
        )
    return make_pipeline(FunctionTransformer(np.ravel), estimator)


def _get_feature_dtypes(dataset: Dataset) -> dict[str, Any]:
    """Return the source dtype of each feature of `dataset`, or its parsed dtype if that is text."""
    dtypes = {}
    for name, values in dataset.features.items():
        dtype = dataset.input_dtypes[name]
        if values.dtype.kind == "M":
            dtype = values.dtype
        elif values.dtype.kind == "f" and dtype.kind in "Om":
            dtype = np.dtype(np.int64 if (values % 1 == 0).all() else float)
        elif dtype == "str" and values.isin(BOOLEAN_LABELS).all():
            dtype = np.dtype(bool)
        dtypes[name] = dtype
    return dtypes


def _get_constant(dataset: Dataset, name: str) -> float:
    """Return the value of the column `name` in `dataset` if it is one number, and otherwise 0."""
    values = dataset.non_features[name]
    if values.dtype.kind in "biuf" and values.nunique() == 1:
        return float(values.max())
    return 0.0


def _is_numeric_dtype(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    return dtype.kind in "biuf"


def _starts_with_vectorizer(estimator: Any) -> bool:
    steps = find_first_steps(estimator)
    return any(isinstance(step, CountVectorizer | HashingVectorizer) for step in steps)


def _is_numeric_step(step: Any) -> bool:
    """Return whether `step` is a scikit-learn estimator that accepts only numbers."""
    if not type(step).__module__.startswith("sklearn."):
        return False
    if isinstance(step, ColumnTransformer | FeatureUnion | FunctionTransformer):
        return False
    if getattr(step, "strategy", None) in STRING_IMPUTER_STRATEGIES:
        return False
    input_tags = get_tags(step).input_tags
    return not (input_tags.string or input_tags.categorical)
