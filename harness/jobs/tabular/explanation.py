"""The worker's side of explaining a stored model. It fits nothing."""

import pickle
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from harness.core.dataset import Column, Dataset, Role, Splits, Task
from harness.core.prediction_archive import list_stored_rows, unpack_predictions
from harness.core.predictions import merge_out_of_fold
from harness.inspection.effects import EffectInputs, compute_effects
from harness.inspection.explanation import ColumnDescription, Explanation, WeakSegment
from harness.inspection.prediction_cost import estimate_row_seconds
from harness.inspection.subsets import get_targets, sample_indices
from harness.jobs.tabular.evaluation import format_exception, isolate_fit
from harness.metrics.registry import METRICS
from harness.metrics.scoring import build_metric_inputs, compute_score
from harness.metrics.segments import MAX_SEARCHED_COLUMNS, find_weakest_segments
from harness.models.serialization import unwrap_state

MAX_DESCRIBED_COLUMNS = 200
MAX_SAMPLED_ROWS = 20_000  # for the column descriptions and the segments
MAX_SEGMENT_VALUES = 200_000  # rows times searched columns
MIN_CLUSTER_SAMPLE = 500
MAX_CLUSTER_SAMPLE = 5_000


def explain_model(
    task: Task,
    model: bytes | None,
    predictions: bytes | None,
    seconds: float,
    shared: tuple[Dataset, Splits],
) -> tuple[Explanation, str | None]:
    """Explain the stored `model` and `predictions`, and return any error that interrupted that.

    `seconds` sets the amount of work through an estimate, so the result depends on no clock.
    """
    dataset, splits = shared
    explanation = Explanation(notes=dataset.notes)
    try:
        with isolate_fit():
            explanation = replace(explanation, **_describe_dataset(task, dataset))
            if predictions:
                explanation = replace(explanation, **_find_segments(dataset, splits, predictions))
            if model and task is not Task.DECOMPOSITION:
                fields = _measure_effects(task, model, dataset, splits, seconds)
                explanation = replace(explanation, **fields)
    except Exception as error:  # the user's estimator may reject permuted rows
        return explanation, format_exception(error)
    return explanation, None


def _describe_dataset(task: Task, dataset: Dataset) -> dict[str, Any]:
    """Return the `Explanation` fields for the columns and classes of `dataset`."""
    rows = sample_indices(len(dataset.features), MAX_SAMPLED_ROWS)
    features = dataset.features.take(rows)
    non_features = dataset.non_features.take(rows)
    columns = [
        _describe_column(column, features.get(column.name, non_features.get(column.name)))
        for column in dataset.columns[:MAX_DESCRIBED_COLUMNS]
    ]
    class_sizes = {}
    if task is Task.CLASSIFICATION and dataset.y is not None:
        sizes = np.bincount(dataset.y, minlength=len(dataset.classes)).tolist()
        class_sizes = {f"'{label}'": n for label, n in zip(dataset.classes, sizes, strict=True)}
    return {"columns": columns, "class_sizes": class_sizes}


def _describe_column(column: Column, values: pd.Series | None) -> ColumnDescription:
    missing_fraction = 0.0 if values is None else float(values.isna().mean())
    if values is None or not column.role.is_feature or missing_fraction == 1:
        summary = column.reason
    elif column.role is Role.DATE:
        summary = f"{values.min():%Y-%m-%d} to {values.max():%Y-%m-%d}"
    elif column.role in (Role.NUMBER, Role.ANGLE):
        summary = f"{values.min():,.6g} to {values.max():,.6g}, median {values.median():,.6g}"
    else:
        summary = f"{values.nunique():,} values"
    return ColumnDescription(column.name, column.role.value, missing_fraction, summary)


def _find_segments(dataset: Dataset, splits: Splits, archive: bytes) -> dict[str, Any]:
    """Return the `Explanation` fields for the weak segments of the predictions in `archive`."""
    # Unlike ROC AUC or R2, a mean over rows is comparable between segments.
    metric = METRICS["accuracy" if dataset.classes else "mae"].metric
    predictions = unpack_predictions(archive, list_stored_rows(dataset, splits))
    held_out = merge_out_of_fold(list(predictions.values()))
    assert held_out is not None
    column_count = min(dataset.features.shape[1], MAX_SEARCHED_COLUMNS)
    max_row_count = min(MAX_SAMPLED_ROWS, MAX_SEGMENT_VALUES // column_count)
    held_out = held_out.take(sample_indices(len(held_out.rows), max_row_count))
    inputs = build_metric_inputs(dataset, held_out)
    segments = [
        WeakSegment(segment.name, segment.row_count, segment.score, *segment.interval)
        for segment in find_weakest_segments(metric, inputs, dataset.features.take(held_out.rows))
        if segment.interval
    ]
    return {
        "segment_metric": metric.name,
        "overall_score": compute_score(metric, inputs),
        "segments": segments,
    }


def _measure_effects(
    task: Task, content: bytes, dataset: Dataset, splits: Splits, seconds: float
) -> dict[str, Any]:
    """Return the `Explanation` fields for the feature effects of the model in `content`."""
    state = unwrap_state(content)  # this worker has the same code as the model
    model = pickle.loads(state)
    if model.steps[0][0] == "clean":  # the features are already clean
        model = model[1:]
    row_budget = int(seconds / estimate_row_seconds(model, len(state), dataset))
    fields: dict[str, Any] = {}
    if task is Task.CLUSTERING:
        row_count = len(dataset.features)
        sample_size = min(max(row_budget, MIN_CLUSTER_SAMPLE), MAX_CLUSTER_SAMPLE)
        sample = dataset.features.take(sample_indices(row_count, sample_size))
        clusters, counts = np.unique(model.predict(sample), return_counts=True)
        names = [f"cluster {cluster}" for cluster in clusters]
        sizes = (counts * row_count / len(sample)).round().astype(int).tolist()
        fields["class_sizes"] = dict(zip(names, sizes, strict=True))
        inputs = EffectInputs(
            dataset, splits, partial(_predict_one_hot, model, clusters), None, names
        )
        description = "fraction of rows"
    elif task is Task.CLASSIFICATION:
        description = "probability" if hasattr(model, "predict_proba") else "score"
        inputs = _build_classifier_inputs(model, description, dataset, splits)
    else:
        description = f"predicted {dataset.target}"
        inputs = EffectInputs(
            dataset,
            splits,
            lambda table: model.predict(table).reshape(-1, 1),
            lambda rows: get_targets(dataset, rows)[:, None],
            [str(dataset.target)],
        )
    effects, row_count, is_error_based = compute_effects(inputs, row_budget)
    return fields | {
        "effects": effects,
        "rows_description": f"{row_count:,} {'test rows' if is_error_based else 'rows'}",
        "is_error_based": is_error_based,
        "output_description": description,
    }


def _build_classifier_inputs(
    model: Any, description: str, dataset: Dataset, splits: Splits
) -> EffectInputs:
    """Build inputs whose outputs are the classes of `model`, or only the positive class."""
    indices = [dataset.classes.index(label) for label in model.classes_.tolist()]
    columns = list(range(len(indices)))
    names = [f"'{dataset.classes[index]}'" for index in indices]
    if len(indices) == 2 and dataset.positive_index is not None:
        columns = [dataset.positive_index]
        names = [f"the {description} of {names[dataset.positive_index]}"]
    return EffectInputs(
        dataset,
        splits,
        lambda table: _predict_class_scores(model, table)[:, columns],
        lambda rows: (get_targets(dataset, rows)[:, None] == np.take(indices, columns)) * 1.0,
        names,
    )


def _predict_class_scores(model: Any, table: pd.DataFrame) -> np.ndarray:
    """Return a score from 0 to 1 for each row of `table` and each class of `model`."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(table)
    if hasattr(model, "decision_function"):
        decisions = model.decision_function(table)
        if decisions.ndim == 1:
            return expit(np.column_stack([-decisions, decisions]))
        if decisions.shape[1] == len(model.classes_):
            return softmax(decisions, axis=1)
    return _predict_one_hot(model, model.classes_, table)


def _predict_one_hot(model: Any, labels: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    return (model.predict(table)[:, None] == labels).astype(float)
