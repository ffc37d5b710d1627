"""Standard errors and t-tests for scores from overlapping folds (Nadeau and Bengio, 2003)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr

from harness.analysis.results import ALPHA, Entry, RankingMetric
from harness.core.dataset import RanksOn, SplitInfo

INTERVAL_WIDTH = 2 * float(ndtri(1 - ALPHA / 2))  # of a 95% interval, in standard errors
RELATIVE_TOLERANCE = 1e-12
LARGE_DECLINE_ERRORS = 2  # in standard errors: a decline that needs no t-test


def compute_corrected_error(scores: ArrayLike, split_info: SplitInfo) -> np.ndarray:
    """Return the standard error of the mean of `scores` over the last axis.

    It is corrected for the overlap between the training sets that `split_info` describes.
    """
    values = np.asarray(scores, dtype=float)
    overlap = split_info.fold_val_row_count / split_info.fold_train_row_count
    with np.errstate(invalid="ignore", over="ignore"):
        return np.sqrt(values.var(axis=-1, ddof=1) * (1 / values.shape[-1] + overlap))


def run_corrected_t_test(
    better: ArrayLike, worse: ArrayLike, split_info: SplitInfo
) -> tuple[np.ndarray, np.ndarray]:
    """Return t and the one-sided p-value for `better` > `worse`, paired along the last axis."""
    with np.errstate(all="ignore"):
        is_equal = np.isclose(better, worse, rtol=RELATIVE_TOLERANCE, atol=0)
        differences = np.where(is_equal, 0.0, np.subtract(better, worse))
        mean = differences.mean(axis=-1)
        t = np.where(mean == 0, 0.0, mean / compute_corrected_error(differences, split_info))
    return t, stdtr(differences.shape[-1] - 1, -t)


def estimate_standard_error(entry: Entry, metric: RankingMetric) -> float:
    """Return the standard error of the score of `entry`: from folds, a test interval, or NaN."""
    fold_scores = entry.get_fold_scores(metric.key)
    if len(fold_scores) > 1:
        return float(compute_corrected_error(fold_scores, metric.split_info))
    error = convert_interval_to_error(entry.get_interval(metric.name))
    if error is None or metric.split_info.ranks_on != RanksOn.TEST:
        return math.nan
    return error


def convert_interval_to_error(interval: Sequence[float] | None) -> float | None:
    """Return the standard error that the 95% confidence `interval` implies."""
    return (interval[1] - interval[0]) / INTERVAL_WIDTH if interval else None


def is_significantly_worse(entry: Entry, reference: Entry, metric: RankingMetric) -> bool:
    """Return whether `entry` is worse than `reference` by more than the noise in `metric`."""
    decline = metric.sign * (reference.score - entry.score)
    error = estimate_standard_error(reference, metric)
    if math.isnan(error):  # a rough estimate, for a metric without an interval
        magnitude = max(abs(reference.score), abs(reference.get_mean(f"train_{metric.name}")))
        error = magnitude / math.sqrt(max(metric.split_info.test_row_count, 1))
    if not decline > error:
        return False
    is_large = decline > LARGE_DECLINE_ERRORS * error
    scores = metric.sign * np.array(entry.get_fold_scores(metric.key))
    reference_scores = metric.sign * np.array(reference.get_fold_scores(metric.key))
    if len(scores) < 2 or len(scores) != len(reference_scores):
        return is_large
    # One outlying fold masks any decline in the t-test, so a large one on most folds also counts.
    if is_large and np.mean(reference_scores > scores) > 0.5:
        return True
    return bool(run_corrected_t_test(reference_scores, scores, metric.split_info)[1] < ALPHA)
