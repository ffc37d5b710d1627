"""The pruning rule of a race, which compares the held-out predictions of a job and the leader."""

import math
import warnings

import numpy as np
from scipy.special import ndtr

from harness.core.dataset import Dataset, SplitInfo
from harness.core.job import Metric
from harness.core.predictions import Predictions
from harness.metrics.registry import resolve_metric_info
from harness.metrics.scoring import build_metric_inputs, compute_score, get_row_structure

JACKKNIFE_BLOCK_COUNT = 16
# A job continues while its expected improvement exceeds this fraction of the leader's error.
MIN_RELATIVE_IMPROVEMENT = 0.002
# A subsample penalises complex models, so a deficit of this fraction of the error is ignored.
SUBSAMPLE_TOLERANCE = 0.1
# These inflate the standard error: the leader's score has selection bias, and the jackknife
# underestimates the variance on few rows.
SELECTION_BIAS_FACTOR = 1.2
SMALL_SAMPLE_ROW_COUNT = 200


def compute_jackknife_scores(
    metric: Metric, dataset: Dataset, predictions: Predictions | None
) -> np.ndarray:
    """Return `metric` on all `predictions`, then without each block of rows. NaN if undefined."""
    undefined = np.full(JACKKNIFE_BLOCK_COUNT + 1, math.nan)
    if predictions is None:
        return undefined
    inputs = build_metric_inputs(dataset, predictions)
    strata = inputs.y if inputs.classes else predictions.rows
    blocks = get_row_structure(dataset, predictions.rows, strata).assign_blocks(
        JACKKNIFE_BLOCK_COUNT
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            subsets = (inputs.take(blocks != block) for block in range(JACKKNIFE_BLOCK_COUNT))
            return np.array([compute_score(metric, subset) for subset in (inputs, *subsets)])
    except Exception:  # a custom metric may reject some rows; the job then runs to completion
        return undefined


def should_prune(
    scores: np.ndarray,
    leader_scores: np.ndarray,
    metric: Metric,
    split_info: SplitInfo,
    is_subsample: bool,
) -> bool:
    """Return whether the expected improvement of a job over the leader is negligible.

    `scores` and `leader_scores` have a row of `compute_jackknife_scores` for each finished fold.
    `is_subsample` means that both were fitted on a subsample of the training rows.
    """
    fold_count = len(scores)
    differences = metric.sign * (leader_scores - scores)
    deficit = differences[:, 0].mean()
    variance = (JACKKNIFE_BLOCK_COUNT - 1) * differences[:, 1:].var(axis=1).sum() / fold_count**2
    if fold_count > 1:  # folds can vary by more than their rows explain, as in a time series
        variance = max(variance, differences[:, 0].var(ddof=1) / fold_count)

    low, high = resolve_metric_info(metric).bounds
    perfect_score = high if metric.greater_is_better else low
    error = abs(leader_scores[:, 0].mean() - (perfect_score if math.isfinite(perfect_score) else 0))
    # Jobs that agree on every row so far may still differ on the next one.
    row_count = fold_count * split_info.fold_val_row_count
    row_effect = (1 if math.isfinite(high - low) else error) / row_count
    variance += row_effect**2
    if is_subsample:
        deficit -= SUBSAMPLE_TOLERANCE * error
    else:  # the finished folds are part of the final mean, so only the others are uncertain
        variance *= 1 - fold_count / split_info.fold_count
    std = SELECTION_BIAS_FACTOR * math.sqrt(variance * (1 + SMALL_SAMPLE_ROW_COUNT / row_count))
    improvement = _compute_expected_improvement(deficit, std)
    return improvement <= MIN_RELATIVE_IMPROVEMENT * max(error, row_effect)


def _compute_expected_improvement(deficit: float, std: float) -> float:
    """Return E[max(0, X)] for a normal X with mean -`deficit` and standard deviation `std`."""
    if not std:
        return max(-deficit, 0)
    z = deficit / std
    return std * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - deficit * float(ndtr(-z))
