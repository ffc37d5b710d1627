"""Fit and score clustering and decomposition jobs, on all rows."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from sklearn.utils import gen_batches
from sklearn.utils.validation import has_fit_parameter

from harness.core.dataset import Dataset, Split, Task
from harness.core.job import Job, TabularSpec
from harness.core.predictions import Predictions
from harness.fitting.preprocessor import get_preprocessed_split
from harness.fitting.sample_weights import UnusedWeightWarning, fit_weighted
from harness.fitting.training_data import copy_if_mutated
from harness.inspection.context import InspectionContext
from harness.jobs.tabular.supervised import time_call
from harness.metrics.scoring import take_optional

MAX_SILHOUETTE_ROWS = 10_000  # its cost is quadratic
NOISE_LABEL = -1
UNWEIGHTED_METRICS = ("bic", "adjusted_rand")


def fit_unsupervised(
    job: Job[TabularSpec], dataset: Dataset, split: Split
) -> tuple[InspectionContext, float]:
    """Fit `job` on `split`, and return its context with the fit's duration in seconds."""
    estimator = clone(job.spec.estimator)
    prepared = get_preprocessed_split(job, dataset, split)
    np.random.seed(job.settings["seed"])
    data = (copy_if_mutated(estimator, prepared.train),)
    _, seconds = time_call(
        fit_weighted, estimator, data, take_optional(dataset.weight, split.train)
    )
    method = "transform" if job.task is Task.DECOMPOSITION else "predict"

    def predict(matrix: Any) -> np.ndarray:
        return np.asarray(getattr(estimator, method)(copy_if_mutated(estimator, matrix)))

    output = estimator.labels_ if hasattr(estimator, "labels_") else predict(prepared.train)
    context = InspectionContext(
        job=job,
        dataset=dataset,
        split=split,
        estimator=estimator,
        prepared=prepared,
        predict=predict,
        predictions=Predictions(split.train, np.asarray(output)),
        predictions_label="all rows",
        score=lambda matrix, rows: math.nan,
    )
    return context, seconds


def compute_unsupervised_metrics(context: InspectionContext) -> dict[str, float]:
    estimator = context.estimator
    dataset = context.dataset
    if context.job.task is Task.DECOMPOSITION:
        ratios = getattr(estimator, "explained_variance_ratio_", None)
        return {} if ratios is None else {"explained_variance": float(np.sum(ratios))}
    matrix = context.matrix.toarray() if sparse.issparse(context.matrix) else context.matrix
    matrix = np.asarray(matrix, dtype=float)
    labels = context.predictions.values
    weights = dataset.get_weights(context.split.train)

    total = _compute_sum_of_squares(matrix, weights)
    within = getattr(estimator, "inertia_", None)
    if within is None or not (
        dataset.weight is None or has_fit_parameter(estimator, "sample_weight")
    ):
        masks = (labels == label for label in np.unique(labels))
        within = sum(_compute_sum_of_squares(matrix[mask], weights[mask]) for mask in masks)
    metrics = {"twcss": within, "pwcss": 0}
    if total and not math.isclose(within, total):
        metrics["pwcss"] = max(100 * (1 - within / total), 0)
    if hasattr(estimator, "bic"):
        metrics["bic"] = estimator.bic(matrix)
    if (labels == NOISE_LABEL).any() or "min_samples" in estimator.get_params():
        metrics["noise_share"] = np.average(labels == NOISE_LABEL, weights=weights)
    true_labels = dataset.y if dataset.classes else dataset.reference_labels
    if true_labels is not None:
        true_labels = true_labels[context.split.train]
        is_labelled = true_labels >= 0
        metrics["adjusted_rand"] = adjusted_rand_score(
            true_labels[is_labelled], labels[is_labelled]
        )
    if (silhouette := _compute_silhouette(matrix, labels, weights)) is not None:
        metrics["silhouette"] = silhouette
    if dataset.weight is not None:
        for name in filter(metrics.__contains__, UNWEIGHTED_METRICS):
            warnings.warn(f"The metric {name} ignores dataset.weight.", UnusedWeightWarning, 1)
    return {name: float(value) for name, value in metrics.items()}


def _compute_silhouette(
    matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float | None:
    """Return the weighted mean silhouette of `labels`, or None if it is undefined."""
    if len(labels) > MAX_SILHOUETTE_ROWS:
        sample = np.random.default_rng(0).choice(len(labels), MAX_SILHOUETTE_ROWS, replace=False)
        return _compute_silhouette(matrix[sample], labels[sample], weights[sample])
    is_clustered = labels != NOISE_LABEL
    if not (1 < len(np.unique(labels[is_clustered])) < is_clustered.sum() and weights.any()):
        return None
    values = np.zeros(len(labels))  # noise counts as 0, or omitting hard rows would raise the score
    with config_context(working_memory=32):
        values[is_clustered] = silhouette_samples(matrix[is_clustered], labels[is_clustered])
    return float(np.average(values, weights=weights))


def _compute_sum_of_squares(matrix: np.ndarray, weights: np.ndarray) -> float:
    mean = weights @ matrix / (weights.sum() or 1)
    batches = gen_batches(len(matrix), 10_000)
    return sum(float((weights[rows] @ (matrix[rows] - mean) ** 2).sum()) for rows in batches)
