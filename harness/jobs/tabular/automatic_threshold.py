"""threshold=auto: tune the threshold for the user's cost metric, or to detect a rare class.

The folds' predictions select it, so it needs no extra fit. Each fold is then scored at the
threshold that the other folds select, and the test set at the threshold that all folds select.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.core.dataset import Dataset, Splits
from harness.core.job import Job, Metric, TabularSpec
from harness.core.predictions import Predictions, concatenate_predictions, merge_out_of_fold
from harness.core.run import ThresholdEffect
from harness.fitting.learner import apply_threshold
from harness.fitting.thresholds import (
    THRESHOLD_STEP_COUNT,
    align_score_scales,
    find_best_threshold,
    get_default_threshold,
    has_scores,
    split_tuning_folds,
)
from harness.jobs.tabular.fold_results import FoldResult, collect_predictions
from harness.jobs.tabular.supervised import FoldFit, fit_fold
from harness.metrics.confidence_intervals import compute_interval
from harness.metrics.registry import DEFAULT_SCORE_METRIC, list_logged_metrics
from harness.metrics.scorers import get_threshold_objective, is_label_cost, is_label_metric
from harness.metrics.scoring import build_metric_inputs, compute_score

# `python -m benchmarks.thresholds` measures the decisions that these values give.
LOW_RECALL = 0.25  # of the rare class, at the default threshold
MIN_RECALL_GAIN = 0.05
MIN_RECALL_RATIO = 1.5
LOW_PREDICTED_RATIO = 0.5  # of the rare class's predicted frequency to its true frequency
CUSTOM_METRIC_STEP_COUNT = 20  # the metric is called for each threshold and fold


def collect_fold_predictions(
    fits: Mapping[Job[TabularSpec], FoldFit],
    previous_results: Mapping[Job, Sequence[FoldResult]],
    dataset: Dataset,
    splits: Splits,
) -> dict[Job, list[Predictions]]:
    """Return the predictions by fold of each job in `fits` whose threshold may need tuning.

    They come from `previous_results`, or from new fits if `splits` has no folds.
    """
    jobs = [job for job in fits if job.spec.threshold == "auto"]
    folds_by_job: dict[Job, list[Predictions]] = {}
    if splits.folds:
        for job in jobs:
            predictions = collect_predictions(previous_results[job])
            folds_by_job[job] = [predictions[index] for index in range(len(splits.folds))]
    elif jobs := [job for job in jobs if _may_need_tuning(job, dataset, fits[job])]:
        for split in split_tuning_folds(jobs[0], dataset, splits.final.train):
            for job, fit in zip(jobs, fit_fold(jobs, dataset, split, on_train=False), strict=True):
                assert fit.held_out is not None
                folds_by_job.setdefault(job, []).append(fit.held_out)
    return folds_by_job


def tune_threshold(metric: Metric, fit: FoldFit, folds: Sequence[Predictions]) -> list[Predictions]:
    """Move the threshold of the final `fit` in place, if `folds` show that `metric` requires it.

    Return `folds`, each relabelled at a threshold that its own rows did not select, or an empty
    list if the default threshold stays.
    """
    if not all(map(has_scores, folds)):
        return []
    dataset = fit.learner.dataset
    default = get_default_threshold(folds[0])
    default_recall, _ = _measure_rare_class(dataset, concatenate_predictions(folds), default)
    is_cost = is_label_cost(metric)
    if not (is_cost or default_recall < LOW_RECALL):
        return []
    aligned_folds = align_score_scales(dataset, folds, lambda: fit.train or folds[0])
    if not (is_cost or _is_better_than_chance(dataset, aligned_folds)):
        return []
    pooled = concatenate_predictions(aligned_folds)
    objective = get_threshold_objective(metric)
    step_count = CUSTOM_METRIC_STEP_COUNT if objective.function else THRESHOLD_STEP_COUNT
    threshold = find_best_threshold(objective, dataset, pooled, step_count)
    recall, _ = _measure_rare_class(dataset, pooled, threshold)
    min_recall = max(MIN_RECALL_RATIO * default_recall, default_recall + MIN_RECALL_GAIN)
    if threshold == default or not (is_cost or recall >= min_recall):
        return []

    relabelled = []
    for fold, aligned in zip(folds, aligned_folds, strict=True):
        # With repeated cross-validation, other folds also hold this fold's rows.
        others = pooled.take(~np.isin(pooled.rows, fold.rows))
        fold_threshold = default
        if len(others.rows):
            fold_threshold = find_best_threshold(objective, dataset, others, step_count)
        labels = apply_threshold(dataset, aligned, fold_threshold).values
        relabelled.append(replace(fold, values=labels))
    effect = ThresholdEffect(
        dataset.classes[_find_rare_class(dataset)],
        default_recall,
        *_measure_rare_class(dataset, concatenate_predictions(relabelled)),
    )
    fit.metadata = replace(fit.metadata, threshold_effect=effect)
    fit.learner = replace(fit.learner, threshold=threshold)
    fit.train = fit.train and apply_threshold(dataset, fit.train, threshold)
    fit.held_out = fit.held_out and apply_threshold(dataset, fit.held_out, threshold)
    return relabelled


def rescore_fold(
    job: Job, dataset: Dataset, splits: Splits, result: FoldResult, predictions: Predictions
) -> FoldResult:
    """Return the fold `result` of `job` with its label metrics computed from `predictions`."""
    inputs = build_metric_inputs(dataset, predictions)
    metrics = filter(is_label_metric, list_logged_metrics(job.metric, job.task, 2))
    scores = {metric.name: compute_score(metric, inputs) for metric in metrics}
    sample_sizes = dict(result.sample_sizes)
    if len(predictions.rows) < len(splits.folds[result.part].held_out):
        sample_sizes |= {f"val_{name}": len(predictions.rows) for name in scores}
    return replace(
        result,
        # The final fit provides these training scores, at its threshold.
        train={name: value for name, value in result.train.items() if name not in scores},
        held_out={**result.held_out, **scores},
        sample_sizes=sample_sizes,
        predictions=predictions,
        has_nan_score=result.has_nan_score and math.isnan(scores.get(job.metric.name, math.nan)),
    )


def may_be_rescored(job: Job[TabularSpec], dataset: Dataset, fold: Predictions) -> bool:
    """Return whether threshold=auto could still change the ranking score of `job` on `fold`."""
    if job.spec.threshold != "auto" or not is_label_metric(job.metric):
        return False
    # The factor allows for the noise of one fold's recall.
    return is_label_cost(job.metric) or _measure_rare_class(dataset, fold)[0] < 2 * LOW_RECALL


def _may_need_tuning(job: Job, dataset: Dataset, fit: FoldFit) -> bool:
    """Return whether the threshold of `job` may move, from `fit` without the test targets."""
    predictions = fit.held_out or fit.train
    assert dataset.y is not None and predictions is not None
    rare = _find_rare_class(dataset)
    is_low = np.mean(predictions.values == rare) < LOW_PREDICTED_RATIO * np.mean(dataset.y == rare)
    return has_scores(predictions) and (is_label_cost(job.metric) or bool(is_low))


def _find_rare_class(dataset: Dataset) -> int:
    assert dataset.y is not None
    return int(np.bincount(dataset.y, dataset.weight, 2).argmin())


def _measure_rare_class(
    dataset: Dataset, predictions: Predictions, threshold: float | None = None
) -> tuple[float, float]:
    """Return the rare class's recall and false positive rate for `predictions` at `threshold`."""
    inputs = build_metric_inputs(dataset, apply_threshold(dataset, predictions, threshold))
    recalls = inputs.divide(inputs.true_positives, inputs.support)
    rare = _find_rare_class(dataset)
    return float(recalls[rare]), float(1 - recalls[1 - rare])


def _is_better_than_chance(dataset: Dataset, folds: Sequence[Predictions]) -> bool:
    """Return whether `folds` rank the rows significantly; if not, tuning adds false positives."""
    inputs = build_metric_inputs(dataset, merge_out_of_fold(folds) or folds[0])
    interval = compute_interval(DEFAULT_SCORE_METRIC.metric, inputs)
    auc = compute_score(DEFAULT_SCORE_METRIC.metric, inputs)
    # The folds' training rows overlap, which about doubles the variance.
    chance_score = DEFAULT_SCORE_METRIC.chance_score or 0
    return bool(interval and auc - math.sqrt(2) * (auc - interval[0]) > chance_score)
