"""Build the result of a job's final fit: metadata, plots, fitted values and the stored model."""

import json
import pickle
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet
from sklearn.utils import _safe_indexing

from harness.core.artifact_policy import LARGE_MODEL_BYTES
from harness.core.dataset import Splits, Task
from harness.core.prediction_archive import get_stored_index
from harness.core.run import JobResult, RunMetadata
from harness.estimators.wrappers import Projection
from harness.fitting.thresholds import get_default_threshold, has_scores
from harness.inspection import plots
from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import (
    compute_out_of_bag_errors,
    get_training_history,
    is_forest,
)
from harness.inspection.fitted_values import get_fitted_values
from harness.jobs.tabular.model_builder import build_final_step, build_pipeline
from harness.jobs.tabular.supervised import FoldFit
from harness.metrics.confidence_intervals import compute_intervals, needs_reference_rows
from harness.metrics.registry import list_logged_metrics
from harness.metrics.scoring import compute_half_scores
from harness.models.row_detection import holds_training_rows
from harness.models.serialization import serialize_model

MAX_COEFFICIENT_COUNT = 40
CONSTANT_CHECK_ROW_COUNT = 5_000


def build_supervised_result(context: InspectionContext, fit: FoldFit, splits: Splits) -> JobResult:
    """Build the result of the final `fit` on `splits`, whose context is `context`."""
    job = context.job
    dataset = context.dataset
    fields = _describe_linear_model(context)
    if dataset.positive_index is not None:
        fields["positive_class"] = dataset.classes[dataset.positive_index]
        if has_scores(context.predictions):
            fields["default_threshold"] = get_default_threshold(context.predictions)
    if fit.held_out:
        metrics = list_logged_metrics(job.metric, job.task, len(dataset.classes))
        if not splits.folds:
            fields["half_test_scores"] = compute_half_scores(job.metric, dataset, fit.held_out)
        elif isinstance(get_stored_index(dataset, splits, len(splits.folds)), slice):
            # `aggregate_fold_results` adds the others, so this fit need not wait for the folds.
            metrics = [metric for metric in metrics if not needs_reference_rows(metric)]
        fields["intervals"] = compute_intervals(metrics, dataset, fit.held_out, fit.train)
    metadata = replace(
        fit.metadata, is_constant=_is_constant(context), threshold=fit.learner.threshold, **fields
    )
    scores = {}
    if is_forest(context.estimator) and getattr(context.estimator, "oob_score", False):
        errors = compute_out_of_bag_errors(context, np.arange(len(context.split.train)))
        scores["oob_error"] = float(errors[-1])
    return build_result(context, build_final_step(fit.learner), scores, metadata)


def build_result(
    context: InspectionContext, final_step: Any, metrics: dict[str, float], metadata: RunMetadata
) -> JobResult:
    """Build a result from `metrics`, `metadata` and the artifacts that the job's policy stores.

    `final_step` is the estimator that follows the preprocessing of `context` in the stored model.
    """
    job = context.job
    policy = job.artifact_policy
    images, notes = plots.render_plots(context, policy.plots)
    files = {f"plots/{name}": content for name, content in images.items()}
    if policy.stores_model or policy.plots:
        values = get_fitted_values(context)
        if metadata.blend:
            values["members"] = metadata.blend.weights
        files["fitted_values.json"] = json.dumps(values, indent=1, ensure_ascii=False).encode()

    if job.task is Task.DECOMPOSITION:
        final_step = Projection(final_step)
    pipeline = build_pipeline(context.dataset, context.prepared.steps, final_step)
    with suppress(pickle.PicklingError, TypeError):  # it cannot be stored, but it can be scored
        holds_rows = holds_training_rows(pipeline, (context.matrix, context.dataset.features))
        metadata = replace(metadata, holds_training_rows=holds_rows)
    model = None
    if policy.stores_model and not hasattr(pipeline, "predict"):
        metadata = replace(metadata, no_model_reason=f"{job.algorithm} cannot label new rows")
    elif policy.stores_model:
        content = serialize_model(pipeline)
        metrics = {**metrics, "model_bytes": len(content)}
        if len(content) > policy.max_model_bytes:
            metadata = replace(metadata, is_model_too_large=len(content) > LARGE_MODEL_BYTES)
        elif policy.allows_training_rows or not metadata.holds_training_rows:
            model = content

    # Only the loss keeps its name, since `val_accuracy` is the folds' score, not an epoch's.
    curves = {
        name if name == "loss" else f"epoch_{name}": tuple(history.tolist())
        for name, history in get_training_history(context.estimator).items()
    }
    return JobResult(metrics, {}, curves, metadata, files, model, tuple(notes))


def _describe_linear_model(context: InspectionContext) -> dict[str, Any]:
    """Return the `RunMetadata` fields that apply if the estimator of `context` is linear."""
    estimator = context.estimator
    fields: dict[str, Any] = {}
    coefficients = np.ravel(getattr(estimator, "coef_", ()))
    if len(coefficients) == len(context.feature_names) <= MAX_COEFFICIENT_COUNT:
        rounded = [float(f"{value:.6g}") for value in coefficients]
        fields["coefficients"] = dict(zip(context.feature_names, rounded, strict=True))
    if isinstance(estimator, ElasticNet) and estimator.l1_ratio and estimator.fit_intercept:
        assert context.dataset.y is not None
        y = context.dataset.y[context.split.train]
        weights = context.dataset.get_weights(context.split.train)
        gradient = context.matrix.T @ (weights * (y - np.average(y, weights=weights)))
        fields["alpha_max"] = float(np.abs(gradient).max() / weights.sum() / estimator.l1_ratio)
    return fields


def _is_constant(context: InspectionContext) -> bool:
    if np.ptp(context.predictions.values) > 0:
        return False
    row_count = len(context.split.train)
    rows = np.linspace(0, row_count - 1, min(row_count, CONSTANT_CHECK_ROW_COUNT)).astype(int)
    return bool(np.ptp(context.predict(_safe_indexing(context.matrix, rows))) == 0)
