"""Score predictions with a built-in metric, a scikit-learn scorer or the user's function."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from harness.core.dataset import Dataset
from harness.core.job import Metric
from harness.core.predictions import Predictions
from harness.estimators.inner_folds import RowStructure
from harness.estimators.wrappers import swap_classes
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import METRICS, MetricInfo, Response, list_logged_metrics
from harness.metrics.scorers import (
    MIN_PREDICTION_BY_FUNCTION,
    accepts_sample_weight,
    unpack_scorer,
)

PROBE_CORRECT_FRACTION = 0.7  # of the synthetic predictions in `is_nan_caused_by_model`


def build_metric_inputs(dataset: Dataset, predictions: Predictions) -> MetricInputs:
    assert dataset.y is not None
    rows = predictions.rows
    return MetricInputs(
        dataset.y[rows],
        predictions.values,
        predictions.probabilities,
        predictions.decisions,
        take_optional(dataset.weight, rows),
        dataset.classes,
        dataset.positive_index,
        take_optional(dataset.groups, rows),
        rows=rows,
        read_rows=partial(_read_rows, dataset),
    )


def get_row_structure(dataset: Dataset, rows: np.ndarray, strata: np.ndarray) -> RowStructure:
    """Return the groups and time of `rows` in `dataset`, with their `strata`."""
    return RowStructure(
        groups=take_optional(dataset.groups, rows),
        time=take_optional(dataset.time, rows),
        strata=strata,
    )


def take_optional(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def _read_rows(dataset: Dataset, rows: np.ndarray) -> Any:
    table = dataset.features.take(rows).join(dataset.non_features.take(rows), rsuffix="_")
    return table.reset_index(drop=True)


def compute_scores(
    ranking_metric: Metric, dataset: Dataset, predictions: Predictions
) -> dict[str, float]:
    """Return each score that is logged with `ranking_metric` and that `predictions` support."""
    inputs = build_metric_inputs(dataset, predictions)
    return {
        metric.name: compute_score(metric, inputs)
        for metric in list_logged_metrics(ranking_metric, dataset.task, len(dataset.classes))
        if can_score(metric, inputs)
    }


def compute_half_scores(
    metric: Metric, dataset: Dataset, predictions: Predictions
) -> dict[str, list[float]]:
    """Score each half of `predictions`, so that one can select a job and the other evaluate it."""
    assert dataset.y is not None
    structure = get_row_structure(dataset, predictions.rows, dataset.y[predictions.rows])
    halves = structure.assign_blocks(2)
    if np.bincount(halves, minlength=2).min() < 2:
        return {}
    try:
        first = compute_scores(metric, dataset, predictions.take(halves == 0))
        second = compute_scores(metric, dataset, predictions.take(halves == 1))
    except ValueError:  # the user's metric may need both classes, which a half can lack
        return {}
    return {k: [first[k], second[k]] for k in first if math.isfinite(first[k] + second[k])}


def can_score(metric: Metric, inputs: MetricInputs) -> bool:
    """Return False if the built-in `metric` needs an output that `inputs` lacks."""
    if metric.function is not None:
        return True
    response = METRICS[metric.name].response
    if response is Response.SCORES:
        return inputs.ranking_scores is not None
    return response is not Response.PROBABILITIES or inputs.probabilities is not None


def compute_score(metric: Metric, inputs: MetricInputs) -> float:
    """Return `metric` on `inputs`, or NaN if it is undefined for these rows or this output."""
    if not can_score(metric, inputs):
        return math.nan
    if metric.function is None:
        return _compute_builtin(METRICS[metric.name], inputs)
    if metric.response_method == "scorer":
        return float(_call_scorer(metric, inputs))
    return float(_call_function(metric.function, metric.response_method, inputs))


def is_nan_caused_by_model(metric: Metric, dataset: Dataset, predictions: Predictions) -> bool:
    """Return whether `metric`, NaN for `predictions`, is defined for others on the same rows.

    ROC AUC on a fold of one class is NaN for every job. A correlation with constant predictions is
    NaN for that job only.
    """
    inputs = build_metric_inputs(dataset, predictions)
    rng = np.random.default_rng(0)
    is_correct = rng.random(len(inputs.y)) < PROBE_CORRECT_FRACTION
    probe = replace(inputs, predicted=np.where(is_correct, inputs.y, rng.permutation(inputs.y)))
    if inputs.probabilities is not None:
        probe.probabilities = rng.dirichlet(np.ones(len(inputs.classes)), len(inputs.y))
    if inputs.decisions is not None:
        probe.decisions = rng.normal(size=inputs.decisions.shape)
    return not math.isnan(compute_score(metric, probe))


def _compute_builtin(info: MetricInfo, inputs: MetricInputs) -> float:
    if info.formula:
        return float(info.formula(inputs))
    assert info.loss is not None
    loss = inputs.compute_mean(info.loss(inputs))
    if info.relative_to:
        if len(inputs.y) < 2:
            return math.nan
        reference_loss = inputs.compute_mean(info.relative_to(inputs))
        loss = loss / reference_loss if reference_loss else float(loss > 0)
    return info.finalize(loss)


def _call_function(function: Callable[..., float], method: str, inputs: MetricInputs) -> float:
    """Call the user's `function` with the labels of `inputs` and the output of `method`."""
    y = inputs.y.copy()
    output: Any = inputs.predicted.copy()
    options: dict[str, Any] = {"sample_weight": inputs.weights}
    if inputs.classes:
        labels = np.asarray(inputs.classes)
        y = labels[y]
        outputs = {"predict": labels[output], "predict_proba": inputs.probabilities}
        output = outputs.get(method, inputs.decisions)
    if inputs.positive is not None:
        options["pos_label"] = inputs.classes[inputs.positive]
        if method == "predict_proba":
            output = output[:, inputs.positive]
        elif method == "decision_function" and inputs.positive == 0:
            output = -output
    parameters = inspect.signature(function).parameters
    if "rows" in parameters and inputs.read_rows is not None and inputs.rows is not None:
        options["rows"] = inputs.read_rows(inputs.rows)
    options = {k: v for k, v in options.items() if k in parameters and v is not None}
    return function(y, output, **options)


def _call_scorer(metric: Metric, inputs: MetricInputs) -> float:
    """Call the scorer of `metric` with a stub estimator that returns the outputs in `inputs`."""
    scorer: Any = metric.function
    parts = unpack_scorer(scorer)
    options = {}
    if inputs.weights is not None and accepts_sample_weight(metric):
        options["sample_weight"] = inputs.weights
    if not inputs.classes:
        values = inputs.predicted
        if parts.is_from_sklearn and parts.function.__name__ in MIN_PREDICTION_BY_FUNCTION:
            values = values.clip(MIN_PREDICTION_BY_FUNCTION[parts.function.__name__])
        return scorer(_RegressorStub().set_outputs(predict=values), None, inputs.y, **options)

    labels = np.arange(len(inputs.classes))
    probabilities = inputs.probabilities
    decisions = inputs.decisions
    if {"pos_label", "labels"} & set(parts.options) or not parts.is_from_sklearn:
        labels = np.asarray(inputs.classes)
    elif inputs.positive == 0:  # scikit-learn's scorers treat 1 as the positive class
        labels = labels[::-1]
        probabilities = swap_classes(probabilities)
        decisions = swap_classes(decisions)
    stub = _ClassifierStub().set_outputs(
        predict=labels[inputs.predicted], predict_proba=probabilities, decision_function=decisions
    )
    stub.classes_ = np.sort(labels)
    return scorer(stub, None, labels[inputs.y], **options)


class _EstimatorStub(BaseEstimator):
    """An estimator with fixed outputs, so that a scorer needs no second prediction."""

    def set_outputs(self, **output_by_method: Any) -> Any:
        """Define a method for each entry of `output_by_method` that is not None."""
        for name, output in output_by_method.items():
            if output is not None:
                setattr(self, name, lambda X, output=output: output)
                getattr(self, name).__name__ = name  # scikit-learn dispatches on it
        return self


class _ClassifierStub(ClassifierMixin, _EstimatorStub):
    pass


class _RegressorStub(RegressorMixin, _EstimatorStub):
    pass
